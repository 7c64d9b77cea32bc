"""Joining frames into one sample, with at most `frame_points` of each."""

from collections.abc import Iterable

import numpy as np

from ..config import DataConfig, option
from ..formats.samples import Sample
from ..identity import anchor_rows, point_sketch
from ..sampling import random_rows, spread
from .depth import back_project
from .frames import check_length


def join_frames(frames: Iterable[Sample], config: DataConfig, camera: tuple[float, ...] = ()) -> Sample:
    """With a `camera`, the frames hold pixels."""
    rng = np.random.default_rng(0)
    kept: list[Sample] = []
    candidates, stored = [], 0
    for frame in frames:
        if len(frame.points):
            candidates.append(frame.points[anchor_rows(len(frame.points))])
        stored += frame.stored
        kept.append(_thinned(frame, config, rng))
        check_length(len(kept))
    if not stored:
        within = f" within {option('depth_range')}" if camera and config.depth_range else ""
        raise ValueError(f"no frame has a point{within}")

    # Each anchor has its own frame, and its own rank in that frame.
    anchors = np.array([candidates[frame][i] for i, frame in enumerate(anchor_rows(len(candidates)))])
    filled = [frame for frame in kept if len(frame.points)]
    for name in config.channels:
        if len({frame.channels[name].shape[1] for frame in filled}) > 1:
            raise ValueError(f"its frames differ in how many values the channel '{name}' has")
    return Sample(
        np.concatenate([frame.points for frame in kept]),
        stored,
        sum(frame.faces for frame in kept),
        counts=tuple(len(frame.points) for frame in kept),
        camera=camera,
        sketch=point_sketch(back_project(anchors, camera) if camera else anchors, stored),
        fields=tuple(name for name in filled[0].fields if all(name in frame.fields for frame in filled)),
        channels={
            name: np.concatenate([frame.channels[name] for frame in filled]) for name in config.channels
        },
    )


def _thinned(frame: Sample, config: DataConfig, rng: np.random.Generator) -> Sample:
    total, count = len(frame.points), config.frame_points
    if total <= count:
        return frame
    if config.frame_sampling == "random":
        rows = random_rows(total, count, rng)
    else:
        rows = spread(np.arange(count), total, count)
    channels = {name: values.take(rows, 0) for name, values in frame.channels.items()}
    return frame._replace(points=frame.points.take(rows, 0), channels=channels)
