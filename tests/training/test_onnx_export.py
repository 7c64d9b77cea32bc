"""An exported file gives the run's answers in ONNX Runtime."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from pointops.cli import main
from pointops.data.scenes import MAX_COLUMN_POINTS
from pointops.models import Classifier, load, save
from pointops.training import embed, export, finetune, predict

from tests.training.support import MICRO

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

RUNS = Path(__file__).parents[1] / "models"
CLASSIFIER = RUNS / "format_2/classifier"
WITHOUT_US = """
import json, sys
sys.modules.update(torch=None, pointops=None, onnx=None, onnxscript=None)
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
(logits,) = session.run(None, {"points": np.load(sys.argv[2])})
shares = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
print(json.dumps([dict(zip(classes, row)) for row in shares.tolist()]))
"""


def opened(run, folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(export(run, folder / "model.onnx"), options)


def facts(session):
    return {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


def padded(samples):
    batch = np.full((len(samples), *np.max([each.shape for each in samples], 0)), np.nan)
    for row, sample in zip(batch, samples, strict=True):
        row[tuple(map(slice, sample.shape))] = sample
    return batch


def test_a_process_with_only_numpy_and_onnxruntime_classifies_as_the_run_does(tmp_path, rng):
    file = tmp_path / "new/model.onnx"
    assert main(["export", str(CLASSIFIER), "--out", str(file)]) == 0
    assert list(file.parent.iterdir()) == [file] and b".py" not in file.read_bytes()
    clouds = [rng.normal(size=(size, 3)) * [0.1, 0.2, 0.3] + [7e5, 6e6, 0] for size in (1, 20, 700, 70_000)]
    clouds[2][5] += 1e3  # a stray
    np.save(tmp_path / "clouds.npy", padded(clouds))
    command = [sys.executable, "-c", WITHOUT_US, file, tmp_path / "clouds.npy"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    for got, answer in zip(
        json.loads(result.stdout), predict(CLASSIFIER, clouds, probabilities=True), strict=True
    ):
        assert got == pytest.approx(answer["probabilities"], abs=1e-5)
    with pytest.raises(Exception, match=r"expected.*double"):
        onnxruntime.InferenceSession(file).run(None, {"points": padded(clouds).astype(np.float32)})


def test_a_georeferenced_scene_is_cut_and_labelled_in_the_graph(tmp_path, rng):
    run = RUNS / "format_2/scene_segmenter"
    session, model = opened(run, tmp_path), load(run)
    model.encoder.sizes = None
    wide = rng.uniform(size=(3000, 4)) * [5, 3, 1, 1] + [7e5, 6e6, 100, 0]
    wide = wide[np.abs(wide[:, 0] - 7e5 - 2.5) > 1]  # with empty squares in the middle
    wide[::50, 1] = np.nan
    dense = rng.uniform(size=(MAX_COLUMN_POINTS + 500, 4)) * [0.5, 0.5, 1, 1]
    for scenes in (padded([wide, wide[:7]]), dense[None]):
        labels, logits = session.run(["labels", "logits"], {"points": scenes})
        with torch.no_grad():
            expected = model(scenes).numpy()
        codes = np.where(np.isfinite(scenes).all(2), expected.argmax(2) + 4, -1)
        assert (
            np.isclose(logits, expected, atol=1e-4).all(2).mean() > 0.999 and (labels == codes).mean() > 0.999
        )
    assert (session.run(["labels"], {"points": np.full((1, 5, 4), np.nan)})[0] == -1).all()
    assert facts(session) == {
        "task": "segmenter",
        "channels": {"intensity": 1},
        "up": "z",
        "classes": ["4", "5", "6"],
        "codes": [4, 5, 6],
        "categories": [],
    }


def test_an_encoder_of_scenes_takes_the_unit_and_the_up_axis_of_its_data(tmp_path, rng):
    source = shutil.copytree(RUNS / "format_2/scene_segmenter", tmp_path / "source")
    config = yaml.safe_load((source / "config.yaml").read_text())
    config["options"]["data_options"] |= {"up": "y", "scale": 0.001}
    config["measured"]["sizes"] = None
    (source / "config.yaml").write_text(yaml.safe_dump(config))
    run = save(load(source).encoder, tmp_path / "run")
    scene = (rng.uniform(size=(1, 2000, 4)) * [3000, 500, 2000, 1]).round(2)
    session = opened(run, tmp_path)
    assert_allclose(session.run(["features"], {"points": scene})[0], embed(run, scene)["features"], atol=1e-4)
    assert facts(session)["up"] == "y"


def test_videos_have_any_length(tmp_path, rng):
    run = RUNS / "format_1/video_classifier"
    session = opened(run, tmp_path)
    videos = [500 * rng.normal(size=(frames, size, 3)) for frames, size in ((13, 90), (3, 40), (8, 70))]
    videos[0][[0, 4, 5]] = np.nan
    for batch in (padded(videos), videos[1][None]):
        assert_allclose(session.run(["logits"], {"points": batch})[0], load(run)(batch).detach(), atol=1e-4)


def test_a_probe_on_crops_with_the_released_sampling(shapes, tmp_path, rng):
    options = {"preprocess.sampling": "fps", "model.skip_origin": True, "data_options.crop_points": 100}
    run = finetune(shapes, tmp_path / "run", knn=3, **MICRO | options)
    clouds = padded([rng.normal(size=(size, 3)) for size in (30, 80, 500)])
    (logits,) = opened(run, tmp_path).run(["logits"], {"points": clouds})
    assert_allclose(logits, load(run)(clouds).detach(), atol=1e-3)


def test_parts_of_shapes_follow_their_category(tmp_path, rng):
    for number in range(8):
        cloud, folder = rng.normal(size=(100, 3)), tmp_path / "data" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / f"{number}.xyz", cloud)
        np.savetxt(folder / f"{number}.seg", 10 * (number % 2) + (cloud[:, 2] > 0), "%d")
    run = finetune(
        tmp_path / "data", tmp_path / "run", task="pointmae_segmenter", point_labels=".seg", **MICRO
    )
    session, clouds = opened(run, tmp_path), padded([cloud, cloud[:60], cloud[40:]])
    assert facts(session)["categories"] == ["a", "b"]
    (labels,) = session.run(["labels"], {"points": clouds, "category": np.array([1, 0, 1])})
    assert_array_equal(labels, load(run).label(clouds, ["b", "a", "b"]))
    with pytest.raises(Exception, match=r"indices|index"):  # this head cannot do without
        session.run(None, {"points": clouds, "category": np.array([1, -1, 1])})


def test_a_file_that_disagrees_with_the_run_is_not_written(tmp_path, monkeypatch):
    def forward(self, raw):
        logits = torch.as_tensor(raw).nan_to_num().float().amax(1)
        return -logits if torch.compiler.is_compiling() else logits

    monkeypatch.setattr(Classifier, "forward", forward)
    with pytest.raises(ValueError, match="outputs differ from the run's"):
        export(CLASSIFIER, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_refusals_name_their_cause(tmp_path, monkeypatch, capsys):
    (kept := tmp_path / "kept.onnx").write_text("mine")
    with pytest.raises(FileExistsError, match="already exists"):
        export(CLASSIFIER, kept)
    with pytest.raises(ValueError, match=r"must end in \.onnx"):
        export(CLASSIFIER, tmp_path / "model.pt")
    with pytest.raises(FileNotFoundError, match="is not a run"):
        export(tmp_path, tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", str(CLASSIFIER), "--out", str(tmp_path / "model.onnx")]) == 1
    assert capsys.readouterr().err.endswith(
        "onnxscript from an extra: in the clone, run pip install '.[export]'\n"
    )
    assert list(tmp_path.iterdir()) == [kept] and kept.read_text() == "mine"
