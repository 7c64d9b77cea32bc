"""`pointops predict`."""

import os
from typing import Any

from ...data.layouts.recognition import PathLike
from ...data.opening import Data
from ..devices import Devices
from ..inference import per_sample
from ..labelling import label_files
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
    head, catalogue = model.head, model.catalogue(files, options, point_labels=False)
    if out is not None and not (head.per_point and catalogue.paths and not probabilities):
        raise ValueError("out takes labelled copies of files, so it needs a segmenter and files, and no probabilities")
    if head.per_point and catalogue.paths:
        return label_files(model, catalogue, out, probabilities)

    clouds = model.open(catalogue, "all", cached=any(map(os.path.isdir, catalogue.paths)))
    clouds = head.aligned(clouds) if head.per_point else clouds
    answers = per_sample(lambda batch: head.predictions(batch, probabilities), clouds, model.devices)
    if head.per_point:
        answers = [clouds.in_given_rows(index, answer) for index, answer in enumerate(answers)]
    return [{"path": catalogue.as_given(name), **answer} for name, answer in zip(clouds.names.tolist(), answers, strict=True)]
