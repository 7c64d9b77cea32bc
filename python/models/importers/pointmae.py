"""Reading the checkpoints that Point-MAE and ExpPoint-MAE write, and renaming their tensors to ours."""

import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor

from ..backbones.backbone import Pooling
from ..task import Task

_BACKBONE = "encoder.backbone."
_EMBEDDING = {
    "first_conv.0": "lift",
    "first_conv.1": "lift_norm",
    "first_conv.3": "local",
    "second_conv.0": "mix",
    "second_conv.1": "mix_norm",
    "second_conv.3": "out",
}
# The start of a name in either project, and ours; the first match counts.
_RENAMES = [
    (r"(decoder_pos_embed|MAE_decoder\.pos_embedding)\.", "decoder.transformer.position."),
    (r"MAE_decoder\.(blocks\.)?(?=blocks\.\d|norm\.)", "decoder.transformer."),
    (r"increase_dim\.(0\.)?", "decoder.to_points."),
    (r"mask_token$", "decoder.mask_token"),
    (r"cls_head(_finetune)?\.", "head."),
    (r"cls_token$", _BACKBONE + "cls_token"),
    (r"cls_pos$", _BACKBONE + "cls_position"),
    (r"pos_embed(ding)?\.", _BACKBONE + "transformer.position."),
    (r"(blocks\.)?(?=blocks\.\d|norm\.)", _BACKBONE + "transformer."),
    *((rf"(point_)?encoder\.{old}\.", f"{_BACKBONE}embedding.{new}.") for old, new in _EMBEDDING.items()),
]
# Point-MAE's layers have a bias in front of BatchNorm, where it only shifts the mean.
_LAYERS_BEFORE_NORMS = {
    _BACKBONE + "embedding.lift": _BACKBONE + "embedding.lift_norm",
    _BACKBONE + "embedding.mix": _BACKBONE + "embedding.mix_norm",
    "head.0": "head.1",
    "head.4": "head.5",
}
_COUNTS = {
    "model.num_patches": r"\.(num|n)_(groups?|patches)$",
    "model.patch_size": r"\.(group|patch)_size$",
    "model.heads": r"^(?!.*decoder).*\.num_heads$",
}
_BOOKKEEPING = {"optimizer", "epoch", "metrics", "best_metrics", "cfg", "test_accuracy"}


class _Metric:
    """Stands in for the score object that some of Point-MAE's checkpoints hold."""


class Checkpoint(NamedTuple):
    weights: dict[str, Tensor]  # under our names; an entry that is not understood keeps its own
    stated: dict[str, Any]  # our options, by dotted name, as far as the file's own settings give them


def read_checkpoint(file: Path) -> Checkpoint:
    stand_ins: list[Any] = [(_Metric, f"tools.runner_{tool}.Acc_Metric") for tool in ("pretrain", "finetune")]
    try:
        with torch.serialization.safe_globals(stand_ins):
            content = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, UnicodeDecodeError) as error:
        raise ValueError(f"{file} is damaged, or holds more than tensors and plain values") from error
    if not isinstance(content, Mapping):
        raise ValueError(
            f"{file} holds a {type(content).__name__}, not a Point-MAE or ExpPoint-MAE checkpoint"
        )

    weights: dict[str, Tensor] = {}
    for name, tensor in _tensors({key: value for key, value in content.items() if key not in _BOOKKEEPING}):
        ours = _rename(name)
        if ours in weights:
            raise ValueError(f"{file} holds two tensors for {ours}")
        weights[ours] = tensor.squeeze() if tensor.ndim == 3 else tensor  # 1x1 convolutions and tokens
    for layer, norm in _LAYERS_BEFORE_NORMS.items():
        bias, mean = weights.get(f"{layer}.bias"), weights.get(f"{norm}.running_mean")
        if bias is not None and mean is not None and bias.shape == mean.shape:
            weights[f"{norm}.running_mean"] = mean - weights.pop(f"{layer}.bias")
    return Checkpoint(weights, _stated_options(content.get("cfg"), _BACKBONE + "cls_token" in weights))


