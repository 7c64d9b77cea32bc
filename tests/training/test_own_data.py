"""The commands on folders of a user's own files."""

import numpy as np
import pytest
from pointops.data.synthetic.shapes import generate_shape
from pointops.training import embed, evaluate, finetune, predict, pretrain, resume
from pointops.training.run import Run

from tests.training.support import MICRO, changed, weights

CLASSES = ["box", "cup", "ring"]


@pytest.fixture
def folder(tmp_path):
    """Ten clouds per class, and no splits."""
    rng = np.random.default_rng(0)
    for name in CLASSES:
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(10):
            np.save(tmp_path / "data" / name / f"{number}.npy", generate_shape(name, rng)[:200])
    return tmp_path / "data"


def test_without_a_test_split_only_held_out_samples_are_scored(folder, tmp_path):
    run = finetune(folder, tmp_path / "run", **MICRO)
    scores = evaluate(run, folder.rename(tmp_path / "moved"))
    assert scores["count"] == 6 and scores["overlap"] == {"trained": 0, "pretrained": 0}
    assert evaluate(run, tmp_path / "moved", split="all")["overlap"]["trained"] == 24


def test_a_labels_file_labels_some_files_and_keeps_groups_together(folder, tmp_path, monkeypatch):
    rows = [
        f"{name}/{number}.npy,{name.upper()},person {number // 2}" for name in CLASSES for number in range(8)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,group", *rows]))
    monkeypatch.chdir(tmp_path)
    encoder = pretrain(folder, "encoder", labels="labels.csv", **MICRO)
    run = finetune(folder, tmp_path / "run", encoder=encoder, time_limit=0, **MICRO)
    assert len(Run(encoder).samples.train) == 30

    monkeypatch.chdir(folder)
    resume(run)
    samples, names = Run(run).samples, embed(run, folder)
    labelled = names["names"][names["labels"] >= 0]
    assert len(samples.ids) == 24 and len({int(name[-5]) // 2 for name in labelled[samples.validation]}) == 1
    assert set(evaluate(run, folder)["per_class"]) == {name.upper() for name in CLASSES}


def test_crops_resume_exactly(folder, tmp_path):
    options = MICRO | {"data_options": {"crop_points": 80, "crops_per_cloud": 2}}
    whole, run = pretrain(folder, tmp_path / "whole", **options), tmp_path / "run"
    resume(pretrain(folder, run, time_limit=0, **options), time_limit=None)
    assert not changed(weights(whole), weights(run))


def test_one_cloud_in_other_formats_units_and_places_gets_one_answer(classifier, tmp_path):
    points = generate_shape("chair", np.random.default_rng(1))
    np.save(tmp_path / "a.npy", points.astype(np.float32))
    np.savetxt(tmp_path / "b.XYZ", 1000 * points + [500_000, 4_000_000, 100])
    np.savetxt(tmp_path / "c.csv", points[:, ::-1], delimiter=";", header="Z;Y;X", comments="")
    first, *others = predict(classifier, sorted(tmp_path.iterdir()))
    assert len(others) == 2
    for other in others:
        assert (other["label"], other["probability"]) == (
            first["label"],
            pytest.approx(first["probability"], abs=1e-4),
        )


def test_a_bad_file_stops_training_before_it_starts_unless_skipped(folder, tmp_path):
    (folder / "cup" / "3.npy").write_bytes(b"")
    with pytest.raises(ValueError, match=r"3\.npy"):
        pretrain(folder, tmp_path / "run", **MICRO)
    run = pretrain(folder, tmp_path / "run", data_options={"skip_bad": True}, **MICRO)
    assert len(Run(run).samples.train) == 29
