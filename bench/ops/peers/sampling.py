"""Peers' farthest point sampling. Each finishes as ``(B, k)`` indices."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from ..clouds import Clouds
from ..contender import Contender
from .environment import Environment


def _heights(size: int, k: int) -> list[int]:
    """Tree heights to try, by the size of their buckets. A huge cloud gets fewer and larger ones."""
    buckets = (1024, 512, 2048) if size > 500_000 else (256, 64, 128, 512, 1024)
    heights = [(size // bucket).bit_length() - 1 for bucket in buckets]
    heights.append(min(k.bit_length() - 4, *heights))  # Few samples do not repay a tall tree.
    return list(dict.fromkeys(max(height, 1) for height in heights))


def torch_fps_options(clouds: Clouds) -> dict[str, Any]:
    """Starts at the first point, with every optional check off."""
    return {"start_idx": torch.zeros_like(clouds.counts), "validate": False, "assume_finite": True}


def _fpsample(environment: Environment, clouds: Clouds, k: int, height: int) -> Contender:
    sample = environment.modules["fpsample"].bucket_fps_kdline_sampling
    run = environment.each_cloud(lambda b: sample(clouds.arrays[b], k, height, start_idx=0), clouds.batch)
    return Contender("fpsample", run, f"h={height}", lambda idx: torch.from_numpy(np.array(idx, np.int64)))


def samplers(environment: Environment, clouds: Clouds, k: int) -> Iterator[Contender]:
    modules, pairs = environment.modules, len(clouds.packed) * k
    brute_force = pairs <= environment.max_pairs
    if quickfps := modules.get("torch_quickfps"):
        options = {"start_idx": 0, "mask": None if clouds.lengths is None else clouds.mask}
        for height in _heights(clouds.size, k):
            run = partial(quickfps.sample_idx, clouds.points, k, height, **options)
            yield Contender("torch-quickfps", run, f"h={height}")
        if brute_force and clouds.device.type == "cuda":
            run = partial(quickfps.sample_idx_baseline, clouds.points, k, **options)
            yield Contender("torch-quickfps", run, "baseline")
    if "fpsample" in modules and clouds.dim <= 8:  # Its limit.
        for height in _heights(min(map(len, clouds.arrays)), k):
            yield _fpsample(environment, clouds, k, height)
    if brute_force and (torch_fps := modules.get("torch_fps")):
        run = partial(
            torch_fps.farthest_point_sampling, clouds.points, clouds.mask, k, **torch_fps_options(clouds)
        )
        yield Contender("torch-fps", run, capturable=True)
    if brute_force and "torch_cluster" in modules:
        ratio = (k - 0.5) / clouds.counts  # It takes ceil(ratio * length) from each cloud.
        run = partial(torch.ops.torch_cluster.fps, clouds.packed, clouds.ptr, ratio, False)
        yield Contender("torch-cluster", run, finish=lambda idx: idx.view(-1, k) - clouds.ptr[:-1, None])
