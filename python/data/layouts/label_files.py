"""Files that label the points of a cloud: beside it, or in a parallel folder."""

import logging
import os
import re
from pathlib import Path

from ..config import DataConfig
from ..files import is_unlabelled, listing, walk
from ..formats.point_labels import LabelFile
from .sources import Source

log = logging.getLogger(__name__)
_LABEL_FOLDER = re.compile(
    r"(.*[-_ ])?(labels?|annotations?|segs?|gt|ground.?truth)([-_ ].*)?", re.IGNORECASE
)


def label_suffix(config: DataConfig) -> str | None:
    name = config.point_labels
    return name.lower() if name and name.startswith(".") else None


def set_labels_apart(
    root: Path, found: list[str], ignored: list[str], end: str
) -> tuple[list[str], list[str]]:
    """The clouds and the label files. If both end alike, the latter lie in a folder such as labels/."""
    labels = [path for path in found + ignored if path.lower().endswith(end)]
    clouds = [path for path in found if not path.lower().endswith(end)]
    if not clouds:
        labels = [
            path
            for path in labels
            if any(map(_LABEL_FOLDER.fullmatch, Path(path).relative_to(root).parts[:-1]))
        ]
        clouds = sorted(set(found).difference(labels))
    return clouds, labels


def labels_around(path: Path, end: str) -> list[str]:
    """The label files outside a cloud, or a folder such as points/, that is given by itself."""
    folder = path if path.is_dir() else path.parent
    places = [folder.parent / name for name in listing(folder.parent)[0] if _LABEL_FOLDER.fullmatch(name)]
    if path.is_dir():
        paths = [
            os.path.join(at, name) for place in places for at, names in walk(str(place)) for name in names
        ]
        return [file for file in paths if file.lower().endswith(end)]
    places += [folder / name for name in listing(folder)[0] if _LABEL_FOLDER.fullmatch(name)]
    files = (place / (path.stem + end) for place in [folder, *places])
    return [str(file) for file in files if file != path and file.is_file()]


def match_labels(clouds: list[str], labels: list[str], end: str) -> tuple[dict[str, str], set[str]]:
    """Each cloud's label file, if it has one; and the folders, such as points, that the labels' replace.

    A parallel folder holds no cloud, and its path is the cloud's with one name changed or added.
    """
    cloud_folders = {os.path.dirname(path) for path in clouds}
    beside: dict[str, str] = {}
    parallel: dict[tuple[int, tuple[str, ...]], list[str]] = {}
    for path in labels:
        beside[path[: -len(end)]] = path
        if os.path.dirname(path) not in cloud_folders:
            parts = path[: -len(end)].split(os.sep)
            for level in range(len(parts) - 1):
                parallel.setdefault((level, (*parts[:level], *parts[level + 1 :])), []).append(path)

    matched: dict[str, str] = {}
    owners: dict[str, str] = {}
    replaced = set()
    for cloud in clouds:
        stem = os.path.splitext(cloud)[0]
        if stem in beside:
            matched[cloud] = beside[stem]
            continue
        parts = stem.split(os.sep)
        options: dict[str, tuple[int, str | None]] = {}
        for level in range(len(parts)):
            changed = parallel.get((level, (*parts[:level], *parts[level + 1 :])), [])
            options |= dict.fromkeys(changed, (level, parts[level]))
            options |= dict.fromkeys(parallel.get((level, tuple(parts)), []), (level, None))
        best = [path for path, (at, _) in options.items() if _LABEL_FOLDER.fullmatch(path.split(os.sep)[at])]
        if len(paths := best or list(options)) > 1:
            raise ValueError(f"the labels of {cloud} could be {paths[0]} or {paths[1]}; move one away")
        for path in paths:
            if os.path.splitext(owner := owners.setdefault(path, cloud))[0] != stem:
                raise ValueError(f"{path} could label {owner} or {cloud}; put it beside its cloud")
            matched[cloud] = path
            replaced.add(options[path][1])
    return matched, {name for name in replaced if name}


def attach_labels(
    sources: list[Source], matched: dict[str, str], end: str, root: Path, config: DataConfig
) -> list[Source]:
    """Labels may lack under unlabelled/, in a whole test split, and in new files that a run is applied to."""
    test_has_labels = any(source.split == "test" and source.path in matched for source in sources)
    attached = []
    for source in sources:
        if source.path in matched:
            attached.append(source._replace(label_file=LabelFile(matched[source.path])))
        elif (
            "point_labels" in config.inherited
            or is_unlabelled(source.path, root)
            or (source.split == "test" and not test_has_labels)
        ):
            attached.append(source)
        elif config.skip_bad and matched:
            log.warning("Skipping %s: it has no %s file", source.path, end)
        else:
            raise ValueError(
                f"{source.path} has no labels: expected {Path(source.path).stem}{end} beside it or in a "
                "parallel folder; clouds without labels belong in a folder called unlabelled"
            )
    return attached
