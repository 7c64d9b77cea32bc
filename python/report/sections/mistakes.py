"""The most confident mistakes, beside the training samples that look most like them to the model."""

import numpy as np

from ...data import Clouds
from ...models.analysis import confident_mistakes, nearest_samples
from ...training import inference
from ...training.run import read_samples
from ..exhibit import Exhibit
from ..scene import Scene, View, frame
from ..study import NotApplicable, Study, file_of, title_of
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
    similarities, nearest = nearest_samples(
        study.features(run, wrong), inference.features(run.task.encoder, bank, study.engine), NEIGHBORS
    )

    views = []
    for index, row, scores in zip(wrong, nearest.numpy(), similarities, strict=True):
        own = frame((study.points(run, clouds, index[None]), VERMILION), note=file_of(clouds, index))
        views.append(View(title_of(clouds, index), verdict(study, run, index), [own]))
        for other, points, score in zip(row, study.points(run, bank, row), scores, strict=True):
            title = title_of(bank, other)
            color = BLUE if title == title_of(clouds, index) else GREY
            views.append(
                View(title, f"similarity {score:.3f}", [frame((points, color), note=file_of(bank, other))])
            )
    legend = {"mistake": VERMILION, "neighbour of its true class": BLUE, "neighbour of another class": GREY}
    return Exhibit(
        Scene(views, 1 + nearest.shape[1], legend=legend),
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
