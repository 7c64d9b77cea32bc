"""Replayed steps are the eager ones: bit for bit under the stand-in, and closely with `--device cuda`."""

import copy
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import yaml
from pointops.data import AugmentConfig, Batch
from pointops.data.synthetic.scenes import write_scenes
from pointops.models import registry
from pointops.models.backbones.point_transformer import PointTransformer
from pointops.models.methods.mae import MAE
from pointops.training import finetune, pretrain, replay, resume
from pointops.training.devices import Devices
from pointops.training.options import FinetuneOptions
from pointops.training.step import Stepper
from torch.testing import assert_close

from tests.models.support import make
from tests.training import capture
from tests.training.recipes import KINDS, train
from tests.training.support import MICRO, changed, metrics, weights

EVERY_CHANGE = {"dropout": 0.3, "rotate": "z", "stretch": "plan", "mirror": True, "jitter": 0.01, "warp": 0.1}
PARTS = {"point_labels": "part", "segment": {"hidden": 8, "context": 64, "queries": 16}}
CHANNELS = ["color", "normal"]
SIZES = (70, 100, 150, 200)  # of ragged clouds, on both sides of a power of two


@pytest.fixture(autouse=True)
def replays(device, monkeypatch):
    """The graph of each replay so far."""
    if device.type == "cpu":
        capture.install(monkeypatch)
    graphs, original = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: (graphs.append(self), original(self)))
    return graphs


@pytest.fixture
def options(device):
    """A GPU adds with atomics, in any order. SGD does not magnify that rounding, as Adam would."""
    if device.type == "cpu":
        return {"accelerator": "cpu", "epochs": 2}
    return {"accelerator": "cuda", "epochs": 2, "optimizer": "sgd", "lr": 1e-4}


