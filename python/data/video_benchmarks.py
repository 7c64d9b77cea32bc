"""The layouts and standard splits of the video benchmarks."""

from pathlib import Path

from .class_names import MSR_ACTION3D
from .depth_videos import MSR_NAME
from .sources import Layout, Source


def msr_action3d(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    videos = {}
    for name in reversed(files):  # of a video in both forms, the .bin
        if match := MSR_NAME.fullmatch(name):
            action, subject = int(match[1]), int(match[2])
            label = _class(MSR_ACTION3D, action, root / name)
            split = "train" if subject <= 5 else "test"
            videos[name[:-4]] = Source(str(root / name), split, label, str(subject))
    return Layout("MSRAction-3D", sorted(videos.values()), MSR_ACTION3D) if videos else None


def _class(classes: list[str], number: int, path: Path) -> str:
    if not 1 <= number <= len(classes):
        raise ValueError(f"{path}: expected a class from 1 to {len(classes)}, got {number}")
    return classes[number - 1]


RECOGNISERS = (msr_action3d,)
