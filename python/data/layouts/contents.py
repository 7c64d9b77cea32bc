"""Which of the files under a folder are clouds, videos or frames."""

import os
from pathlib import Path
from typing import NamedTuple

from ..config import DataConfig
from ..errors import blame
from ..files import is_run, point_files, suffix, walk, without_features
from ..formats import arrays
from ..video.depth_benchmarks import MSR_NAME
from ..video.frames import frame_names
from ..video.matlab import may_hold_video
from .split_lists import MAX_LISTS, may_be_list

# Clearly 3D data, so passing over them would be a silent loss: they are listed as problems instead.
_UNSUPPORTED = (".e57", ".glb", ".gltf", ".fbx", ".dae", ".3mf", ".ptx", ".step", ".stp", ".vtk", ".vtp")


class Contents(NamedTuple):
    found: list[str]  # the paths of clouds or videos
    ignored: list[str]
    frame_folders: set[str]  # those of the videos whose frames are point files


def find_contents(root: Path, config: DataConfig, video: bool) -> Contents:
    if is_run(root):
        raise ValueError(f"{root} is a run, but clouds or videos are expected here")
    found, ignored, frame_folders = contents = Contents([], [], set())
    table = config.labels and os.path.abspath(config.labels)
    for folder, names in walk(str(root), left_out=ignored):
        prefix = os.path.join(folder, "")
        names = [name for name in names if prefix + name != table]
        data = without_features(folder, names)
        if video:
            used, are_frames = _video_files(prefix, data, config)
        else:
            used = point_files(data) + [name for name in data if suffix(name) in _UNSUPPORTED]
            are_frames = False
        found += [folder] if are_frames else [prefix + name for name in used]
        ignored += [prefix + name for name in sorted(set(names).difference(used))]
        if are_frames and suffix(used[0]) != ".png":
            frame_folders.add(folder)
    return contents


def _video_files(prefix: str, names: list[str], config: DataConfig) -> tuple[list[str], bool]:
    """The files of a folder that belong to videos, and whether they are the frames of a single one."""
    if videos := [name for name in names if MSR_NAME.fullmatch(name)]:
        return videos, False
    used = frame_names(names)
    if len(used) <= MAX_LISTS:
        used = [name for name in used if not may_be_list(prefix + name)]
    matlab = [name for name in names if suffix(name) == ".mat" and may_hold_video(Path(prefix + name))]
    if _are_videos(prefix, used, config):
        return used + matlab, False
    if len(used) > len(matlab):
        return used, True
    return matlab, False


def _are_videos(prefix: str, names: list[str], config: DataConfig) -> bool:
    """Whether a folder's files are whole videos rather than frames. Its first readable array tells."""
    for name in names:
        if suffix(name) in arrays.SUFFIXES:
            try:
                with blame(name), arrays.open_arrays(Path(prefix + name), config) as file:
                    return arrays.rank(file.array) > 2
            except ValueError:
                continue  # parsing will report it
    return False
