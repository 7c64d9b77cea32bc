"""Opening data as a run needs it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data import Clips, Clouds, DataConfig, inspection, is_video_benchmark, open_clouds
from ..data.layouts.recognition import PathLike, Split
from ..models import ClipConfig
from ..models.saving import Description, read_description
from .config import FinetuneConfig, ReadingConfig, TrainConfig
from .presets import parse


def as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def absolute(paths: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.path.abspath(path) for path in as_list(paths)]


def inspect(data: PathLike, *, video: bool = False, **options: Any) -> dict[str, Any]:
    """What training would find in `data`, file by file. `options` may hold `labels` and `data_options`."""
    return inspection.inspect(
        data, parse(ReadingConfig, options).data_options, video or is_video_benchmark(data)
    )


def open_training(paths: Sequence[PathLike], config: TrainConfig, split: Split = "train") -> Clouds:
    clouds = open_clouds(paths, split, config.data_options, video=config.video)
    return clouds.labelled() if isinstance(config, FinetuneConfig) else clouds


def stored_options(description: Description, data: PathLike | None, given: Mapping[str, Any]) -> DataConfig:
    """A run's reading options under the `given` ones. Those about its own files apply to no others."""
    stored = dict(description.options.get("data_options", {}))
    if data is None or os.path.abspath(data) not in (description.data or []):
        stored |= {"labels": None, "skip_bad": False, "variant": None}
    return parse(ReadingConfig, {"data_options": stored}, given).data_options


def open_for(run: PathLike, data: PathLike, split: Split, given: Mapping[str, Any]) -> Clouds:
    """Data for a trained run."""
    description = read_description(Path(run))
    return open_clouds([data], split, stored_options(description, data, given), video=description.video)


def as_inputs(clouds: Clouds, clips: ClipConfig) -> Clouds | Clips:
    """What a model takes one of at a time: clouds as they are, or the clips of videos."""
    return clouds if clouds.frames is None else clouds.clips(clips.frames, clips.frame_step, clips.step)


def noun(samples: Clouds | Clips) -> str:
    """What a message calls them."""
    return "clips" if isinstance(samples, Clips) else "clouds" if samples.frames is None else "videos"
