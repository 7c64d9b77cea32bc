"""The depth videos of the four video benchmarks, recognised by their names."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..config import DataConfig
from ..errors import blame
from ..formats.text import read_list
from .depth import read_png
from .frames import frame_files, read_each
from .matlab import read_mat

MSR_NAME = re.compile(r"a(\d\d)_s(\d\d)_e\d\d_sdepth\.(?:bin|mat)", re.IGNORECASE)
NTU_NAME = re.compile(r"S(\d{3})C\d{3}P(\d{3})R\d{3}A(\d{3})")
NVGESTURE_NAME = "sk_depth.avi"
SHREC_BOXES = "general_informations.txt"

Images = tuple[Iterable[np.ndarray], tuple[float, ...]]  # depth images, and fx, fy, cx, cy


def read_msr(path: Path, config: DataConfig) -> Images:
    if path.suffix.lower() == ".mat":
        video = read_mat(path, config, "depth")
    else:
        values = np.fromfile(path, "<i4")
        frames, width, height = values[:3].tolist() if len(values) >= 3 else (0, 0, 0)
        if min(frames, width, height) < 1 or frames * width * height != len(values) - 3:
            raise ValueError(
                f"the header claims {frames} frames of {width} x {height}, unlike the file's size"
            )
        video = values[3:].reshape(frames, height, width)
    return video, (280, 280, video.shape[2] / 2, video.shape[1] / 2)


def read_ntu(folder: Path) -> Images:
    """With PSTNet's camera, which the published recipes assume."""
    return read_each(frame_files(folder), read_png), (280, 280, 256, 212)


def is_shrec(folder: Path) -> bool:
    return (folder / SHREC_BOXES).is_file()


def read_shrec(folder: Path) -> Images:
    """The hand alone, cut out as PointLSTM does."""
    from scipy import ndimage

    with blame(SHREC_BOXES):
        boxes = np.loadtxt(read_list(folder / SHREC_BOXES), usecols=range(1, 5), ndmin=2).astype(int)
    files = [folder / f"{i}_depth.png" for i in range(len(boxes))]

    def hands() -> Iterator[np.ndarray]:
        for image, (x, y, width, height) in zip(read_each(files, read_png), boxes, strict=True):
            box = np.s_[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
            hand = np.zeros_like(image)
            if image[box].size:
                smooth = ndimage.median_filter(image[box], 3, mode="nearest")
                hand[box] = smooth * _largest_part(ndimage.grey_closing(smooth > 0, 7))
            yield hand

    return hands(), (463.889, 463.889, 320, 240)


def read_nvgesture(path: Path, span: tuple[int, int] | None) -> Images:
    """The nearest object alone, cut out as PointLSTM does. Its 8-bit depths have no unit, so no camera."""
    import av
    from scipy import ndimage

    def hands() -> Iterator[np.ndarray]:
        with av.open(str(path), format="avi") as container:
            if not container.streams.video:
                raise ValueError("it has no video stream")
            start, end = span or (0, container.streams.video[0].frames)
            count = 0
            for count, frame in enumerate(container.decode(video=0), 1):
                if count > start:
                    image = frame.to_ndarray(format="bgr24")[..., 0]
                    yield image * ndimage.minimum_filter(_largest_part(image > _otsu(image)), 3)
                if count == end:
                    return
        raise ValueError(f"expected {end} frames, got {count}; is it truncated?")

    return hands(), (0, 0, 0, 0)


def _largest_part(mask: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    parts, count = ndimage.label(mask)
    return parts == np.bincount(parts.ravel())[1:].argmax() + 1 if count else mask


def _otsu(image: np.ndarray) -> int:
    """The threshold with the largest variance between the values up to it and those above."""
    shares = np.bincount(image.ravel(), minlength=256) / image.size
    below, moment = shares.cumsum(), (shares * np.arange(256)).cumsum()
    return int(((moment[-1] * below - moment) ** 2 / np.maximum(below * (1 - below), 1e-12)).argmax())
