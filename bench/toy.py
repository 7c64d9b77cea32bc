"""Options that shrink the full-size models, so that a CPU can rehearse what is meant for a GPU."""

from typing import Any

from pointops.training.options import flatten

HELP = "a rehearsal with tiny models, whose figures mean nothing"
PSTNET: dict[str, Any] = {"channels": [8] * 6, "hidden": [4] * 6}

_POINTS = {"preprocess.num_points": 64}
CLOUDS = _POINTS | flatten(
    {"model": {"width": 16, "depth": 1, "heads": 2, "patch_width": 4, "num_patches": 8}}
)
VIDEOS = _POINTS | flatten({"pstnet": PSTNET, "clips.step": 16})
POINTCMP = flatten({"pointcmp": {"dim": 8, "depth": 1, "heads": 2, "decoder_width": 8}})
