"""`pointops inspect`."""

from typing import Any

from ...data import inspection
from ...data.layouts.recognition import PathLike, is_video_benchmark
from ..options import as_stated, reading_options


def inspect(data: PathLike, *, video: bool = False, **options: Any) -> dict[str, Any]:
    """What training would find in `data`, file by file. `options` may hold `labels` and `data_options`."""
    return inspection.inspect(data, reading_options(as_stated(options)), video or is_video_benchmark(data))
