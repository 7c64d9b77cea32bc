"""What recognising a dataset yields, before any file is parsed."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..formats.point_labels import LabelFile


class Source(NamedTuple):
    """A file, or a folder of frames."""

    path: str
    split: str | None = None
    label: str | None = None
    group: str | None = None
    span: tuple[int, int] | None = None  # the frames to read, the end excluded
    label_file: LabelFile | None = None  # where its points' labels are, if not in it


@dataclass
class Layout:
    name: str
    sources: list[Source]
    classes: list[str] | None = None  # in label order; by default the sources' labels, sorted
    ignored: list[str] = field(default_factory=list)
    stored_labels: bool = False  # whether labels inside files outrank the sources'
    note: str = ""  # a choice that the user should hear of
    up: str | None = None  # x, y or z, if a benchmark is known to have that axis upright
    scenes: bool | None = None  # whether a benchmark's samples are scenes and not objects
    options: dict[str, Any] = field(default_factory=dict)  # a benchmark's values for unset reading options
    point_classes: dict[int, str] = field(default_factory=dict)  # a benchmark's names for its point labels

    def add_note(self, note: str) -> None:
        self.note = f"{self.note}; {note}" if self.note else note

    def by_split(self) -> dict[str | None, list[Source]]:
        splits: dict[str | None, list[Source]] = {}
        for source in self.sources:
            splits.setdefault(source.split, []).append(source)
        return splits
