"""`pointops predict` and `pointops embed`."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data import open_clouds
from ..data.clouds import pad
from ..data.layouts import Split
from ..data.readers import read_clouds
from ..models import load_task
from .config import Accelerator, EngineConfig
from .engine import Engine
from .evaluation import load_classifier, warn_if_unfinished
from .inference import BATCH_SIZE, check_finite, features
from .presets import PathLike
from .run import npz_bytes, refuse_existing, write_atomically


@torch.no_grad()
def predict(
    run: PathLike, files: PathLike | Sequence[PathLike], *, accelerator: Accelerator = "auto"
) -> list[dict[str, Any]]:
    """The "path", "label" and "probability" of each cloud in the files."""
    run, engine = Path(run), Engine(EngineConfig(accelerator))
    model = load_classifier(run).to(engine.device)
    warn_if_unfinished(run, engine)
    paths = [files] if isinstance(files, str | os.PathLike) else files
    clouds = (cloud for path in paths for cloud in read_clouds(Path(path)))
    results = []
    while batch := list(islice(clouds, BATCH_SIZE)):
        probabilities = model(pad([cloud.points for cloud in batch]).to(engine.device)).softmax(1).cpu()
        check_finite(probabilities, [cloud.name for cloud in batch])
        results += [
            {"path": cloud.name, "label": model.classes[row.argmax()], "probability": row.max().item()}
            for cloud, row in zip(batch, probabilities, strict=True)
        ]
    return results


def embed(
    run: PathLike,
    data: PathLike,
    out: PathLike | None = None,
    *,
    split: Split = "all",
    accelerator: Accelerator = "auto",
) -> dict[str, np.ndarray]:
    """The "features" and "names" of the data's clouds, with "labels" and "classes" if it has them.

    With `out` they are also saved to that new .npz file.
    """
    if out is not None:
        refuse_existing(Path(out))
    encoder, engine = load_task(run).encoder, Engine(EngineConfig(accelerator))
    warn_if_unfinished(Path(run), engine)
    clouds = open_clouds([data], split)
    arrays = {"features": features(encoder, clouds, engine).numpy(), "names": clouds.names}
    if clouds.labels is not None:
        arrays |= {"labels": clouds.labels, "classes": np.array(clouds.classes)}
    if out is not None and engine.rank == 0:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(out), npz_bytes(arrays))
        engine.say(f"saved {len(clouds)} features of length {encoder.dim} to {out}")
    return arrays
