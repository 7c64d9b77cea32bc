"""The part of a model that torch's exporter translates: all but the loops over a sample's inputs."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnxscript import ir, opset18, optimizer
from torch import Tensor, nn
from torch.export import Dim

from ...data.clouds import Whole
from ..encoder import Encoder
from ..tasks.segmentation import Segmenter

OPSET = opset18.version


def encoder_of(model: Any) -> Encoder:
    return model if isinstance(model, Encoder) else model.encoder


def columns_of(model: nn.Module) -> int:
    return 3 + sum(encoder_of(model).preprocess.widths.values())


def trace_clouds(model: nn.Module) -> ir.Model:
    """Clouds (B, N, 3 + C) -> (B, outputs)."""
    return _trace(model, [_example(model, 3, 100)], [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])


def trace_input(model: nn.Module) -> ir.Model:
    """One column (1, N, 3 + C) or clip (1, T, N, 3 + C) -> (1, outputs)."""
    model = copy.deepcopy(model)
    encoder = encoder_of(model)
    frames = [encoder.cutting.frames] if encoder.backbone.takes == "videos" else []
    encoder.cutting = Whole()
    return _trace(model, [_example(model, 1, *frames, 100)], [{1 + len(frames): Dim.DYNAMIC}])


class _AtQueries(nn.Module):
    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, points: Tensor, queries: Tensor, category: Tensor | None = None) -> Tensor:
        return self.segmenter.logits_at(points, queries, category)


def trace_queries(model: Segmenter) -> ir.Model:
    """One input (1, N, 3 + C), points (1, Q, 3 + C) and any category (1,) -> logits (1, Q, classes)."""
    examples = [_example(model, 1, 100), _example(model, 1, 50)]
    sizes: list[dict[int, Any]] = [{1: Dim.DYNAMIC}, {1: Dim.DYNAMIC}]
    if model.categories:
        examples.append(torch.zeros(1, dtype=torch.int64))
        sizes.append({})
    return _trace(_AtQueries(model).eval(), examples, sizes)


def _example(model: nn.Module, *sizes: int) -> Tensor:
    return torch.zeros(*sizes, columns_of(model), dtype=torch.float64)


def _trace(module: nn.Module, examples: list[Tensor], sizes: list[dict[int, Any]]) -> ir.Model:
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                module,
                tuple(examples),
                dynamic_shapes=tuple(sizes),
                dynamo=True,
                opset_version=OPSET,
                custom_translation_table={torch.ops.aten.scalar_tensor.default: _exact_scalar},
                optimize=False,  # slow, and a runtime does the same when it loads the file
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ValueError(f"torch cannot translate this model to ONNX: {cause}") from error
    assert program is not None
    _tidy(program.model)
    return program.model


def _exact_scalar(number: Any, dtype: int = ir.DataType.FLOAT, **placement: Any) -> Any:
    """The exporter's own takes every number through float32, which would round a column's radius."""
    operators: Any = opset18  # annotated for scripts, not for tracing
    if isinstance(number, ir.Value):
        return operators.Cast(number, to=dtype)
    return operators.Constant(value=ir.tensor(number, ir.DataType(dtype)))


def _tidy(model: ir.Model) -> None:
    model.graph.metadata_props.clear()
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        node.metadata_props.clear()  # tracebacks, which hold the user's paths
    # ONNX Runtime would warn of each CastLike that this leaves.
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on torchvision's absence and on its own deprecations."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        log.setLevel(level)
