"""The most confident mistakes, beside the training samples that look most like them to the model."""

import numpy as np

from ...data import Clouds
from ...models.analysis import confident_mistakes, nearest_samples
from ...training import inference
from ...training.run import read_samples
from ..exhibit import Exhibit
from ..scene import Scene, View, evenly, frame
from ..study import NotApplicable, Study, class_of, file_of, title_of
from ..style import BLUE, GREY, VERMILION
from .examples import verdict

MISTAKES, NEIGHBORS = 4, 5


def make(study: Study) -> Exhibit:
    run, clouds, targets = study.run, study.clouds, study.targets(study.run)
    predicted, probability = study.answers(run)
    wrong = confident_mistakes(targets, predicted, probability, MISTAKES).numpy()
    if not len(wrong):
        raise NotApplicable(f"{run.name} makes no mistake on this data")
    bank, kind = _bank(study, wrong)
    queries, keys = (
        inference.features(run.task.encoder, study.inputs(run, part), study.process)
        for part in (clouds.subset(wrong), bank)
    )
    similarities, nearest = nearest_samples(queries, keys, NEIGHBORS)
    times = evenly(run.task.encoder.clips.frames, 8) if run.description.video else [0]

    def view(source: Clouds, index: int, subtitle: str, color: str) -> View:
        points = study.points(run, source, [index])
        stills = points.view(-1, *points.shape[-2:])[times]
        frames = [frame((still, color), note=file_of(source, index)) for still in stills]
        return View(title_of(source, index), subtitle, frames)

    views = []
    for index, row, scores in zip(wrong, nearest.tolist(), similarities, strict=True):
        views.append(view(clouds, index, verdict(study, run, index), VERMILION))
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
            "predicted": [study.classifier(run).classes[number] for number in predicted[wrong]],
            "probability": probability[wrong],
            "neighbors": bank.names[nearest.numpy()],
            "similarity": similarities,
        },
    )


def _bank(study: Study, wrong: np.ndarray) -> tuple[Clouds, str]:
    """The samples that the run was trained on; if the data holds none of them, any others."""
    pool = study.training or study.clouds
    others = ~np.isin(pool.ids, study.clouds.ids[wrong])
    trained = others & np.isin(pool.ids, read_samples(study.run.path).seen_labelled)
    if not others.any():
        raise NotApplicable("the data has too few samples")
    if trained.any():
        return pool.subset(np.flatnonzero(trained)), "training"
    return pool.subset(np.flatnonzero(others)), "other"
