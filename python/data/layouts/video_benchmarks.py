"""The layouts and standard splits of the video benchmarks."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import blame
from ..files import listing
from ..formats.text import file_statements
from ..video.depth_benchmarks import MSR_NAME, NTU_NAME, NVGESTURE_NAME
from .class_names import MSR_ACTION3D
from .sources import Layout, Source

_NVGESTURE_LINE = re.compile(
    r"(?=.*\bpath:(?P<path>\S+))(?=.*\bdepth:\w+:(?P<start>\d+):(?P<end>\d+))(?=.*\blabel:(?P<label>\d+))"
)
NTU_SETUPS = 17
NTU_TRAINING_SUBJECTS = (1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38)


def msr_action3d(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    videos = {}
    for name in reversed(files):  # of a video in both forms, the .bin
        if match := MSR_NAME.fullmatch(name):
            action, subject = int(match[1]), int(match[2])
            label = _class(MSR_ACTION3D, action, root / name)
            split = "train" if subject <= 5 else "test"
            videos[name[:-4]] = Source(str(root / name), split, label, str(subject))
    return Layout("MSRAction-3D", sorted(videos.values()), MSR_ACTION3D) if videos else None


def ntu(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    """The cross-subject split of NTU RGB+D 60, without the videos that NTU RGB+D 120 adds."""
    classes = [f"A{number:03}" for number in range(1, 61)]
    sources, added = [], 0
    for folder, match in _ntu_videos(root, folders):
        setup, subject, action = map(int, match.groups())
        if setup > NTU_SETUPS or action > len(classes):
            added += 1
        else:
            split = "train" if subject in NTU_TRAINING_SUBJECTS else "test"
            sources.append(Source(str(folder), split, _class(classes, action, folder), str(subject)))
    if added and not sources:
        raise ValueError(
            f"{root} holds only videos that NTU RGB+D 120 adds; the 60 classes of NTU 60 are read"
        )
    note = f"leaving out the videos that NTU RGB+D 120 adds ({added:,})" if added else ""
    return Layout("NTU RGB+D 60, cross-subject", sources, classes, note=note) if sources else None


def _ntu_videos(root: Path, folders: list[str]) -> Iterator[tuple[Path, re.Match[str]]]:
    """Each archive may be unpacked into its own folder."""
    for name in folders:
        if match := NTU_NAME.fullmatch(name):
            yield root / name, match
        elif name.startswith("nturgb") and "masked" in name:
            yield from _ntu_videos(root / name, listing(root / name)[0])


def nvgesture(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    classes = [f"class_{number:02}" for number in range(1, 26)]

    def source(line: str, split: str) -> Source:
        if not (fields := _NVGESTURE_LINE.match(line)):
            raise ValueError(f"expected path:, depth: and label: in the line '{line}'")
        folder, start, end = root / fields["path"], fields["start"], fields["end"]
        label, subject = _class(classes, int(fields["label"]), folder), folder.name.split("_")[0]
        return Source(str(folder / NVGESTURE_NAME), split, label, subject, (int(start), int(end)))

    sources = _listed(root, files, "nvgesture_{}_correct_cvpr2016_v2.lst", source)
    return Layout("NvGesture", sources, classes) if sources else None


def shrec17(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    classes = [f"class_{number:02}" for number in range(1, 29)]

    def source(line: str, split: str) -> Source:
        if len(line.split()) != 7:
            raise ValueError(f"expected seven numbers in the line '{line}'")
        gesture, finger, subject, trial, _, label, _ = map(int, line.split())
        folder = root / f"gesture_{gesture}/finger_{finger}/subject_{subject}/essai_{trial}"
        return Source(str(folder), split, _class(classes, label, folder), str(subject))

    sources = _listed(root, files, "{}_gestures.txt", source)
    return Layout("SHREC'17, 28 gestures", sources, classes) if sources else None


def _listed(root: Path, files: list[str], pattern: str, source: Callable[[str, str], Source]) -> list[Source]:
    """A source for each line of the training and the test list; none unless both are among `files`."""
    lists = {split: pattern.format(split) for split in ("train", "test")}
    if not set(lists.values()) <= set(files):
        return []
    sources = []
    for split, name in lists.items():
        with blame(root / name):
            sources += [source(line, split) for line in file_statements(root / name)]
    return sources


def _class(classes: list[str], number: int, path: Path) -> str:
    if not 1 <= number <= len(classes):
        raise ValueError(f"{path}: expected a class from 1 to {len(classes)}, got {number}")
    return classes[number - 1]


RECOGNISERS = (msr_action3d, ntu, nvgesture, shrec17)