@pytest.fixture(scope="module")
def ragged(tmp_path_factory):
    """16 coloured clouds with normals, in two categories of two parts each."""
    folder, rng = tmp_path_factory.mktemp("ragged"), np.random.default_rng(0)
    for number in range(16):
        category, size = number % 2, SIZES[number // 4] - number
        points = rng.normal(size=(size, 3)).astype(np.float32)
        (folder / f"kind{category}").mkdir(exist_ok=True)
        np.savez(
            folder / f"kind{category}" / f"{number}.npz",
            points=points,
            color=rng.random((size, 3), np.float32),
            normal=points / np.linalg.norm(points, axis=1, keepdims=True),
            part=2 * category + (points[:, 0] > 0),
        )
    return folder


def assert_same_run(run, eager, device):
    losses, expected = ([epoch["loss"] for epoch in metrics(each)] for each in (run, eager))
    if device.type == "cpu":
        assert losses == expected and not changed(weights(run), weights(eager))
    else:
        assert losses == pytest.approx(expected, rel=5e-3)
        assert_close(weights(run), weights(eager), rtol=1e-2, atol=1e-3)


@pytest.fixture
def compare(replays, device, options, tmp_path):
    def check(start):
        eager = start(tmp_path / "eager", cuda_graphs=False, **options)
        assert not replays
        assert_same_run(start(tmp_path / "default", **options), eager, device)
        assert len(replays) > len(set(replays)) >= 2

    return check


@pytest.mark.parametrize(("accumulate", "precision"), [(1, "fp32"), (2, "bf16")])
@pytest.mark.parametrize("kind", KINDS)
def test_a_replayed_run_is_the_eager_one(kind, accumulate, precision, compare, shapes, encoder):
    own = {"accumulate": accumulate, "precision": precision, "batch_size": 8}
    compare(lambda out, **options: train(kind, shapes, out, encoder, **own | options))


RAGGED = {
    "mae": (pretrain, {"channels": CHANNELS, "augment": EVERY_CHANGE, "mask": {"kind": "block"}}),
    "classifier": (finetune, {"preprocess.sampling": "fps", "model.skip_origin": True, "validation": 0}),
    "segmenter": (finetune, PARTS | {"channels": CHANNELS, "augment": EVERY_CHANGE, "validation": 0}),
    "pointmae_segmenter": (finetune, PARTS | {"task": "pointmae_segmenter", "validation": 0}),
}


@pytest.mark.parametrize("name", RAGGED)
def test_ragged_clouds_with_channels_and_point_labels(name, compare, ragged, replays):
    command, own = RAGGED[name]
    compare(lambda out, **options: command(ragged, out, **MICRO | own | {"batch_size": 2} | options))
    assert len(set(replays)) == 3  # two sizes of raw batch, and one pass through the network


def test_scenes(compare, tmp_path):
    write_scenes(tmp_path / "scenes", train=2, test=1, points=600)
    own = MICRO | PARTS | {"point_labels": "label", "channels": ["intensity"], "batch_size": 2}
    own |= {"scenes": {"cut": True, "points": 100}}
    compare(lambda out, **options: finetune(tmp_path / "scenes", out, **own | options))


def test_every_task_and_backbone_of_ours_is_replayed():
    kinds = registry.registered("backbone", "method", "head").values()
    ours = [
        kind for kind in kinds if kind.__module__.startswith("pointops.") and getattr(kind, "steps", True)
    ]
    assert len(ours) >= 9 and all(vars(kind)["capturable"] for kind in ours)


@pytest.mark.parametrize("kind", ["hybrid", "unfreezing"])
def test_a_resumed_run_is_the_eager_one(kind, device, options, replays, shapes, encoder, tmp_path):
    options |= {"batch_size": 8}
    eager = train(kind, shapes, tmp_path / "eager", encoder, cuda_graphs=False, **options)
    run = train(kind, shapes, tmp_path / "run", encoder, time_limit=0, **options)
    replays.clear()
    assert_same_run(resume(run, time_limit=None), eager, device)
    assert replays


@pytest.mark.parametrize("stored", [False, True])
def test_a_run_resumes_as_it_was_stored_even_without_graphs(
    stored, options, replays, shapes, tmp_path, monkeypatch
):
    run = pretrain(shapes, tmp_path / "run", cuda_graphs=stored, time_limit=0, **MICRO | options)
    assert yaml.safe_load((run / "config.yaml").read_text())["options"]["cuda_graphs"] is stored
    moved = shutil.copytree(run, tmp_path / "moved")
    replays.clear()
    assert len(metrics(resume(run, time_limit=None))) == 2 and bool(replays) == stored
    monkeypatch.undo()
    assert len(metrics(resume(moved, time_limit=None, accelerator="cpu"))) == 2


class Curriculum(MAE):
    """Its loss depends on a counter, which a graph would freeze."""

    calls = 0

    def loss(self, views):
        self.calls += self.training
        return {"loss": super().loss(views)["loss"] * self.calls}


class Inspecting(MAE):
    def loss(self, views):
        return {"loss": super().loss(views)["loss"] / views[0].points.std().item()}


class OwnBackbone(PointTransformer):
    pass


@pytest.mark.parametrize(
    ("option", "kind"), [("method", Curriculum), ("method", Inspecting), ("backbone", OwnBackbone)]
)
def test_other_packages_classes_train_without_replay(
    option, kind, options, replays, shapes, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(registry._TABLE, "theirs", kind)
    run = pretrain(shapes, tmp_path / "run", **MICRO | options | {option: "theirs"})
    assert len(metrics(run)) == 2 and not replays
    assert f"{kind.__name__} must set `capturable = True`" in capsys.readouterr().err


def test_the_comparison_catches_a_baked_in_counter(device, options, shapes, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._TABLE, "theirs", Curriculum)
    monkeypatch.setattr(Curriculum, "capturable", True)
    eager, replayed = (
        pretrain(shapes, tmp_path / str(graphs), method="theirs", cuda_graphs=graphs, **MICRO | options)
        for graphs in (False, True)
    )
    assert metrics(replayed)[0]["loss"] == pytest.approx(
        metrics(eager)[0]["loss"], rel=5e-3
    )  # to the capture
    with pytest.raises(AssertionError):
        assert_same_run(replayed, eager, device)


def stepper_on(device, task, **options):
    options = FinetuneOptions(**{"precision": "fp32"} | options)
    stepper = Stepper(task, options, AugmentConfig(**EVERY_CHANGE), Devices(device.type))
    stepper.begin_epoch()
    return stepper


def raw_batch(device, size=100):
    return Batch(torch.randn(8, size, 3), labels=torch.arange(8) % 5).to(device)


@pytest.mark.cpu_only
def test_the_comparison_catches_a_baked_in_learning_rate(device):
    """Here the update is moved into the graph. That goes unnoticed only while the rate stays the same."""

    def trained(rates, wrap):
        stepper = stepper_on(device, make("mae"), optimizer="sgd", cuda_graphs=False)
        step = wrap(lambda raw: stepper.step(raw, rates[0]))
        while rates:
            step(raw_batch(device))
            rates = rates[1:]
        return stepper.task.state_dict()

    for rates, differs in (([0.1, 0.1, 0.1, 0.1], False), ([0.4, 0.3, 0.2, 0.1], True)):
        assert bool(changed(trained(rates, replay.Replay), trained(rates, lambda step: step))) == differs


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 5e-2)])
def test_each_replayed_step_has_the_eager_update(precision, tolerance, device, replays, monkeypatch):
    """Both start each step from the same weights, so that on a GPU no rounding builds up."""
    monkeypatch.setattr(FinetuneOptions, "precision_on", lambda self, device: precision)  # fp16 on the CPU
    eager, replayed = (
        stepper_on(device, make("classifier"), optimizer="sgd", accumulate=2, cuda_graphs=graphs)
        for graphs in (False, True)
    )
    for stepper in (eager, replayed):
        stepper.scaler.set_growth_interval(1)  # a graph must follow the scale, and some steps overflow
    skipped = 0
    for step in range(12):
        raw, start, updates = raw_batch(device, 100 + step), copy.deepcopy(eager.task.state_dict()), []
        for stepper in (eager, replayed):
            stepper.task.load_state_dict(start)
            stepper.task.encoder.freeze(step < 5)
            stepper.begin_epoch()
            stepper.devices.seed(step)
            stepper.step(raw, 0.01 * (1 + step))
            moves = [(now - start[name]).flatten() for name, now in stepper.task.named_parameters()]
            updates.append(torch.cat(moves))
        allowed = tolerance * updates[0].norm() if device.type == "cuda" else 0
        assert (updates[1] - updates[0]).norm() <= allowed
        skipped += not updates[0].any()
    assert 0 < skipped < 12 if precision == "fp16" else not skipped
    assert len(set(replays)) == 4 and replayed.scaler.get_scale() == eager.scaler.get_scale()


