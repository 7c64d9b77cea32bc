import pytest
import torch

from bench import compat


@pytest.mark.parametrize(("bound", "status"), [(1e9, 0), (0, 1)])
def test_every_case_runs_and_the_bound_decides_the_status(monkeypatch, capsys, bound, status):
    monkeypatch.setattr(compat, "SIZES", {"small": (1, 60, 20), "large": (2, 60, 20)})
    monkeypatch.setattr(compat, "SECONDS", 1e-4)
    monkeypatch.setattr(compat, "CALLS", 1)
    monkeypatch.setattr(compat, "BOUND", bound)
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)
    assert compat.main([]) == status
    assert capsys.readouterr().out.count("| pytorch3d ") == 10
