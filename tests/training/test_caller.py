"""The functions leave their caller as it was, and serve a scheduler."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from pointops.training import embed, evaluate, finetune, predict, pretrain, resume
from pointops.training.devices import Devices, _meeting_place
from pointops.training.run import Run

from tests.training.support import MICRO, changed, contents, weights
from tests.training.test_leaks import write_split
from tests.training.test_resuming import assert_same_run, before_step, saved_step


def test_random_state_and_settings_stay_as_they_were(shapes, tmp_path):
    state = torch.get_rng_state()
    with torch.no_grad():
        run = finetune(
            shapes,
            tmp_path / "run",
            encoder=pretrain(shapes, tmp_path / "encoder", **MICRO),
            cka=True,
            **MICRO,
        )
        finetune(shapes, tmp_path / "probe", encoder=run, linear=True)
        assert not torch.is_grad_enabled()
    evaluate(run, shapes, votes=2), predict(run, shapes), embed(run, shapes)
    assert torch.equal(state, torch.get_rng_state())


def test_the_allocator_and_the_matmul_precision_are_the_callers(shapes, tmp_path):
    script = f"""
import ctypes, torch
from pointops.training import finetune
class Info(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena ordblks smblks mapped_blocks e f g h i j".split()]
info = ctypes.CDLL(None).mallinfo2
info.restype = Info
torch.backends.cuda.matmul.fp32_precision = "tf32"
finetune({str(shapes)!r}, {str(tmp_path / "run")!r}, **{MICRO!r})
before, block = info().mapped_blocks, bytearray(2**27)
print(torch.backends.cuda.matmul.fp32_precision, info().mapped_blocks - before)
"""
    if not hasattr(torch.backends.cuda.matmul, "fp32_precision") or sys.platform != "linux":
        pytest.skip("needs glibc, and torch 2.9 or later")
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tf32 1\n"


def test_the_very_same_command_continues_its_run_and_no_other_does(shapes, encoder, tmp_path, monkeypatch):
    run = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        before_step(patch, 2, lambda _: signal.raise_signal(signal.SIGTERM))
        pretrain(shapes, run, **MICRO)
    before = contents(run)
    others = [{"seed": 1}, {"preset": "tiny"}, {"encoder": encoder}, {"time_limit": 5}]
    for command, data, options in [
        (finetune, shapes, {}),
        (pretrain, shapes / "shapes_train.h5", {}),
        *((pretrain, shapes, each) for each in others),
    ]:
        with pytest.raises(FileExistsError, match="pointops resume"):
            command(data, run, **MICRO | options)
    assert contents(run) == before
    monkeypatch.chdir(shapes.parent)
    assert_same_run(pretrain(shapes.name, run, **MICRO), encoder)
    with pytest.raises(FileExistsError, match="already exists"):
        pretrain(shapes, run, **MICRO)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="Windows has no such signal")
def test_sigusr1_saves_and_goes_on(shapes, encoder, tmp_path, monkeypatch):
    saved = []
    before_step(monkeypatch, 2, lambda _: signal.raise_signal(signal.SIGUSR1))
    before_step(monkeypatch, 5, lambda _: saved.append(saved_step(tmp_path / "run")))
    run = pretrain(shapes, tmp_path / "run", **MICRO)
    assert saved == [2] and not changed(weights(run), weights(encoder))


def pretend_gpus(monkeypatch, visible=1, capability=(9, 0), hip=None, init_error=None, kernel_error=None):
    def raising(message):
        def call(*_):
            if message:
                raise RuntimeError(message)

        return call

    answers = {"device_count": visible, "current_device": 0, "get_device_capability": capability}
    for name, value in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "init", raising(init_error))
    monkeypatch.setattr("pointops.training.devices._launch_a_kernel", raising(kernel_error))


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [
        ({"kernel_error": "pointops was built without CUDA: there was no nvcc"}, "there was no nvcc"),
        ({"kernel_error": "CUDA error in pointops: The driver is older than CUDA 13.0"}, "driver is older"),
        (
            {"init_error": "The NVIDIA driver on your system is too old\nframe #0"},
            "torch cannot use.*too old",
        ),
        ({"kernel_error": "CUDA error: no kernel image is available\nFor debugging"}, "another build"),
        ({"capability": (6, 1)}, "GPU is too old"),
        ({"hip": "6.4"}, "ROCm"),
    ],
)
def test_a_gpu_that_the_kernels_cannot_use_is_passed_over_with_the_reason(monkeypatch, capsys, gpu, cause):
    pretend_gpus(monkeypatch, **gpu)
    assert Devices("auto").device.type == "cpu"
    assert re.fullmatch(f"taking the CPU: .*{cause}.*\n", capsys.readouterr().err)
    with pytest.raises(ValueError, match=cause):
        Devices("cuda")


def test_a_full_gpu_is_not_passed_over(monkeypatch):
    pretend_gpus(monkeypatch, kernel_error="CUDA error: out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        Devices("auto")


@pytest.mark.parametrize(("visible", "index"), [(1, 0), (4, 3)])
def test_a_task_takes_its_own_gpu_however_many_it_sees(monkeypatch, visible, index):
    slurm = {
        "STEP_NUM_TASKS": 8,
        "PROCID": 7,
        "LOCALID": 3,
        "JOB_ID": 42,
        "STEP_NODELIST": "gpu[07-08,11],big1",
    }
    monkeypatch.setattr(os, "environ", {f"SLURM_{name}": str(value) for name, value in slurm.items()})
    pretend_gpus(monkeypatch, visible)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    devices = Devices("auto")
    assert (devices.device, devices.rank, devices.processes) == (torch.device("cuda", index), 7, 8)
    assert _meeting_place() == "tcp://gpu07:15042"


@pytest.mark.parametrize("table", ["project/data/labels.csv", "project/labels.csv"])
def test_a_table_of_labels_is_followed_when_it_moves_with_its_data(tmp_path, rng, table):
    write_split(tmp_path / "project/data", 5, rng)
    rows = [f"{name}/{number}.npy,{number % 2}" for name in ("box", "cup") for number in range(5)]
    (tmp_path / table).write_text("\n".join(["path,label", *rows]))
    run = finetune(
        tmp_path / "project/data", tmp_path / "run", labels=tmp_path / table, time_limit=0, **MICRO
    )
    moved = shutil.move(tmp_path / "project", tmp_path / "moved")
    assert Run(resume(run, data=moved / "data", time_limit=None)).finished
    assert set(evaluate(run, moved / "data")["per_class"]) == {"0", "1"}


def test_a_run_without_its_samples_says_so(classifier, shapes, tmp_path):
    (shutil.copytree(classifier, tmp_path / "run") / "samples.npz").unlink()
    with pytest.raises(ValueError, match=r"has no samples\.npz, which tells what it was trained on"):
        evaluate(tmp_path / "run", shapes)
    assert len(predict(tmp_path / "run", shapes)) == 88