def poolings(weights: Mapping[str, Tensor]) -> list[str]:
    """The ways of pooling that a fine-tuned checkpoint's tensors allow. Only Point-MAE's CLS has a position."""
    width = len(weights[_BACKBONE + "transformer.norm.weight"])
    if _BACKBONE + "cls_position" in weights:
        return ["cls+max"]
    parts, has_cls = weights["head.0.weight"].shape[-1] // width, _BACKBONE + "cls_token" in weights
    return [
        name for name in get_args(Pooling) if len(name.split("+")) == parts and ("cls" in name) == has_cls
    ]


def _stated_options(settings: Any, has_cls: bool) -> dict[str, Any]:
    """ExpPoint-MAE saves its settings. They are found by their names, wherever they are nested."""
    leaves = list(_leaves(settings)) if isinstance(settings, Mapping) else []

    def find(pattern: str, kind: type) -> Any:
        values = {value for path, value in leaves if re.search(pattern, path) and type(value) is kind}
        if len(values) > 1:
            raise ValueError(f"the checkpoint's cfg gives several values, {sorted(values)}, for {pattern}")
        return values.pop() if values else None

    stated = {name: find(pattern, int) for name, pattern in _COUNTS.items()}
    flags = {part: find(rf"[._]{part}(_?pool(ing)?)?$", bool) for part in ("max", "mean")}
    if flags != {"max": None, "mean": None}:
        stated["head.pooling"] = "+".join(part for part, used in ({"cls": has_cls} | flags).items() if used)
    return {name: value for name, value in stated.items() if value}


def _leaves(settings: Mapping[Any, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{path}.{key}")
        else:
            yield f"{path}.{key}".lower(), value


def load_weights(task: Task, weights: dict[str, Tensor]) -> None:
    """Use every tensor and fill every one of the task's, or raise."""
    own = task.state_dict()
    # ExpPoint-MAE's CLS token has no position, and pretraining has no CLS token.
    absent = {_BACKBONE + "cls_position": torch.zeros_like(own[_BACKBONE + "cls_position"])}
    if not task.encoder.uses_cls:
        absent[_BACKBONE + "cls_token"] = own[_BACKBONE + "cls_token"]
    weights = absent | weights
    problems = [
        *(f"{name} is not part of the model" for name in weights if name not in own),
        *(f"{name} is missing" for name in own if name not in weights),
        *(
            f"{name} has shape {tuple(weights[name].shape)}, not {tuple(tensor.shape)}"
            for name, tensor in own.items()
            if name in weights and weights[name].shape != tensor.shape
        ),
        *(f"{name} is not finite" for name, tensor in weights.items() if not tensor.isfinite().all()),
    ]
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise ValueError(f"the checkpoint does not fit the preset: {'; '.join(problems[:3])}{more}")
    task.load_state_dict(weights)


def count_blocks(weights: Mapping[str, Tensor], part: str) -> int:
    """The depth of the "encoder" or "decoder"."""
    return sum(name.startswith(part) and name.endswith("attn.qkv.weight") for name in weights)


def _tensors(content: Mapping[Any, Any], prefix: str = "") -> list[tuple[str, Tensor]]:
    found = []
    for key, value in content.items():
        if isinstance(value, Mapping):
            found += _tensors(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            found.append((f"{prefix}{key}", value))
        elif value is not None:
            raise ValueError(
                f"the checkpoint's entry {prefix}{key} is not a tensor, and not known to be unused"
            )
    return found


def _rename(name: str) -> str:
    name = re.sub(r"^((base_model|model|module)\.)*(MAE_encoder\.)?", "", name)
    for pattern, replacement in _RENAMES:
        if match := re.match(pattern, name):
            return replacement + name[match.end() :].replace(".mlp.", ".")
    return name