@contextmanager
def raising_on_waits():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("kind", [*KINDS, "segmenter"])
def test_outside_the_graphs_a_step_has_few_ops_and_never_waits(
    kind, precision, device, shapes, encoder, ragged, tmp_path, monkeypatch
):
    counts, step = [], Stepper.step

    class Counted(Exception):
        pass

    def count(self, raw, lr):
        for group in self.optimizer.param_groups:
            group["foreach"] = not group["fused"]  # as torch chooses on a GPU
        if self.task.supervised:
            self.task.encoder.freeze(False)
        self.begin_epoch()
        for _ in range(replay.EAGER_CALLS + 1):
            step(self, raw, lr)
        with raising_on_waits() if device.type == "cuda" else capture.HostCalls(), capture.Ops() as ops:
            step(self, raw, lr)
        counts.append(len(ops.seen))
        raise Counted

    monkeypatch.setattr(Stepper, "step", count)
    monkeypatch.setattr(FinetuneOptions, "precision_on", lambda self, device: precision)
    options = {"accelerator": device.type, "batch_size": 4, "clip": 10}
    with pytest.raises(Counted):
        if kind == "segmenter":
            finetune(ragged, tmp_path / "run", **MICRO | RAGGED[kind][1] | options)
        else:
            train(kind, shapes, tmp_path / "run", encoder, **options)
    assert counts[0] <= 150


@pytest.mark.parametrize(("size", "expected"), [(1, 1), (64, 64), (65, 128), (100, 128)])
def test_padding_adds_only_absent_points(size, expected):
    raw = Batch(torch.randn(2, size, 3), {"color": torch.rand(2, size, 3)}, None, torch.ones(2, size).long())
    wide = replay.padded(raw)
    assert wide.joined().shape == (2, expected, 6) and torch.equal(wide.joined()[:, :size], raw.joined())
    assert wide.points[:, size:].isnan().all()
    assert wide.point_labels[0].tolist() == [1 if row < size else -1 for row in range(expected)]
