"""Run as a script: trains each kind of run in children that die by SIGKILL in the middle of a write."""

import os
import signal
import sys
from pathlib import Path

import torch._dynamo  # noqa: F401  (optimisers import it; here that happens once for all children)
from pointops.training import resume

from tests.training.recipes import KINDS, train


def survives(writes, job, *arguments, **options):
    """Do the job in a child that is killed in its so-manieth write, and say whether it got through."""
    if (child := os.fork()) == 0:
        countdown = iter(range(writes - 1, -1, -1))

        def fsync(descriptor):
            if next(countdown) == 0:
                os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = fsync
        job(*arguments, **options)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


if __name__ == "__main__":
    data, encoder, folder = map(Path, sys.argv[1:])
    for kind in KINDS:
        run = folder / kind
        assert survives(1000, train, kind, data, folder / f"{kind}-whole", encoder)
        assert not survives(4, train, kind, data, run, encoder) and not run.exists()
        assert not survives(7, train, kind, data, run, encoder, save_every=0)
        # A step's save is three writes, so the deaths fall in each of the files in turn.
        assert not any(survives(writes, resume, run) for writes in (3, 4, 5, 6))
        assert survives(1000, resume, run)
