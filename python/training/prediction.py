"""`pointops predict` and `pointops embed`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import open_clouds
from ..data.batching import pad
from ..data.formats.reading import read_clouds
from ..data.layouts.recognition import PathLike, Split
from ..models import load_task
from ..models.saving import read_description
from .config import Accelerator
from .evaluation import load_classifier, warn_if_unfinished
from .inference import BATCH_SIZE, check_finite, features, logits
from .process import start_process
from .reading import as_list, open_for, stored_options
from .run import npz_bytes, refuse_existing, write_atomically


@torch.no_grad()
def predict(
    run: PathLike, files: PathLike | Sequence[PathLike], *, accelerator: Accelerator = "auto", **options: Any
) -> list[dict[str, Any]]:
    """The "path", "label" and "probability" of each cloud or video. A folder of frames is a video.

    `options` may hold `data_options`, where they differ from the run's.
    """
    run, process = Path(run), start_process(accelerator)
    model = load_classifier(run).to(process.device)
    warn_if_unfinished(run, process)
    paths = as_list(files)
    description = read_description(run)
    reading = stored_options(description, None, options)

    def batches() -> Iterator[tuple[list[str], Tensor]]:
        if description.video:
            videos = open_clouds(paths, "all", reading, video=True)
            yield videos.names.tolist(), logits(model, videos, process)
            return
        with process.progress(iterable=paths, desc="inference", unit="file", delay=1) as bar:
            clouds = (cloud for path in bar for cloud in read_clouds(path, reading))
            while batch := list(islice(clouds, BATCH_SIZE)):
                points = pad([cloud.points for cloud in batch])
                yield [cloud.name for cloud in batch], model(points.to(process.device)).cpu()

    results = []
    for names, scores in batches():
        check_finite(scores, names)
        results += [
            {"path": name, "label": model.classes[row.argmax()], "probability": row.max().item()}
            for name, row in zip(names, scores.softmax(1), strict=True)
        ]
    return results


def embed(
    run: PathLike,
    data: PathLike,
    out: PathLike | None = None,
    *,
    split: Split = "all",
    accelerator: Accelerator = "auto",
    **options: Any,
) -> dict[str, np.ndarray]:
    """The "features" and "names" of the data's samples, with "labels" and "classes" if it has them.

    With `out` they are also saved to that new .npz file. `options` are as for `evaluate`.
    """
    if out is not None:
        refuse_existing(Path(out))
    encoder, process = load_task(run).encoder, start_process(accelerator)
    warn_if_unfinished(Path(run), process)
    clouds = open_for(run, data, split, options)
    arrays = {"features": features(encoder, clouds, process).numpy(), "names": clouds.names}
    if clouds.labels is not None:
        arrays |= {"labels": clouds.labels, "classes": np.array(clouds.classes)}
    if out is not None and process.rank == 0:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(out), npz_bytes(arrays))
        process.say(f"saved {len(clouds)} features of length {encoder.dim} to {out}")
    return arrays
