import errno
import os
import shutil
import signal
import subprocess
import sys

import h5py
import pytest
import torch
from pointops.models import MAE, load
from pointops.models.saving import is_finished
from pointops.training import finetune, pretrain, resume
from pointops.training.run import Run
from pointops.training.step import Stepper

from pointops._platform import STOP_SIGNALS
from tests.training.recipes import KINDS, train
from tests.training.support import MICRO, changed, contents, metrics, weights


def assert_same_run(run, whole):
    assert is_finished(run) and not changed(weights(run), weights(whole))
    assert [row["loss"] for row in metrics(run)] == [row["loss"] for row in metrics(whole)]


def saved_step(run):
    return torch.load(run / "state.pt")["progress"]["step"]


def before_step(monkeypatch, number, action):
    calls, step = iter(range(1, 1000)), Stepper.step

    def patched(self, *arguments):
        if next(calls) == number:
            action(self)
        return step(self, *arguments)

    monkeypatch.setattr(Stepper, "step", patched)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_stopped_after_every_step_ends_like_a_whole_one(shapes, encoder, tmp_path, kind):
    whole = train(kind, shapes, tmp_path / "whole", encoder, precision="auto")
    run = train(kind, shapes, tmp_path / "run", encoder, precision="auto", time_limit=0)
    for step in range(1, saved_step(whole)):
        assert saved_step(run) == step and not is_finished(run)
        resume(run)
    assert_same_run(run, whole)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_runs_killed_while_saving_end_like_whole_ones(shapes, encoder, tmp_path, pytestconfig):
    command = [sys.executable, "-m", "tests.training.killed_runs", shapes, encoder, tmp_path]
    subprocess.run(command, cwd=pytestconfig.rootpath, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    for kind in KINDS:
        assert_same_run(tmp_path / kind, tmp_path / f"{kind}-whole")


@pytest.mark.parametrize(
    ("number", "raised"),
    [(signal.SIGINT, KeyboardInterrupt), *((number, SystemExit) for number in STOP_SIGNALS)],
)
def test_a_signal_saves_first(shapes, encoder, tmp_path, monkeypatch, number, raised):
    handler = signal.getsignal(number)
    before_step(monkeypatch, 4, lambda _: signal.raise_signal(number))
    with pytest.raises(raised):
        pretrain(shapes, tmp_path / "run", **MICRO)
    assert saved_step(tmp_path / "run") == 4 and signal.getsignal(number) is handler
    assert_same_run(resume(tmp_path / "run"), encoder)


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(shapes, encoder, tmp_path, monkeypatch):
    before_step(monkeypatch, 3, lambda stepper: stepper.task.decoder.mask_token.data.fill_(torch.nan))
    with pytest.raises(FloatingPointError, match="loss is nan at step 3"):
        pretrain(shapes, tmp_path / "run", save_every=0, **MICRO)
    assert saved_step(tmp_path / "run") == 2
    assert_same_run(resume(tmp_path / "run"), encoder)


def test_non_finite_weights_behind_a_finite_loss_are_never_saved(shapes, tmp_path, monkeypatch):
    def poison(stepper):
        assert isinstance(stepper.task, MAE)
        stepper.task.decoder.mask_token.register_hook(lambda gradient: gradient * torch.nan)

    before_step(monkeypatch, 2, poison)
    with pytest.raises(FloatingPointError, match="weights"):
        pretrain(shapes, tmp_path / "run", save_every=0, **MICRO)
    assert (
        saved_step(tmp_path / "run") == 1 and load(tmp_path / "run")(torch.randn(1, 64, 3)).isfinite().all()
    )


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_full_disk_keeps_the_last_good_checkpoint(shapes, encoder, tmp_path, monkeypatch, writes):
    run, room = pretrain(shapes, tmp_path / "run", time_limit=0, **MICRO), iter(range(writes, -1, -1))
    before = contents(run)

    def fsync(descriptor):
        if next(room) == 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        resume(run)
    assert (
        contents(run).keys() == before.keys() and contents(run)[run / "state.pt"] == before[run / "state.pt"]
    )
    assert_same_run(resume(run, time_limit=100), encoder)


def test_resume_finishes_the_control_too(shapes, encoder, tmp_path):
    run = finetune(shapes, tmp_path / "run", encoder=encoder, control=True, time_limit=0, **MICRO)
    assert not (run / "control").exists()
    assert (resume(run, time_limit=100) / "comparison.json").exists() and is_finished(run / "control")


def test_resuming_a_finished_run_changes_nothing(encoder):
    before = contents(encoder)
    assert contents(resume(encoder)) == before


def test_data_may_move_but_not_change(shapes, encoder, tmp_path):
    copy = shutil.copytree(shapes, tmp_path / "copy")
    run = pretrain(copy, tmp_path / "run", time_limit=0, **MICRO)
    with h5py.File(copy / "shapes_train.h5", "r+") as file:
        file["data"][5, 5, 0] += 1
    with pytest.raises(ValueError, match="no longer the data"):
        resume(run)
    assert_same_run(resume(run, data=str(shapes), time_limit=100), encoder)


def test_resume_refuses_a_new_recipe_and_a_second_trainer(encoder):
    with pytest.raises(ValueError, match="epochs"):
        resume(encoder, epochs=5)
    with Run(encoder).exclusive(), pytest.raises(ValueError, match="another process"):
        resume(encoder)


def test_the_same_command_says_that_it_continues(shapes, tmp_path, capsys):
    for _ in range(2):
        pretrain(shapes, tmp_path / "run", **MICRO, time_limit=0)
    assert capsys.readouterr().err.count("continuing after 1 step\n") == 1
