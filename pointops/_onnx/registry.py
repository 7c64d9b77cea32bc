"""Which translation serves which op."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from onnxscript import evaluator, ir
from onnxscript.function_libs.torch_lib.registration import default_registry
from onnxscript.values import Opset, TracedOnnxFunction

from . import bisection, chamfer, grouping, interpolation, neighbors, normals, sampling, tubes
from .graph import Value, recording


def _group(points: Value, centers: Value, features: Value | None, idx: Value, frames: Value | None) -> Value:
    if frames is None:
        return grouping.group(points, centers, features, idx)
    return tubes.tube_group(points, centers, features, idx, frames)


def _refuse(name: str, advice: str, *arguments: Any) -> NoReturn:
    raise NotImplementedError(
        f"pointops.{name} cannot be exported to ONNX, since the size of its result depends on the data; "
        f"use {advice}, or call it outside the exported model"
    )


_voxelize = partial(_refuse, "voxelize", "fps to thin a cloud")

TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "pointops::ball_query": neighbors.ball_query,
    "pointops::build_forest": neighbors.build_forest,
    "pointops::chamfer_distance": chamfer.chamfer_distance,
    "pointops::estimate_normals": normals.estimate_normals,
    "pointops::fps": sampling.fps,
    "pointops::gather": grouping.gather,
    "pointops::group": _group,
    "pointops::interpolate": interpolation.interpolate,
    "pointops::knn": neighbors.knn,
    "pointops::patchify": sampling.patchify,
    "pointops::radius_query": partial(_refuse, "radius_query", "ball_query"),
    "pointops::tube_aggregate": tubes.tube_aggregate,
    "pointops::tube_query": tubes.tube_query,
    "pointops::voxel_cells": _voxelize,
    "pointops::voxel_means": _voxelize,
    "aten::searchsorted.Tensor": bisection.searchsorted,
}


def _wrapped(argument: Any) -> Any:
    return Value(argument) if isinstance(argument, ir.Value) else argument


def _no_signature():  # type: ignore[no-untyped-def]
    """onnxscript parses the source of what it is given, for a signature that nothing here needs."""


class _Translation(TracedOnnxFunction):
    def __init__(self, translate: Callable[..., Any]) -> None:
        super().__init__(Opset("pointops", 1), _no_signature)
        self.translate = translate

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        options = {name: _wrapped(value) for name, value in options.items()}
        with recording() as nodes:
            results = self.translate(*map(_wrapped, arguments), **options)
            several = not isinstance(results, Value)
            # The exporter renames what it is given, so each result must be a new value.
            outputs = [out.apply("Identity").raw for out in (results if several else [results])]
        # The exporter's list of nodes is private, but onnxscript's operators cannot trace a loop's body.
        recorder: Any = evaluator.default()
        recorder.nodes.extend(nodes)
        return outputs if several else outputs[0]


def register() -> None:
    for name, translate in TRANSLATIONS.items():
        if name not in default_registry:
            default_registry.register(_Translation(translate), name)
