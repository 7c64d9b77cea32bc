"""The class of each parsed sample: from inside its file, or from the layout."""

from pathlib import Path

import numpy as np

from ..files import natural_key
from .benchmarks import SCANOBJECTNN_FILES
from .class_names import SCANOBJECTNN, read_class_names
from .sources import Layout, Source


def label_samples(
    layout: Layout, sources: list[Source], records: np.ndarray
) -> tuple[np.ndarray | None, list[str] | None]:
    """Each sample's index into the class names, or -1; and those names."""
    stored = records["label"]
    if layout.stored_labels and stored.max(initial=-1) >= 0:
        return stored.copy(), _stored_classes(layout, sources, records)
    classes = layout.classes or sorted(
        {source.label for source in layout.sources if source.label}, key=natural_key
    )
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers.get(source.label, -1) for source in sources])
    return (labels[records["source"]], classes) if classes else (None, None)


def _stored_classes(layout: Layout, sources: list[Source], records: np.ndarray) -> list[str]:
    """The names of the labels inside files: listed beside them, known for a benchmark, or the numbers."""
    files = [Path(sources[i].path) for i in np.unique(records["source"][records["label"] >= 0])]
    count = int(records["label"].max()) + 1
    listings = sorted(filter(Path.exists, {file.with_name("shape_names.txt") for file in files}))
    if len({tuple(read_class_names(listing)) for listing in listings}) > 1:
        raise ValueError(
            f"{listings[0]} and the lists in other folders name different classes; give one folder"
        )
    if layout.classes:
        names = layout.classes
    elif listings:
        names = read_class_names(listings[0])
    elif files[0].name.startswith(tuple(SCANOBJECTNN_FILES.values())):
        names = SCANOBJECTNN
    else:
        names = [str(label) for label in range(count)]
    if count > len(names):
        raise ValueError(f"{files[0].parent} has the label {count - 1}, but only {len(names)} class names")
    return names
