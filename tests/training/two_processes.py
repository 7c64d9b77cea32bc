"""Run as a script by each of two processes: trains each kind of run and saves what this one ends with."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from pointops.models.saving import is_finished
from pointops.training import embed, evaluate, resume
from pointops.training.step import Stepper

from tests.training.recipes import KINDS, train

if __name__ == "__main__":
    data, encoder, folder = map(Path, sys.argv[1:])
    rank, step, last, results = int(os.environ["RANK"]), Stepper.step, {}, {}

    def spy(self, raw, *arguments):
        if last.pop("terminate", False):
            signal.raise_signal(signal.SIGTERM)
        last.update(task=self.task, raw=raw)
        return step(self, raw, *arguments)

    Stepper.step = spy
    for kind in KINDS:
        train(kind, data, folder / kind, encoder, accumulate=2)
        task = last["task"]
        results.setdefault("batch", last["raw"].points)
        results[kind] = {name: parameter.detach() for name, parameter in task.named_parameters()}
        results[kind] |= {name: buffer for name, buffer in task.named_buffers() if name == "queue"}

        last["terminate"] = rank == 1
        with pytest.raises(SystemExit):
            train(kind, data, folder / f"{kind}-resumed", encoder, accumulate=2)
        assert not is_finished(folder / f"{kind}-resumed")
        resume(folder / f"{kind}-resumed")
    results["scores"] = evaluate(folder / "unfreezing", data, votes=2)
    results["video scores"] = evaluate(folder / "video", data.with_name("motions"))
    results["scene scores"] = evaluate(folder / "scenes", data.with_name("scenes"))
    results["features"] = torch.from_numpy(embed(encoder, data)["features"])
    torch.save(results, folder / f"rank{rank}.pt")
