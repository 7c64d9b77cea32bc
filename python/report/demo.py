"""`pointops demo`: the whole pipeline on generated data."""

import os
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from .. import training
from ..data.atomic import refuse_existing
from ..data.layouts.recognition import PathLike
from ..data.synthetic.motions import write_motions
from ..data.synthetic.scenes import KINDS, UNLABELLED, write_scenes
from ..data.synthetic.shapes import write_shapes
from .explain import explain
from .study import Study

Result = tuple[Path, Path, list[Path]]  # the data, the run, and the runs that the report compares it with


def demo(
    out: PathLike | None = None,
    *,
    video: bool = False,
    segment: bool = False,
    per_class: int = 100,
    epochs: int = 24,
) -> dict[str, Any]:
    """Train on generated data, and return the scores on held-out samples.

    The data, the runs and a report go to the new folder `out`: by default `pointops-demo`, or
    `pointops-demo-2` and so on if that is taken.

    Args:
        out: The new folder.
        video: Pretrain PointCMP on moving shapes, and classify their motions.
        segment: Label the points of outdoor scenes, and write labelled copies of the test scenes.
        per_class: How much data is generated.
        epochs: How long it is trained on.
    """
    if video and segment:
        raise ValueError("video and segment are two different demos; choose one")
    names = (f"pointops-demo-{number}" if number > 1 else "pointops-demo" for number in count(1))
    folder = Path(next(name for name in names if not os.path.lexists(name)) if out is None else out)
    refuse_existing(folder)
    data, run, compare = (_motions if video else _scenes if segment else _shapes)(folder, per_class, epochs)
    explain(run, data, folder / "report.html", compare=compare, up="z")
    return training.evaluate(run, data)


def _draw(study: Study, exhibit: str, picture: Path, description: str) -> None:
    picture.write_bytes(study.exhibit(exhibit).to_bytes("png"))
    print(f"{description}: {picture}", file=sys.stderr)


def _shapes(folder: Path, per_class: int, epochs: int) -> Result:
    write_shapes(data := folder / "shapes", train=per_class, test=per_class // 2)
    encoder = training.pretrain(data, folder / "mae", preset="tiny", epochs=epochs, batch_size=16)
    _draw(
        Study(encoder, data),
        "reconstruction",
        folder / "reconstructions.png",
        "masked and reconstructed shapes",
    )
    return (
        data,
        training.finetune(data, folder / "classifier", encoder=encoder, epochs=max(1, epochs // 4)),
        [encoder],
    )


def _motions(folder: Path, per_class: int, epochs: int) -> Result:
    write_motions(data := folder / "motions", train=per_class, test=per_class // 2)
    epochs = max(1, epochs // 3)  # a step takes several times as long
    encoder = training.pretrain(
        data, folder / "pointcmp", preset="tiny", method="pointcmp", epochs=epochs, batch_size=16
    )
    return (
        data,
        training.finetune(data, folder / "classifier", encoder=encoder, epochs=max(1, epochs // 2)),
        [encoder],
    )


def _scenes(folder: Path, per_class: int, epochs: int) -> Result:
    write_scenes(data := folder / "scenes", train=max(2, per_class // 4), test=max(1, per_class // 25))
    labels: dict[str, Any] = {
        "point_labels": "label",
        "ignore_labels": [UNLABELLED],
        "channels": ["color", "intensity"],
    }
    epochs = max(1, epochs // 2)  # these classes are learned sooner than shapes are
    run = training.finetune(data, folder / "segmenter", preset="tiny", epochs=epochs, **labels)
    training.predict(run, data / "test", out=folder / "labelled")
    print(f"labelled copies of the test scenes: {folder / 'labelled'}", file=sys.stderr)
    study, names = Study(run, data), {kind.code: name for name, kind in KINDS.items()}
    study.clouds = replace(study.clouds, point_classes=names)
    _draw(study, "segmentation", folder / "segmentation.png", "true and predicted labels")
    print("the classes: " + ", ".join(f"{code} {name}" for code, name in names.items()), file=sys.stderr)
    return data, run, []
