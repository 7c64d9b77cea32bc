"""Runs written in each format must keep opening, with the same outputs. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pointops.models import load, load_task
from pointops.models.description import read_description
from pointops.models.saving import is_finished
from pointops.training import resume
from torch.testing import assert_close

from tests.training.support import changed, metrics, private_cache, weights  # noqa: F401

RUNS = sorted(Path(__file__).parent.glob("format_*/*/"))
UNFINISHED = [run for run in RUNS if (run / "state.pt").exists()]
CLOUDS = (torch.arange(600.0, dtype=torch.float64) ** 1.5).sin().view(2, 100, 3)
CLIPS = 500 * (torch.arange(4800.0, dtype=torch.float64) ** 1.5).sin().view(2, 8, 100, 3)


def inputs(run):
    description = read_description(run)
    if description.video:
        return CLIPS
    return torch.cat([CLOUDS, CLOUDS[..., :1].abs()], -1) if load_task(run).encoder.channels else CLOUDS


def name(run):
    return f"{run.parent.name}-{run.name}"


def write_videos(folder):
    """What the video runs were trained on. Whole numbers, so that every machine writes the same bits."""
    videos = (np.arange(8 * 8 * 64 * 3) ** 3 % 1009).astype(np.float32).reshape(2, 4, 8, 64, 3)
    for label, number in np.ndindex(2, 4):
        (folder / "ab"[label]).mkdir(parents=True, exist_ok=True)
        np.save(folder / "ab"[label] / f"{number}.npy", videos[label, number])
    return folder


def write_tiles(folder):
    """What the segmenter was trained on, likewise."""
    folder.mkdir(parents=True)
    for number, rows in enumerate((np.arange(2 * 300 * 5) ** 3 % 1009).reshape(2, 300, 5)):
        columns = np.c_[rows[:, :3] / 512, rows[:, 3] / 1024, rows[:, 4] % 3 + 4]
        np.savetxt(
            folder / f"{number}.csv", columns, "%.10g", ",", header="x,y,z,intensity,part", comments=""
        )
    return folder


@pytest.mark.parametrize("run", RUNS, ids=name)
def test_an_old_run_gives_the_outputs_it_gave_then(run):
    expected = torch.tensor(json.loads((run / "outputs.json").read_text()))
    random_state = torch.get_rng_state()
    assert_close(load(run)(inputs(run)), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("old", UNFINISHED, ids=name)
def test_an_old_run_resumes(old, tmp_path):
    run = shutil.copytree(old, tmp_path / "run")
    write = write_videos if read_description(run).video else write_tiles
    resume(run, data=[write(tmp_path / "data")], time_limit=None)
    assert is_finished(run) and changed(weights(old), weights(run))
    assert metrics(run)[:-1] == metrics(old)

    # The optimiser knows parameters by number, matrices first, so their order is part of the format.
    parameters = sorted(load_task(run).parameters(), key=lambda parameter: parameter.ndim <= 1)
    for number, moments in torch.load(old / "state.pt")["optimizer"]["moments"].items():
        assert {moment.shape for moment in moments.values() if moment.ndim} == {parameters[number].shape}
