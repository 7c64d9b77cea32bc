"""`pointops resume`."""

from pathlib import Path
from typing import Any

from ...data.layouts.recognition import PathLike
from ...data.opening import Data
from ...models.description import find_run
from ..run import Run
from ..trainer import continue_run


def resume(run: PathLike, *, data: Data | None = None, **options: Any) -> Path:
    """Continue a run from its last checkpoint.

    Args:
        run: The run's folder.
        data: Its data, if that has moved or was in memory.
        options: Those of `DeviceOptions`, such as `time_limit`. The others stay as they were.
    """
    return continue_run(Run(find_run(run)), data, options)
