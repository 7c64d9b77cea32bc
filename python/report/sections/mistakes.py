"""The most confident mistakes, beside the training samples that look most like them to the model."""

import numpy as np

from ...data import Clouds
from ...data.identity import is_among
from ...models.analysis import confident_mistakes, nearest_samples
from ...training import inference
from ..exhibit import Exhibit
from ..material import Material, NotApplicable, class_of, file_of, title_of
from ..scene import Scene, View, evenly, frame
from ..style import BLUE, GREY, VERMILION
from .examples import verdict

MISTAKES, NEIGHBORS = 4, 5


def make(material: Material) -> Exhibit:
    run, clouds, targets = material.run, material.clouds, material.targets(material.run)
    predicted, probability = material.answers(run)
    wrong = confident_mistakes(targets, predicted, probability, MISTAKES).numpy()
    if not len(wrong):
        raise NotApplicable(f"{run.name} makes no mistake on this data")
    bank, kind = _bank(material, wrong)
    queries, keys = (
        inference.features(run.task.encoder, part, material.devices) for part in (clouds.subset(wrong), bank)
    )
    similarities, nearest = nearest_samples(queries, keys, NEIGHBORS)
    times = evenly(run.task.encoder.cutting.frames, 8)

    def view(source: Clouds, index: int, subtitle: str, color: str) -> View:
        points = material.points(run, source, [index])
        stills = points.view(-1, *points.shape[-2:])[times]
        frames = [frame((still, color), note=file_of(source, index)) for still in stills]
        return View(title_of(source, index), subtitle, frames)

    views = []
    for index, row, scores in zip(wrong, nearest.tolist(), similarities, strict=True):
        views.append(view(clouds, index, verdict(material, run, index), VERMILION))
        for other, score in zip(row, scores, strict=True):
            color = BLUE if class_of(bank, other) == class_of(clouds, index) else GREY
            views.append(view(bank, other, f"similarity {score:.3f}", color))
    legend = {"mistake": VERMILION, "neighbour of its true class": BLUE, "neighbour of another class": GREY}
    return Exhibit(
        Scene(views, 1 + nearest.shape[1], "frame", [str(time + 1) for time in times], legend=legend),
        f"Each row starts with a sample that {run.name} gets wrong with high confidence, under its true "
        f"class. Beside it are the closest of {len(bank):,} {kind} samples, by the cosine of their "
        "features. If those look just like it, the labels overlap and the model is hardly to blame.",
        {
            "names": clouds.names[wrong],
            "predicted": [material.classifier(run).classes[number] for number in predicted[wrong]],
            "probability": probability[wrong],
            "neighbors": bank.names[nearest.numpy()],
            "similarity": similarities,
        },
    )


def _bank(material: Material, wrong: np.ndarray) -> tuple[Clouds, str]:
    """The samples that the run was trained on; if the data holds none of them, any others."""
    pool = material.training or material.clouds
    others = ~is_among(pool.identities, material.clouds.identities[wrong])
    trained = others & is_among(pool.identities, material.run.samples.seen_labelled)
    if not others.any():
        raise NotApplicable("the data has too few samples")
    if trained.any():
        return pool.subset(np.flatnonzero(trained)), "training"
    return pool.subset(np.flatnonzero(others)), "other"
