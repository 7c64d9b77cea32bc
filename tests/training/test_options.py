"""How options are merged, and what passes from one run to the next."""

import random

import pytest
import torch
import yaml
from pointops.models.description import read_description
from pointops.models.saving import build
from pointops.training import finetune, pretrain
from pointops.training.options import flatten
from pointops.training.presets import PRESETS, Request, presets_for, read_options

from tests.training.support import MICRO


def resolved(command, preset, stated=None, **kind):
    return Request(command, preset, stated or {}).describe(**kind).options


def test_flags_beat_the_file_and_the_file_beats_the_preset(tmp_path):
    (tmp_path / "options.yaml").write_text("lr: 3e-4\nepochs: 7\nmodel: {depth: 5, heads: 2}")
    options = resolved(
        "pretrain", "tiny", read_options(tmp_path / "options.yaml") | {"epochs": 9, "model.heads": 8}
    )
    model = options["model"]
    assert (options["epochs"], model["heads"], options["lr"], model["depth"]) == (9, 8, 3e-4, 5)
    assert model["width"] == PRESETS["tiny"]["fresh clouds"]["model"]["width"]
    assert options["weight_decay"] == 0.05


def test_the_papers_presets_hold_their_recipes():
    finetuning = {name: resolved("finetune", name) for name in presets_for("finetune")}
    unfreeze = {name: round(options["frozen"] * options["epochs"]) for name, options in finetuning.items()}
    expected = {
        "modelnet40": 250,
        "scanobjectnn-objonly": 250,
        "scanobjectnn-objbg": 200,
        "pointmae-modelnet40": 0,
    }
    assert expected.items() <= unfreeze.items()
    for name in set(presets_for("pretrain")) - {"tiny", "builtin", "pointcmp-msr", "pointcmp-ntu"}:
        options = resolved("pretrain", name)
        schedule = options["lr"], options["batch_size"], options["warmup"] * options["epochs"]
        assert schedule == pytest.approx((1e-3, 128, 10)) and options["min_steps"] == 0
    augment = resolved("pretrain", "shapenet", {"method": "moco"})["augment"]
    assert augment["jitter"] and augment["scale"] > 1 and augment["rotate"] != "none" and augment["dropout"]
    for name, scale in (("pointcmp-msr", 300), ("pointcmp-ntu", 655.35)):
        options = resolved("pretrain", name)
        assert options["pointcmp"]["matching"] == "detached"
        assert (options["preprocess"]["normalize"], options["preprocess"]["scale"]) == ("dataset", scale)


@pytest.mark.parametrize("command", ["pretrain", "finetune"])
def test_every_video_preset_builds_its_model(command):
    presets = [name for name in presets_for(command) if name.startswith(("pointcmp", "pstnet", "tiny"))]
    assert len(presets) >= 3
    for preset in presets:
        description = Request(command, preset, {"video": True} if preset == "tiny" else {}).describe()
        description.classes = ["a", "b"]
        task = build(description)
        if (command, preset) == ("pretrain", "pointcmp-msr"):
            assert sum(parameter.numel() for parameter in task.parameters()) == pytest.approx(
                42.52e6, abs=1e4
            )


def test_only_the_final_combination_is_checked():
    options = resolved("finetune", "tiny", {"video": True, "unfreeze_epoch": 30})
    assert (options["epochs"], options["unfreeze_epoch"]) == (50, 30)
    with pytest.raises(ValueError, match="between 0 and 20"):
        resolved("finetune", "tiny", {"unfreeze_epoch": 30})


def test_any_combination_keeps_what_was_asked():
    choices = {
        "epochs": [60, 400],
        "lr": [1e-4, "3e-3"],
        "unfreeze_epoch": [0, 15],
        "video": [True],
        "linear": [True],
        "model.width": [96],
        "head.pooling": ["cls+mean", "max"],
        "augment.rotate": ["none", "up"],
        "preprocess.normalize": ["none", "dataset"],
        "segment.balance": [0, 1],
        "data_options.mesh_points": [100],
    }
    chance = random.Random(0)
    for _ in range(60):
        stated = {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.4}
        kind = {"point_labels": "video" not in stated and chance.random() < 0.5}
        kind["scenes"] = kind["point_labels"] and chance.random() < 0.5
        options = flatten(resolved("finetune", chance.choice([None, "tiny"]), stated, **kind))
        for name in stated.keys() & options.keys():
            assert options[name] == (float(stated[name]) if name == "lr" else stated[name])
        assert {"epochs", "augment.rotate"} <= options.keys()
        assert ("pstnet.form" in options) == ("video" in stated) == ("model.width" not in options)


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_of_runs_passes_on_what_was_asked_and_fits_it_anew(tmp_path, rng, seed):
    """Against a model of the rules: a value lasts as long as each run's method has its group."""
    chance, encoder, asked, earlier = random.Random(seed), None, {}, None
    for link in range(5):
        method, count = chance.choice(["mae", "moco", "hybrid", "moco"]), chance.choice([8, 40, 120])
        stated = {
            "moco.queue": chance.choice([10, 50]),
            "moco.momentum": 0.8,
            "mask.ratio": chance.choice([0.3, 0.5]),
        }
        stated = {name: value for name, value in stated.items() if chance.random() < 0.4}
        if "mae" in (method, earlier):
            asked = {name: value for name, value in asked.items() if not name.startswith("moco")}
        if (method == "moco") != (earlier == "moco"):
            asked.pop("mask.ratio", None)
        asked |= {name: value for name, value in stated.items() if method != "mae" or name == "mask.ratio"}
        options = MICRO | {"epochs": 50, "batch_size": 8, "time_limit": 0, "method": method} | stated
        encoder = pretrain(rng.normal(size=(count, 64, 3)), tmp_path / str(link), encoder=encoder, **options)

        stored, earlier = flatten(read_description(encoder).options), method
        assert stored["mask.ratio"] == asked.get("mask.ratio", 0 if method == "moco" else 0.6)
        if method != "mae":
            assert stored["moco.queue"] == min(asked.get("moco.queue", 4096), count // 2)
            assert stored["moco.momentum"] == min(
                asked.get("moco.momentum", 0.999), 1 - 10 / (count // 8 * 50)
            )


def test_what_was_asked_is_stored_apart_from_what_was_derived(shapes, tmp_path):
    run = pretrain(shapes, tmp_path / "run", method="moco", time_limit=0, **MICRO | {"batch_size": 500})
    stored = yaml.safe_load((run / "config.yaml").read_text())
    assert stored["asked"]["batch_size"] == 500 and "moco.queue" not in stored["asked"]
    assert stored["derived"]["moco.queue"] == {"asked": 4096} and stored["options"]["batch_size"] == 48


def test_tiny_repeats_little_data_unless_epochs_are_given(shapes, tmp_path):
    def steps(name, **options):
        run = finetune(shapes, tmp_path / name, preset="tiny", time_limit=0, **options)
        stored = read_description(run).options
        return stored["epochs"] * stored["repeats"] * (48 // stored["batch_size"])

    assert (steps("default"), steps("given", epochs=20)) == (400, 20)
    assert torch.load(tmp_path / "default/state.pt")["progress"]["step"] == 1
