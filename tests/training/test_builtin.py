"""The encoder that comes with the package."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from pointops.data.synthetic.shapes import write_shapes
from pointops.data.synthetic.solids import turned
from pointops.models import load, load_task, save
from pointops.models.description import BUILTIN, read_description
from pointops.report import explain
from pointops.training import embed, evaluate, finetune, fitting, pretrain, resume
from pointops.training.presets import Request
from torch.testing import assert_close

from tests.training.support import MICRO, SCENES, contents

BRIEF = {"epochs": 1, "batch_size": 16, "precision": "fp32", "accelerator": "cpu"}


@pytest.fixture(autouse=True)
def package_stays_as_it_is():
    before = contents(BUILTIN)
    yield
    assert contents(BUILTIN) == before


def test_it_is_small_and_is_what_the_documented_command_builds():
    packaged = read_description(BUILTIN)
    rebuilt = Request("pretrain", "builtin", {"scenes.cut": False}, None, packaged.data).describe()
    assert (rebuilt.task, rebuilt.options) == (packaged.task, packaged.options)
    assert packaged.data == ["generated:50000"] and packaged.encoder is None
    assert sum(map(len, contents(BUILTIN).values())) < 5_000_000


def test_one_label_a_class_goes_further_than_with_random_weights(tmp_path):
    write_shapes(data := tmp_path / "shapes", train=1, test=10)
    run = finetune(data, tmp_path / "run", encoder="builtin", linear=True, control=True)
    assert evaluate(run, data)["accuracy"] > evaluate(run / "control", data)["accuracy"] + 0.1


@pytest.mark.parametrize("preset", [None, "tiny"])
def test_it_is_adapted_and_then_fine_tuned_at_its_own_size(preset, shapes, tmp_path):
    adapted = pretrain(shapes, tmp_path / "adapted", encoder="builtin", preset=preset, lr=1e-9, **BRIEF)
    assert_close(dict(load(adapted).named_parameters()), dict(load("builtin").named_parameters()))
    run = finetune(shapes, tmp_path / "run", encoder=adapted, preset=preset, **BRIEF)
    assert load(run).encoder.backbone.width == 192


@pytest.mark.parametrize("up", ["y", "z"])
@pytest.mark.parametrize("aligned", [True, False])
def test_clouds_are_turned_only_if_they_face_all_ways(aligned, up, rng, tmp_path, capsys):
    angles = rng.integers(4, size=16) * np.pi / 2 if aligned else rng.uniform(0, 2 * np.pi, 16)
    boxes = rng.uniform(-1, 1, (16, 200, 3)) * (3, 1, 1.5)
    data = [(turned(box, "xyz".index(up), angles[i]), i % 2) for i, box in enumerate(boxes)]
    run = finetune(data, tmp_path / "run", preset="builtin", data_options={"up": up}, **MICRO)
    assert read_description(run).options["augment"]["rotate"] == ("none" if aligned else up)
    assert ("along the axes" if aligned else f"about {up}") in capsys.readouterr().err


def test_few_large_clouds_are_read_to_tell_their_headings(rng, tmp_path, monkeypatch):
    looked_at, some_samples = [], fitting._some_samples

    def counting(clouds, count):
        looked_at.append(count)
        return some_samples(clouds, count)

    monkeypatch.setattr(fitting, "_some_samples", counting)
    monkeypatch.setattr(fitting, "PROBE_POINTS", 2000)
    data = [(cloud, i % 2) for i, cloud in enumerate(rng.normal(size=(40, 200, 3)))]
    finetune(data, tmp_path / "run", preset="builtin", **MICRO)
    assert looked_at == [10]


@pytest.mark.parametrize("known_from", ["option", "benchmark"])
def test_a_model_takes_clouds_as_its_training_data_had_them(known_from, rng, tmp_path, monkeypatch):
    clouds = rng.normal(size=(8, 200, 3)) * rng.uniform(0.2, 2, (8, 1, 3))
    for index, cloud in enumerate(clouds):
        (folder := tmp_path / "data" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{index}.npy", cloud)
    options = {"data_options": {"up": "y"}} if known_from == "option" else {}
    with monkeypatch.context() as patch:
        if known_from == "benchmark":
            patch.setattr("pointops.data.opening.up_axis", lambda config, layout: "y")
        run = finetune(tmp_path / "data", tmp_path / "run", encoder="builtin", linear=True, **options)
    expected = embed(run, turned(clouds, 0, np.pi / 2), data_options={"up": "z"})["features"]
    assert_allclose(embed(run, clouds)["features"], expected, atol=1e-4)
    assert_allclose(load(run).encoder(clouds).detach(), expected, atol=1e-4)
    centers = load(run).encoder.tokens(clouds).positions.double()
    assert torch.cdist(centers, torch.from_numpy(clouds)).amin(2).max() < 1e-4


def test_a_mistyped_name_gets_a_hint():
    with pytest.raises(FileNotFoundError, match="is called builtin"):
        load("Built-in")


def test_its_key_encoder_starts_as_the_encoder():
    task = load_task("builtin")
    assert_close(task.key_encoder.backbone.state_dict(), task.encoder.backbone.state_dict())
    assert_close(task.key_encoder.projector.state_dict(), task.projector.state_dict())


def test_it_segments_scenes_with_channels(shapes, tmp_path):
    options = {key: SCENES[key] for key in ("point_labels", "ignore_labels")} | BRIEF | {"batch_size": 4}
    data = shapes.with_name("scenes")
    run = finetune(data, tmp_path / "run", encoder="builtin", channels=["intensity"], **options)
    description = read_description(run)
    assert description.options["scenes"]["cut"] and list(description.measured.channels) == ["intensity"]
    assert description.options["augment"]["rotated"] == 1


def test_it_embeds_explains_and_is_saved_again(shapes, tmp_path):
    assert embed("builtin", shapes)["features"].shape == (88, load("builtin").dim)
    page = explain("builtin", shapes, out=tmp_path / "report.html", limit=8).read_text()
    assert "builtin" in page and str(BUILTIN) not in page
    clouds = torch.rand(2, 500, 3)
    assert_close(load(save(load("builtin"), tmp_path / "copy"))(clouds), load("builtin")(clouds))


def test_it_cannot_be_resumed():
    with pytest.raises(ValueError, match="builtin"):
        resume("builtin")


def test_a_run_of_that_name_in_the_working_folder_comes_first(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(load(encoder), "builtin")
    assert load("builtin").backbone.width == 16
