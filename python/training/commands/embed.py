"""`pointops embed`."""

from pathlib import Path
from typing import Any

import numpy as np

from ...data.atomic import npz_bytes, refuse_existing, write_atomically
from ...data.layouts.recognition import PathLike
from ...data.opening import Data, Split
from ..devices import Devices
from ..inference import features
from ..options import Accelerator
from ..trained import Trained


def embed(
    run: PathLike,
    data: Data,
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
        if Path(out).suffix.lower() != ".npz":
            raise ValueError(f"the features are saved as NumPy arrays, so {out} must end in .npz")
    model = Trained(run, Devices(accelerator))
    encoder, devices = model.task.encoder, model.devices
    clouds = model.open(model.catalogue(data, options, point_labels=False), split)
    arrays = {"features": features(encoder, clouds, devices).numpy(), "names": clouds.names}
    if clouds.labels is not None:
        arrays |= {"labels": clouds.labels, "classes": np.array(clouds.classes)}
    if out is not None and devices.rank == 0:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(out), npz_bytes(arrays))
        devices.say(f"saved {len(clouds)} features of length {encoder.dim} to {out}")
    return arrays
