"""What the 3D views of the material's examples have in common."""

from typing import Any

from ...models import Classifier
from ..material import Material, file_of, title_of
from ..runs import ShownRun
from ..scene import Frame, View
from ..text import label


def example_views(material: Material, run: ShownRun, frames: list[list[Frame]]) -> list[View]:
    """A view for each example's frames. Under its title stands the run, or else its answer or the file."""
    views = []
    for index, own in zip(material.examples, frames, strict=True):
        subtitle = "" if material.clouds.labels is None else file_of(material.clouds, index)
        if len(material.runs) > 1:
            subtitle = run.name
        elif isinstance(run.task, Classifier):
            subtitle = verdict(material, run, index)
        views.append(View(title_of(material.clouds, index), subtitle, own))
    return views


def verdict(material: Material, run: ShownRun, index: int) -> str:
    predicted, probability = material.answers(run)
    return f"called {label(material.classifier(run).classes[predicted[index]], 18)}, {probability[index]:.0%}"


def example_numbers(material: Material) -> dict[str, Any]:
    return {"names": material.clouds.names[material.examples]}
