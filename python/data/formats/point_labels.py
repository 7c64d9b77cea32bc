"""A label for every point: from a field of the cloud's file, or from a file beside it."""

from typing import NamedTuple


class LabelFile(NamedTuple):
    """A file with one label per point of a cloud."""

    path: str
    offset: int = 0  # is added to each label
