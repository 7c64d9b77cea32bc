"""What the 3D views of the study's examples have in common."""

from typing import Any

from ...models import Classifier
from ..runs import Run
from ..scene import Frame, View
from ..study import Study, file_of, title_of
from ..text import label


def example_views(study: Study, run: Run, frames: list[list[Frame]]) -> list[View]:
    """A view for each example's frames. Under its title stands the run, or else its answer or the file."""
    views = []
    for index, own in zip(study.examples, frames, strict=True):
        subtitle = "" if study.clouds.labels is None else file_of(study.clouds, index)
        if len(study.runs) > 1:
            subtitle = run.name
        elif isinstance(run.task, Classifier):
            subtitle = verdict(study, run, index)
        views.append(View(title_of(study.clouds, index), subtitle, own))
    return views


def verdict(study: Study, run: Run, index: int) -> str:
    predicted, probability = study.answers(run)
    return f"called {label(study.classifier(run).classes[predicted[index]], 18)}, {probability[index]:.0%}"


def example_numbers(study: Study) -> dict[str, Any]:
    return {"names": study.clouds.names[study.examples]}
