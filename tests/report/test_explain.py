import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from pointops.models import Backbone, Tokens, registry
from pointops.report import NotApplicable, Study, explain
from pointops.report.sections import confusion, depth
from pointops.report.style import COLORS
from pointops.training import embed, evaluate, finetune, predict, pretrain
from scipy.spatial.distance import cdist

from tests.report.support import applicable
from tests.training.support import MICRO, contents, metrics

ANY_TRANSFORMER = {"attention", "attention_distance", "receptive_field"}


def test_one_file_gives_a_page_and_each_figure_with_its_numbers(encoder, tmp_path):
    np.save(tmp_path / "one.npy", np.random.default_rng(0).normal(size=(500, 3)))
    state = torch.get_rng_state()
    page = explain(encoder, tmp_path / "one.npy", tmp_path / "new" / "r.html", figures=tmp_path / "figures")
    assert torch.equal(state, torch.get_rng_state())
    names = ANY_TRANSFORMER | {"reconstruction", "curves"}
    files = {path.name: content for path, content in contents(tmp_path / "figures").items()}
    assert set(files) == {f"{name}.{suffix}" for name in names for suffix in ("png", "pdf", "npz")}
    for name in names:
        assert files[f"{name}.pdf"].startswith(b"%PDF")
        assert np.ptp(imread(tmp_path / "figures" / f"{name}.png")[..., :3], axis=2).max() > 0.3  # in colour
    with np.load(tmp_path / "figures" / "curves.npz") as numbers:
        assert numbers["encoder/loss"].tolist() == [row["loss"] for row in metrics(encoder)]
    assert "Not shown, as the data has no labels: Accuracy against depth." in page.read_text("utf-8")


def test_what_is_shown_follows_the_run_and_the_data(shapes, encoder, odd_data, tmp_path):
    unlabelled = tmp_path / "flat.npy"
    np.save(unlabelled, np.zeros((6, 70, 3)))  # every point of every cloud is the same
    moco = pretrain(shapes, tmp_path / "moco", method="moco", **MICRO | {"epochs": 1})
    assert set(applicable(Study(moco, unlabelled))) == ANY_TRANSFORMER | {"cka", "tsne", "curves"}
    probe = finetune(shapes, tmp_path / "probe", encoder=encoder, knn=1, blocks=1, **MICRO)
    study = Study(probe, odd_data / "train", compare=moco)
    assert set(applicable(study)) == ANY_TRANSFORMER | {"cka", "tsne", "depth", "curves"}
    with pytest.raises(NotApplicable, match="probe does not know the data's class"):
        study.exhibit("confusion")


def test_confusion_and_mistakes_agree_with_the_other_commands(odd_run, odd_data):
    study = Study(odd_run, odd_data)
    scores, numbers = evaluate(odd_run, odd_data), study.exhibit("confusion").numbers
    recalls = dict(zip(numbers["classes"], numbers["matrix"].diagonal(), strict=True))
    assert recalls == {name: entry["accuracy"] for name, entry in scores["per_class"].items()}
    assert study.exhibit("faithfulness").numbers["random"][0] == scores["accuracy"]

    files = sorted((odd_data / "test").rglob("*.npy"))
    wrong = [
        row
        for row, file in zip(predict(odd_run, files), files, strict=True)
        if row["label"] != file.parent.name
    ]
    worst, numbers = max(wrong, key=lambda row: row["probability"]), study.exhibit("mistakes").numbers
    assert (numbers["names"][0], numbers["predicted"][0]) == (worst["path"], worst["label"])
    bank, own = embed(odd_run, odd_data, split="train"), embed(odd_run, worst["path"])
    distances = cdist(own["features"], bank["features"], "cosine")[0]
    assert numbers["neighbors"][0, 0] == bank["names"][distances.argmin()]


def test_without_a_test_split_the_held_out_samples_are_explained(odd_data, tmp_path):
    data = shutil.copytree(odd_data / "train", tmp_path / "parts")
    run = finetune(data, tmp_path / "run", validation=0.25, **MICRO)
    study = Study(run, data)
    assert (len(study.clouds), len(study.training)) == (4, 12)
    assert study.accuracy(study.run) == metrics(run)[-1]["validation_accuracy"]


def test_many_samples_and_classes_are_cut_down(classifier, shapes, monkeypatch):
    study = Study(classifier, shapes, limit=10)
    assert (len(study.clouds), len(study.training)) == (10, 40)
    study = Study(classifier, shapes)
    whole = study.exhibit("confusion").numbers
    monkeypatch.setattr(confusion, "MAX_CLASSES", 3)
    part = study.exhibit("confusion").numbers
    kept = np.flatnonzero(np.isin(whole["classes"], part["classes"]))
    assert part["matrix"].shape == (4, 4) and part["matrix"].sum(1) == pytest.approx(1)
    assert np.array_equal(part["matrix"][:3, :3], whole["matrix"][np.ix_(kept, kept)])


def test_a_narrow_window_gets_a_small_matrix_with_the_classes_of_the_caption(classifier, shapes, monkeypatch):
    monkeypatch.setattr(confusion, "NARROW_CLASSES", 2)
    exhibit = Study(classifier, shapes).exhibit("confusion")
    *names, rest = (tick.get_text() for tick in exhibit.picture.narrow.figure().axes[0].get_yticklabels())
    assert set(names) == set(re.search(r"of (\w+) is called (\w+)", exhibit.finding).groups())
    assert rest == "(all others)"


