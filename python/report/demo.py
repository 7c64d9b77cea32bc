"""`pointops demo`: the whole pipeline on generated shapes."""

import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

from .. import training
from ..data.atomic import refuse_existing
from ..data.layouts.recognition import PathLike
from ..data.synthetic.motions import write_motions
from ..data.synthetic.shapes import write_shapes
from .explain import explain
from .study import Study


def demo(
    out: PathLike | None = None, *, video: bool = False, per_class: int = 100, epochs: int = 24
) -> dict[str, Any]:
    """Pretrain for `epochs`, fine-tune, and return the scores on held-out samples.

    The data, both runs, a report and for shapes a picture go to the new folder `out`: by default
    `pointops-demo`, or `pointops-demo-2` and so on if that is taken.
    """
    names = (f"pointops-demo-{number}" if number > 1 else "pointops-demo" for number in count(1))
    folder = Path(next(name for name in names if not os.path.lexists(name)) if out is None else out)
    refuse_existing(folder)
    data, method = (folder / "motions", "pointcmp") if video else (folder / "shapes", "mae")
    (write_motions if video else write_shapes)(data, train=per_class, test=per_class // 2)
    if video:  # a step takes several times as long
        epochs = max(1, epochs // 3)

    encoder = training.pretrain(
        data, folder / method, preset="tiny", method=method, epochs=epochs, batch_size=16
    )
    if not video:
        picture = folder / "reconstructions.png"
        picture.write_bytes(Study(encoder, data).exhibit("reconstruction").to_bytes("png"))
        print(f"masked and reconstructed shapes: {picture}", file=sys.stderr)
    classifier = training.finetune(
        data, folder / "classifier", encoder=encoder, epochs=max(1, epochs // (2 if video else 4))
    )
    explain(classifier, data, folder / "report.html", compare=[encoder], up="z")
    return training.evaluate(classifier, data)
