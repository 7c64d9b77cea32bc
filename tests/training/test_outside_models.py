"""A backbone and a method from outside the package work through the ordinary functions."""

import os
import subprocess
import sys

import pytest
import torch
from pointops.models import Backbone, load, load_task, register
from pointops.training import evaluate, finetune, pretrain, resume

from tests.training.outside_models import Balls, Upright
from tests.training.support import MICRO, changed, weights

COMMON = {name: value for name, value in MICRO.items() if name != "model"}
OWN = COMMON | {"backbone": "balls", "method": "upright", "balls": {"width": 24}, "upright": {"weight": 2}}


@pytest.fixture(scope="module")
def pretrained(shapes, tmp_path_factory):
    return pretrain(shapes, tmp_path_factory.mktemp("outside") / "encoder", **OWN)


def test_they_pretrain_resume_fine_tune_and_load(shapes, pretrained, tmp_path):
    run = resume(pretrain(shapes, tmp_path / "stopped", time_limit=0, **OWN), time_limit=None)
    assert not changed(weights(run), weights(pretrained))
    task = load_task(run)
    assert (type(task), type(task.encoder.backbone), task.config.weight) == (Upright, Balls, 2)
    assert load(run)(torch.randn(2, 100, 3)).shape == (2, 48)

    frozen = finetune(shapes, tmp_path / "frozen", encoder=run, unfreeze_epoch=2, cka=True, **COMMON)
    assert "encoder.backbone.layer.weight" not in changed(weights(frozen), weights(run))
    tuned = finetune(shapes, tmp_path / "tuned", encoder=run, frozen=0, lr=0.01, **COMMON | {"epochs": 30})
    assert evaluate(tuned, shapes)["accuracy"] > 0.4  # chance is 0.125
    assert load(tuned)(torch.randn(2, 100, 3)).shape == (2, 8)


def test_each_works_beside_ours_where_it_can(shapes, pretrained, tmp_path, rng):
    assert load(pretrain(shapes, tmp_path / "a", method="upright", **MICRO)).dim == 32
    parts = [(cloud, cloud[:, 2] > 0) for cloud in rng.normal(size=(8, 100, 3))]
    assert load(finetune(parts, tmp_path / "b", encoder=pretrained, **COMMON)).classes == ["0", "1"]
    with pytest.raises(ValueError, match=r"mae does not work on the backbone balls.*upright"):
        pretrain(shapes, tmp_path / "c", backbone="balls", **COMMON)
    with pytest.raises(ValueError, match=r"does not fit: its layer\.weight has shape"):
        finetune(shapes, tmp_path / "c", encoder=pretrained, balls={"width": 8}, **COMMON)
    with pytest.raises(ValueError, match="is taken"):
        register("transformer", type("Other", (Backbone,), {}))


def test_an_entry_point_makes_them_known_and_a_run_alone_imports_nothing(pretrained, tmp_path, pytestconfig):
    def loads():
        script = f"from pointops.models import load; print(load({str(pretrained)!r}).dim)"
        path = os.pathsep.join([str(tmp_path), str(pytestconfig.rootpath), os.environ.get("PYTHONPATH", "")])
        return subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )

    assert "first import the code that registers it" in loads().stderr
    (info := tmp_path / "outside-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pointops.models]\nballs = tests.training.outside_models:Balls\n")
    assert loads().stdout == "48\n"
