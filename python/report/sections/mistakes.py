"""The most confident mistakes, beside the training samples that look most like them to the model."""

import numpy as np

from ...data import Clouds
from ...data.identity import is_among
from ...models.analysis import confident_mistakes, nearest_samples
from ...training import inference
from ...training.text import counted
from ..exhibit import Exhibit
from ..material import Material, NotApplicable, class_of, file_of, title_of
from ..scene import Group, Scene, View, evenly, frame
from ..style import BLUE, GREY, VERMILION
from .examples import verdict

MISTAKES, NEIGHBORS = 4, 5


def make(material: Material) -> Exhibit:
    run, clouds, targets = material.run, material.clouds, material.targets(material.run)
    predicted, probability = material.answers(run)
    wrong = confident_mistakes(targets, predicted, probability, MISTAKES).numpy()
    if not len(wrong):
        raise NotApplicable(f"{run.name} makes no mistake on this data")
    total = int((predicted != targets).sum())
    bank, kind = _bank(material, wrong)
    queries, keys = (
        inference.features(run.task.encoder, part, material.devices) for part in (clouds.subset(wrong), bank)
    )
    similarities, nearest = nearest_samples(queries, keys, NEIGHBORS)
    times = evenly(run.task.encoder.cutting.frames, 8)

    def view(source: Clouds, index: int, remark: str, color: str) -> View:
        points = material.points(run, source, [index])
        stills = points.view(-1, *points.shape[-2:])[times]
        frames = [frame((still, color), note=f"{remark}\n{file_of(source, index)}") for still in stills]
        return View(title_of(source, index), frames)

    groups = []
    for index, row, scores in zip(wrong, nearest.tolist(), similarities, strict=True):
        views = [view(clouds, index, "the mistake", VERMILION)]
        for other, score in zip(row, scores, strict=True):
            color = BLUE if class_of(bank, other) == class_of(clouds, index) else GREY
            views.append(view(bank, other, f"similarity {score:.3f}", color))
        groups.append(Group(f"{title_of(clouds, index)}, {verdict(material, run, index)}", views))
    legend = {"mistake": VERMILION, "neighbour of its true class": BLUE, "neighbour of another class": GREY}
    return Exhibit(
        Scene(groups, "frame", [str(time + 1) for time in times], legend=legend, in_rows=True),
        "Each group starts with a mistake, under its true class and the answer with its probability. After "
        f"it come the closest of {len(bank):,} {kind} samples, by the cosine of their features.",
        {
            "names": clouds.names[wrong],
            "predicted": [material.classifier(run).classes[number] for number in predicted[wrong]],
            "probability": probability[wrong],
            "neighbors": bank.names[nearest.numpy()],
            "similarity": similarities,
        },
        f"{run.name} makes {counted(total, 'mistake')}."
        + (f" These are the {len(wrong)} with the highest probability." if total > len(wrong) else ""),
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
