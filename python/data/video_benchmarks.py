"""The layouts and standard splits of the video benchmarks."""

from pathlib import Path

from .class_names import MSR_ACTION3D
from .depth_videos import MSR_NAME, NTU_NAME, NVGESTURE_NAME
from .files import listing
from .formats import blame
from .formats.text import file_statements
from .sources import Layout, Source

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
    """The cross-subject split of NTU RGB+D 60, whose archives may each be unpacked into their own folder."""
    classes = [f"A{number:03}" for number in range(1, 61)]
    sources = []
    for name in folders:
        if match := NTU_NAME.fullmatch(name):
            subject = int(match[2])
            split = "train" if subject in NTU_TRAINING_SUBJECTS else "test"
            sources.append(
                Source(str(root / name), split, _class(classes, int(match[3]), root / name), str(subject))
            )
        elif (
            name.startswith("nturgb")
            and "masked" in name
            and (part := ntu(root / name, *listing(root / name)))
        ):
            sources += part.sources
    return Layout("NTU RGB+D 60, cross-subject", sources, classes) if sources else None


def nvgesture(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    lists = {split: f"nvgesture_{split}_correct_cvpr2016_v2.lst" for split in ("train", "test")}
    if not set(lists.values()) <= set(files):
        return None
    classes, sources = [f"class_{number:02}" for number in range(1, 26)], []
    for split, name in lists.items():
        with blame(root / name):
            for line in file_statements(root / name):
                fields = dict(word.split(":", 1) for word in line.split())
                folder, (_, start, end) = root / fields["path"], fields["depth"].split(":")
                label, subject = _class(classes, int(fields["label"]), folder), folder.name.split("_")[0]
                sources.append(
                    Source(str(folder / NVGESTURE_NAME), split, label, subject, (int(start), int(end)))
                )
    return Layout("NvGesture", sources, classes)


def shrec17(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    lists = {split: f"{split}_gestures.txt" for split in ("train", "test")}
    if not set(lists.values()) <= set(files):
        return None
    classes, sources = [f"class_{number:02}" for number in range(1, 29)], []
    for split, name in lists.items():
        with blame(root / name):
            for line in file_statements(root / name):
                gesture, finger, subject, trial, _, label, _ = map(int, line.split())
                folder = root / f"gesture_{gesture}/finger_{finger}/subject_{subject}/essai_{trial}"
                sources.append(Source(str(folder), split, _class(classes, label, folder), str(subject)))
    return Layout("SHREC'17, 28 gestures", sources, classes)


def _class(classes: list[str], number: int, path: Path) -> str:
    if not 1 <= number <= len(classes):
        raise ValueError(f"{path}: expected a class from 1 to {len(classes)}, got {number}")
    return classes[number - 1]


RECOGNISERS = (msr_action3d, ntu, nvgesture, shrec17)
