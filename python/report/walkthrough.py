"""`pointops demo`: the whole pipeline on generated shapes."""

import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..data import open_clouds
from ..data.shapes import SHAPES, write_shapes
from ..models import MAE, load_task
from ..training import evaluate, finetune, pretrain
from ..training.run import refuse_existing
from .reconstructions import plot_reconstructions


def demo(
    out: str | os.PathLike[str] | None = None, *, shapes_per_class: int = 100, epochs: int = 24
) -> dict[str, Any]:
    """Pretrain for `epochs`, fine-tune for a quarter as many, and return the scores on held-out shapes.

    The data, both runs and a picture go to the new folder `out`: by default `pointops-demo`, or
    `pointops-demo-2` and so on if that is taken.
    """
    names = (f"pointops-demo-{number}" if number > 1 else "pointops-demo" for number in count(1))
    folder = Path(next(name for name in names if not os.path.lexists(name)) if out is None else out)
    refuse_existing(folder)
    data, picture = folder / "shapes", folder / "reconstructions.png"
    write_shapes(data, train=shapes_per_class, test=shapes_per_class // 2)

    encoder = pretrain(data, folder / "mae", preset="tiny", method="mae", epochs=epochs, batch_size=16)
    model = load_task(encoder)
    assert isinstance(model, MAE)
    one_of_each = open_clouds([data], "test").batch(np.arange(len(SHAPES)))
    plot_reconstructions(model, one_of_each, list(SHAPES)).savefig(picture, dpi=110)

    classifier = finetune(data, folder / "classifier", encoder=encoder, epochs=max(1, epochs // 4))
    print(f"masked and reconstructed shapes: {picture}", file=sys.stderr)
    return evaluate(classifier, data)
