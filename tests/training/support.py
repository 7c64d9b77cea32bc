"""A model and a dataset small enough to train in a fraction of a second."""

import json

import pytest
import safetensors.torch
import torch
from pointops.data.synthetic.motions import write_motions
from pointops.data.synthetic.scenes import write_scenes
from pointops.data.synthetic.shapes import write_shapes
from pointops.training import finetune, pretrain

MODEL = {
    "width": 16,
    "depth": 2,
    "heads": 2,
    "mlp_ratio": 4,
    "patch_width": 4,
    "num_patches": 8,
    "patch_size": 8,
}
MICRO = {
    "model": MODEL,
    "preprocess": {"num_points": 64},
    "epochs": 2,
    "batch_size": 16,
    "precision": "fp32",
    "accelerator": "cpu",
}
MICRO_VIDEO = {key: value for key, value in MICRO.items() if key != "model"} | {
    "pstnet": {"channels": [8] * 6, "hidden": [4] * 6},
    "clips": {"frames": 8, "step": 8},
}
POINTCMP = {"segments": 2, "dim": 8, "depth": 1, "heads": 2, "decoder_width": 8}
SCENES = MICRO | {
    "point_labels": "label",
    "ignore_labels": [0],
    "scenes": {"points": 1024},
    "segment": {"hidden": 16, "queries": 64},
}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POINTOPS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """48 training and 40 test clouds in 8 classes. Beside them lie 24 and 12 videos in 6, as `motions`,
    and 4 and 2 labelled `scenes`."""
    folder = tmp_path_factory.mktemp("data") / "shapes"
    write_shapes(folder, train=6, test=5)
    write_motions(folder.with_name("motions"), train=4, test=2)
    write_scenes(folder.with_name("scenes"), train=4, test=2, points=9000)
    return folder


@pytest.fixture(scope="session")
def encoder(shapes):
    return pretrain(shapes, shapes.with_name("encoder"), **MICRO)


@pytest.fixture(scope="session")
def classifier(shapes, encoder):
    return finetune(shapes, shapes.with_name("classifier"), encoder=encoder, **MICRO)


def weights(run):
    return safetensors.torch.load_file(run / "model.safetensors")


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def changed(before, after):
    """The names in both whose tensors differ in any bit."""
    return {name for name in before.keys() & after.keys() if not torch.equal(before[name], after[name])}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
