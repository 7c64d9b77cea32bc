"""The depth videos of the four video benchmarks, recognised by their names."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

MSR_NAME = re.compile(r"a(\d\d)_s(\d\d)_e\d\d_sdepth\.(?:bin|mat)", re.IGNORECASE)
NTU_NAME = re.compile(r"S(\d{3})C\d{3}P(\d{3})R\d{3}A(\d{3})")

Images = tuple[Iterable[np.ndarray], tuple[float, ...]]  # depth images, and fx, fy, cx, cy


def read_msr(path: Path) -> Images:
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        depth = loadmat(path, variable_names=["depth"]).get("depth")
        if depth is None or depth.ndim != 3:
            raise ValueError("expected an array 'depth' of shape (rows, columns, frames)")
        video = depth.transpose(2, 0, 1)
    else:
        values = np.fromfile(path, "<i4")
        frames, width, height = values[:3].tolist() if len(values) >= 3 else (0, 0, 0)
        if min(frames, width, height) < 1 or frames * width * height != len(values) - 3:
            raise ValueError(
                f"the header claims {frames} frames of {width} x {height}, unlike the file's size"
            )
        video = values[3:].reshape(frames, height, width)
    return video, (280, 280, video.shape[2] / 2, video.shape[1] / 2)
