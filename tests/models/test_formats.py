"""Runs written in each format must keep opening, with the same outputs. Never regenerate these folders."""

import json
from pathlib import Path

import pytest
import torch
from pointops.models import load
from torch.testing import assert_close

RUNS = sorted(Path(__file__).parent.glob("format_*/*/"))
CLOUDS = (torch.arange(600.0, dtype=torch.float64) ** 1.5).sin().view(2, 100, 3)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_an_old_run_gives_the_outputs_it_gave_then(run):
    expected = torch.tensor(json.loads((run / "outputs.json").read_text()))
    random_state = torch.get_rng_state()
    assert_close(load(run)(CLOUDS), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(torch.get_rng_state(), random_state)