def test_logged_cka_is_drawn_and_runs_of_one_name_are_told_apart(classifier, shapes, tmp_path):
    first, second = (shutil.copytree(classifier, tmp_path / parent / "run") for parent in "ab")
    rows = [{"epoch": 1, "cka": 1, "cka_block_1": 1}, {"epoch": 2, "cka": 0.5, "cka_block_1": 0.25}]
    (first / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    figure = Study(first, shapes, compare=[second, first]).exhibit("curves").figure()
    drawn = {axes.get_title(): list(axes.lines[0].get_ydata()) for axes in figure.axes}
    assert drawn["CKA to the pretrained encoder"] == [1, 0.5] and drawn["CKA of a/run, by layer"] == [1, 0.25]

    (first / "metrics.jsonl").write_text("{")
    with pytest.raises(ValueError, match=r"metrics\.jsonl is damaged"):
        Study(first, shapes).exhibit("curves")


def test_tied_layers_are_all_named(classifier, shapes, monkeypatch):
    scores = {"embedding": 0.5, "block 1": 0.75, "block 2": 0.75}
    monkeypatch.setattr(depth, "accuracy_by_layer", lambda *_: scores)
    finding = Study(classifier, shapes).exhibit("depth").finding
    assert finding == "The best layers of classifier tie at 75.0%: block 1 and block 2."


def test_every_cka_panel_names_its_runs(classifier, encoder, shapes):
    figure = Study(classifier, shapes, compare=encoder).exhibit("cka").figure()
    titles = ["classifier with encoder", "classifier with itself", "encoder with itself"]
    assert [axes.get_title() for axes in figure.axes] == titles


def test_equal_curves_do_not_hide_each_other(classifier, shapes, tmp_path):
    copies = [shutil.copytree(classifier, tmp_path / name) for name in "ab"]
    exhibit = Study(classifier, shapes, compare=copies).exhibit("depth")
    pixels = imread(io.BytesIO(exhibit.to_bytes("png")))[..., :3]
    plot = pixels[: len(pixels) // 2 + 50]  # without the legend
    for color in COLORS[:3]:
        assert (abs(plot - to_rgb(color)).max(-1) < 0.02).sum() > 200


@dataclass
class PlainConfig:
    width: int = 8


class Plain(Backbone):
    """Its children give tokens, one vector, rows that are not samples, and nothing."""

    options: ClassVar = {"plain": PlainConfig}

    def __init__(self, config, channels=0):
        super().__init__(config, channels)
        self.width = config.width
        self.points, self.whole = torch.nn.Linear(3, self.width), torch.nn.Linear(self.width, self.width)
        self.flat, self.unused = torch.nn.ReLU(), torch.nn.ReLU()

    def forward(self, points, cls=False):
        features = self.flat(self.points(points).flatten(0, 1)).unflatten(0, points.shape[:2])
        return Tokens(points, features + self.whole(features.amax(1))[:, None])


def test_a_backbone_of_another_package(shapes, classifier, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._TABLE, "plain", Plain)
    options = {key: value for key, value in MICRO.items() if key != "model"}
    run = finetune(shapes, tmp_path / "plain", backbone="plain", **options)
    exhibits = applicable(Study(run, shapes))
    assert set(exhibits) == {"cka", "depth", "tsne", "confusion", "mistakes", "curves"}
    assert exhibits["depth"].numbers["plain/layers"].tolist() == ["tokens"]
    monkeypatch.setattr(Plain, "named_layers", lambda self: {name: name for name, _ in self.named_children()})
    assert Study(run, shapes).exhibit("depth").numbers["plain/layers"].tolist() == ["points", "whole"]
    study = Study(run, shapes, compare=classifier)
    assert set(applicable(study)) == set(exhibits) | ANY_TRANSFORMER

    monkeypatch.setattr(Plain, "named_layers", lambda _: {"flat": "flat"})
    with pytest.raises(NotApplicable, match="gives a row for each input"):
        Study(run, shapes).exhibit("cka")


@pytest.mark.parametrize("taken", ["report.html", "cka.pdf"])
def test_nothing_is_overwritten(encoder, shapes, tmp_path, taken):
    (tmp_path / taken).write_text("mine")
    with pytest.raises(FileExistsError, match=taken):
        explain(encoder, shapes, tmp_path / "report.html", figures=tmp_path)
    assert contents(tmp_path) == {tmp_path / taken: b"mine"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 0}, "limit must be at least 1"),
        ({"up": "w"}, "up must be one of"),
        ({"compare": ["nowhere"]}, "nowhere is not a run"),
        ({"compare": list("abcdefg")}, "at most 6 others"),
    ],
)
def test_bad_options_are_named(encoder, shapes, tmp_path, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        explain(encoder, shapes, tmp_path / "out" / "report.html", **options)
    assert not any(tmp_path.iterdir())


def test_importing_the_package_loads_no_plotting_library():
    code = "import sys, pointops.report; print({'matplotlib', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
