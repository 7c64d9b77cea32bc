"""The commands on a GPU. tests/training/test_replay.py compares replayed steps with eager ones there."""

import math

import pytest
import torch
from pointops.report import explain
from pointops.training import embed, evaluate, finetune, resume

from tests.training.recipes import KINDS, train
from tests.training.support import (  # noqa: F401
    MICRO,
    changed,
    classifier,
    encoder,
    metrics,
    private_cache,
    shapes,
    weights,
)

pytestmark = pytest.mark.cuda_only
# ruff: noqa: F811


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_stopped_run_goes_on_training(kind, precision, shapes, encoder, tmp_path):
    options = {"accelerator": "cuda", "precision": precision, "epochs": 8}
    run = train(kind, shapes, tmp_path / "run", encoder, time_limit=0, **options)
    stopped = weights(run)
    resume(run, time_limit=None)
    assert len(metrics(run)) == 8 and all(math.isfinite(epoch["loss"]) for epoch in metrics(run))
    assert len(changed(stopped, weights(run))) > len(stopped) / 2


@pytest.mark.compile
@pytest.mark.parametrize("kind", ["mae", "video"])
def test_a_compiled_run_learns_as_an_eager_one_does(kind, shapes, encoder, tmp_path):
    options = {"accelerator": "cuda", "precision": "auto", "epochs": 20}
    eager = metrics(train(kind, shapes, tmp_path / "eager", encoder, cuda_graphs=False, **options))
    compiled = metrics(train(kind, shapes, tmp_path / "compiled", encoder, compile=True, **options))
    assert sum(epoch["loss"] for epoch in compiled[-5:]) == pytest.approx(
        sum(epoch["loss"] for epoch in eager[-5:]), rel=0.15
    )


@pytest.mark.parametrize("kind", ["unfreezing", "video"])
def test_inference_agrees_with_the_cpu(kind, shapes, encoder, tmp_path):
    run = train(kind, shapes, tmp_path / "run", encoder)
    data = shapes.with_name("motions") if kind == "video" else shapes
    on_gpu, on_cpu = (embed(run, data, accelerator=where)["features"] for where in ("cuda", "cpu"))
    torch.testing.assert_close(on_gpu, on_cpu, rtol=1e-2, atol=1e-2)
    on_gpu, on_cpu = (evaluate(run, data, accelerator=where)["accuracy"] for where in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.1)


@pytest.mark.parametrize("probe", [{"linear": True}, {"knn": 3}])
def test_probes_agree_with_the_cpu(probe, shapes, encoder, tmp_path):
    runs = [
        finetune(shapes, tmp_path / where, encoder=encoder, **MICRO | probe | {"accelerator": where})
        for where in ("cuda", "cpu")
    ]
    on_gpu, on_cpu = (evaluate(run, shapes)["accuracy"] for run in runs)
    assert on_gpu == pytest.approx(on_cpu, abs=0.15)


@pytest.mark.parametrize("kind", ["mae", "unfreezing", "pointcmp"])
def test_the_report_has_the_same_figures_as_on_the_cpu(kind, shapes, encoder, tmp_path):
    run = train(kind, shapes, tmp_path / "run", encoder)
    data = shapes.with_name("motions") if kind == "pointcmp" else shapes
    for where in ("cuda", "cpu"):
        explain(run, data, tmp_path / f"{where}.html", accelerator=where)
    on_gpu, on_cpu = ((tmp_path / f"{where}.html").read_text().count("<section") for where in ("cuda", "cpu"))
    assert on_gpu == on_cpu > 0
