"""`pointops predict`."""

import os
from typing import Any

from ...data.layouts.recognition import PathLike
from ...data.opening import Data, paths_of
from ..devices import Devices
from ..inference import per_sample
from ..labelling import label_collection, label_files
from ..options import Accelerator
from ..trained import Trained


def predict(
    run: PathLike,
    files: Data,
    *,
    out: PathLike | None = None,
    probabilities: bool = False,
    accelerator: Accelerator = "auto",
    **options: Any,
) -> list[dict[str, Any]]:
    """The answer for each cloud or video, beside its "path".

    A classifier gives its "label" and "probability". A segmenter gives "labels", a code for each point, or
    -1 for one that is not finite; with `out`, it writes them and gives the "copies" of each file instead.

    Args:
        run: A run of `finetune`, or an imported classifier.
        files: Files and folders, or an array, list or torch dataset. A folder of frames is a video.
        out: For a segmenter, a folder for a labelled copy of each file.
        probabilities: Also give every class's probability, as "probabilities".
        accelerator: Where to compute.
        options: `data_options`, where they differ from the run's.
    """
    model = Trained(run, Devices(accelerator))
    head, paths = model.head, paths_of(files)
    if out is not None and not head.per_point:
        raise ValueError(
            "out takes a segmenter's labelled copies; to keep a classifier's answers, use > FILE"
        )
    if out is not None and (probabilities or not paths):
        raise ValueError("out takes labelled copies of files, so it needs files, and no probabilities")
    if head.per_point and not paths:
        return label_collection(model, files, model.reading(files, options), probabilities)  # type: ignore[arg-type]
    catalogue = model.catalogue(files, options, point_labels=False)
    if head.per_point:
        return label_files(model, catalogue, out, probabilities)

    clouds = model.open(catalogue, "all", cached=any(map(os.path.isdir, paths)))
    answers = per_sample(lambda batch: head.predictions(batch, probabilities), clouds, model.devices)
    names = map(catalogue.as_given, clouds.names.tolist())
    return [{"path": name, **answer} for name, answer in zip(names, answers, strict=True)]
