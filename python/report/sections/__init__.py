"""The report's figures, one file each, in the order of the page."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..exhibit import Exhibit
from ..material import Material
from ..style import styled
from . import (
    attention,
    cka,
    confusion,
    curves,
    depth,
    faithfulness,
    mistakes,
    pointcmp,
    receptive_field,
    reconstruction,
    segmentation,
    tsne,
)


class Section(NamedTuple):
    title: str
    make: Callable[[Material], Exhibit]


SECTIONS = {
    "segmentation": Section("Labels on the scans", segmentation.on_scans),
    "iou": Section("IoU by class", segmentation.by_class),
    "attention": Section("Attention on the shape", attention.on_shapes),
    "attention_distance": Section("Attention distance", attention.distances),
    "receptive_field": Section("Receptive field", receptive_field.make),
    "reconstruction": Section("Reconstruction", reconstruction.make),
    "dominant_tokens": Section("Dominant tokens", pointcmp.dominant_tokens),
    "similarities": Section("Similarity of pairs", pointcmp.similarities),
    "cka": Section("Layer similarity (CKA)", cka.make),
    "depth": Section("Accuracy against depth", depth.make),
    "tsne": Section("Feature map (t-SNE)", tsne.make),
    "confusion": Section("Confusion matrix", confusion.make),
    "mistakes": Section("Mistakes and their neighbours", mistakes.make),
    "faithfulness": Section("Faithfulness of attention", faithfulness.make),
    "curves": Section("Training curves", curves.make),
}


def make(name: str, material: Material) -> Exhibit:
    if name not in SECTIONS:
        raise ValueError(f"there is no exhibit {name!r}; choose from {', '.join(SECTIONS)}")
    with styled():
        return replace(SECTIONS[name].make(material), up=material.up)
