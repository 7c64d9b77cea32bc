"""Finding the sources that a table or a list names."""

import os
from pathlib import Path

from ..files import normalise
from .sources import Source


class Finder:
    def __init__(self, sources: list[Source]) -> None:
        self._paths = {normalise(source.path): source.path for source in sources}
        self._endings: dict[str, list[str]] = {}
        for key, path in self._paths.items():
            folder, name = os.path.split(key)
            for own in {name, os.path.splitext(name)[0]}:
                for ending in (own, f"{os.path.basename(folder)}/{own}"):
                    self._endings.setdefault(ending, []).append(path)

    def find(self, entry: str, bases: list[Path]) -> list[str]:
        """The source at this path from one of the bases, or else all with this name, or folder and name."""
        entry = normalise(entry).replace("\\", "/")
        for base in bases:
            if path := self._paths.get(os.path.normpath(os.path.join(normalise(str(base)), entry))):
                return [path]
        return self._endings.get(entry, [])
