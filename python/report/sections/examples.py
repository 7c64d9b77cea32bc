"""What the 3D views of the material's examples have in common."""

from typing import Any

from ...models import Classifier
from ...training.text import label
from ..material import Material, file_of, title_of
from ..runs import ShownRun
from ..scene import Frame, Group, View


def example_groups(material: Material, frames: dict[ShownRun, list[list[Frame]]]) -> list[Group]:
    """For each example, a view of each run's frames. Over it stands the run, or else its answer or file."""
    groups = []
    for number, index in enumerate(material.examples):
        views = [View(_view_title(material, run, index), own[number]) for run, own in frames.items()]
        title = title_of(material.clouds, index)
        groups.append(Group(f"crop of {title}" if material.scenes else title, views))
    return groups


def _view_title(material: Material, run: ShownRun, index: int) -> str:
    if len(material.runs) > 1:
        return run.name
    if isinstance(run.task, Classifier):
        return verdict(material, run, index)
    return "" if material.clouds.labels is None else file_of(material.clouds, index)


def verdict(material: Material, run: ShownRun, index: int) -> str:
    predicted, probability = material.answers(run)
    return f"called {label(material.classifier(run).classes[predicted[index]], 18)}, {probability[index]:.0%}"


def example_numbers(material: Material) -> dict[str, Any]:
    return {"names": material.clouds.names[material.examples]}
