"""`pointops import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..data.layouts.class_names import BENCHMARKS, read_class_names
from ..data.layouts.recognition import PathLike
from ..models.checkpoints import count_blocks, load_weights, read_checkpoint
from ..models.saving import Description, build
from .config import FinetuneConfig, PretrainConfig
from .presets import PRESETS, presets_for, resolve
from .process import seed_torch
from .run import Progress, Samples, create_run, refuse_existing

POOLING_BY_PARTS = {1: "cls", 2: "cls+max", 3: "cls+max+mean"}


def import_checkpoint(
    checkpoint: PathLike,
    out: PathLike,
    *,
    preset: str,
    classes: PathLike | None = None,
    config: PathLike | None = None,
) -> Path:
    """Turn a Point-MAE or ExpPoint-MAE checkpoint into a run, and return the run's folder.

    The preset supplies what a checkpoint lacks: preprocessing, patch and head counts, and class names. A
    YAML file `config` overrides its options, and a text file `classes`, one name per line, its names.
    """
    run, file = Path(out), Path(checkpoint)
    refuse_existing(run)
    weights = read_checkpoint(file)
    depth = count_blocks(weights, "encoder")
    if not depth:
        raise ValueError(f"{file} holds no encoder of Point-MAE or ExpPoint-MAE")
    finetuned = "head.8.weight" in weights and "head.0.weight" in weights
    suitable = presets_for("finetune" if finetuned else "pretrain")
    if preset not in suitable:
        kind = "fine-tuned" if finetuned else "pretrained"
        raise ValueError(f"{file} is {kind}, so its preset is one of {', '.join(suitable)}; got {preset!r}")

    found: dict[str, Any] = {"model.depth": depth, "model.skip_origin": True}
    names = None
    if finetuned:
        names = _class_names(preset, classes, len(weights["head.8.weight"]))
        recipe = resolve(FinetuneConfig, preset, config, found)[0]
        parts = weights["head.0.weight"].shape[-1] // recipe.model.width
        if "encoder.backbone.cls_token" in weights and parts in POOLING_BY_PARTS:
            found["head.pooling"] = POOLING_BY_PARTS[parts]
        options = asdict(resolve(FinetuneConfig, preset, config, found)[0])
    elif classes is not None:
        raise ValueError(f"{file} is pretrained and has no classes to name")
    else:
        found["decoder.depth"] = max(1, count_blocks(weights, "decoder"))
        options = asdict(resolve(PretrainConfig, preset, config, found)[0])

    task_name = "classifier" if finetuned else "mae"
    description = Description("import", task_name, options, names, [str(file.absolute())], preset=preset)
    seed_torch(options["seed"])
    task = build(description)
    load_weights(task, weights)
    create_run(run, description, Samples(), task, Progress(finished=True))
    return run


def _class_names(preset: str, file: PathLike | None, count: int) -> list[str]:
    names = read_class_names(Path(file)) if file else BENCHMARKS.get(PRESETS[preset].get("classes", ""), [])
    if len(names) != count:
        raise ValueError(
            f"the checkpoint has {count} classes, but {file or f'the preset {preset}'} names {len(names)}; "
            "list them in the file --classes, one per line"
        )
    return names
