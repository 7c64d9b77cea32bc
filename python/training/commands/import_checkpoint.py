"""`pointops import`."""

from pathlib import Path
from typing import Any

from ...data.atomic import refuse_existing
from ...data.layouts.class_names import BENCHMARKS, read_class_names
from ...data.layouts.recognition import PathLike
from ...models.importers.pointmae import count_blocks, load_weights, poolings, read_checkpoint
from ...models.saving import task_of
from ..devices import Devices
from ..presets import PRESETS, Request, presets_for, read_options
from ..run import Progress, Run, Samples


def import_checkpoint(
    checkpoint: PathLike,
    out: PathLike,
    *,
    preset: str,
    classes: PathLike | None = None,
    config: PathLike | None = None,
) -> Path:
    """Turn a Point-MAE or ExpPoint-MAE checkpoint into a run, and return the run's folder.

    The preset supplies what a checkpoint does not state: preprocessing, patch and head counts, and class
    names. A YAML file `config` overrides options, and a text file `classes`, one name per line, the names.
    """
    run, file = Run(out), Path(checkpoint)
    refuse_existing(run.path)
    weights, stated = read_checkpoint(file)
    depth = count_blocks(weights, "encoder")
    if not depth:
        raise ValueError(f"{file} holds no encoder of Point-MAE or ExpPoint-MAE")
    finetuned = "head.8.weight" in weights and "head.0.weight" in weights
    command = "finetune" if finetuned else "pretrain"
    if preset not in presets_for(command):
        kind = "fine-tuned" if finetuned else "pretrained"
        raise ValueError(
            f"{file} is {kind}, so its preset is one of {', '.join(presets_for(command))}; got {preset!r}"
        )
    if classes is not None and not finetuned:
        raise ValueError(f"{file} is pretrained and has no classes to name")

    options = (
        stated | read_options(config) | {"model.depth": depth, "model.skip_origin": True, "scenes.cut": False}
    )
    pooling = options.pop("head.pooling", None)
    if finetuned:
        options |= {"task": "classifier", "head.pooling": _pooling(file, poolings(weights), pooling)}
    else:
        options |= {"method": "mae", "decoder.depth": max(1, count_blocks(weights, "decoder"))}
    description = Request(command, preset, options).describe()
    description.command, description.data = "import", [str(file.absolute())]
    description.classes = _class_names(preset, classes, len(weights["head.8.weight"])) if finetuned else None
    description.measured.up = "y"  # as all the benchmarks that these projects train on
    devices = Devices("cpu")
    with devices.borrowed():
        devices.seed(description.options["seed"])
        task = task_of(description).build(description)
    load_weights(task, weights)
    run.create(description, Samples(), task, Progress(finished=True))
    return run.path


def _pooling(file: Path, possible: list[str], stated: Any) -> str:
    if stated in possible or (stated is None and len(possible) == 1):
        return stated or possible[0]
    if stated is None:
        raise ValueError(
            f"{file} does not say how it pools its tokens: set head.pooling in --config to {' or '.join(possible)}"
        )
    raise ValueError(f"{file} is said to pool {stated}, but its head fits only {' or '.join(possible)}")


def _class_names(preset: str, file: PathLike | None, count: int) -> list[str]:
    names = read_class_names(Path(file)) if file else BENCHMARKS.get(PRESETS[preset].get("classes", ""), [])
    if len(names) != count:
        raise ValueError(
            f"the checkpoint has {count} classes, but {file or f'the preset {preset}'} names {len(names)}; "
            "list them in the file --classes, one per line"
        )
    return names
