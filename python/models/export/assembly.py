"""A whole model as one graph: the traced network, inside the loops that cut samples and join the answers."""

from typing import Any

from onnxscript import ir
from torch import nn

from pointops._onnx.graph import (
    DOUBLE,
    FLOAT,
    INT64,
    Value,
    constant,
    emit,
    full,
    loop,
    parts_of,
    record,
    recording,
    where,
)

from ...data.batch import NO_LABEL
from ...data.scenes import Columns
from ...data.video.clips import Clips
from ..encoder import Encoder
from ..tasks.segmentation import QUERIES_AT_ONCE, Segmenter
from .cutting import Squares, map_clips, map_columns, present
from .tracing import columns_of, encoder_of, trace_clouds, trace_input, trace_queries


class Traced:
    """A traced network, whose nodes can be placed once, anywhere. Its graph keeps the weights."""

    def __init__(self, model: ir.Model) -> None:
        self.model, graph = model, model.graph
        self.inputs, (self.output,), self.nodes = list(graph.inputs), graph.outputs, list(graph)
        graph.inputs.clear()
        graph.outputs.clear()
        graph.remove(self.nodes)

    @property
    def width(self) -> int:
        return int(Value(self.output).traced_shape[-1])  # type: ignore[arg-type]

    def __call__(self, *arguments: Value) -> Value:
        for own, argument in zip(self.inputs, arguments, strict=True):
            ir.convenience.replace_all_uses_with(own, argument.raw)
        for node in self.nodes:
            record(node)
        return Value(self.output)

    def of_one(self, *arguments: Value) -> Value:
        """For arguments and a result without their axis of samples."""
        return self(*(argument.unsqueeze(0) for argument in arguments)).squeeze(0)


def assemble(model: nn.Module, scale: float | None) -> ir.Model:
    """`scale` multiplies the coordinates first."""
    cutting, columns = encoder_of(model).cutting, columns_of(model)
    axes = ["batch", "frames", "points"] if isinstance(cutting, Clips) else ["batch", "points"]
    inputs = {"points": Value.new(DOUBLE, [*axes, columns])}
    with recording() as nodes:
        samples = inputs["points"]
        if scale:
            samples = samples * [scale if column < 3 else 1 for column in range(columns)]
        if isinstance(model, Segmenter):
            network = Traced(trace_queries(model))
            if model.categories:
                inputs["category"] = Value.new(INT64, ["batch"])
            logits = _point_logits(model, network, samples, inputs.get("category"))
            codes = constant(model.codes.tolist()).take(logits.argmax(2).squeeze(2))
            outputs = {
                "labels": (where(present(samples), codes, NO_LABEL), axes),
                "logits": (logits, [*axes, network.width]),
            }
        else:
            looped = isinstance(cutting, Clips | Columns)
            network = Traced(trace_input(model) if looped else trace_clouds(model))
            results = _mean_over_inputs(model, network, samples) if looped else network(samples)
            outputs = {
                "features" if isinstance(model, Encoder) else "logits": (results, ["batch", network.width])
            }
    return _finish(network.model, nodes, inputs, outputs)


def _finish(
    model: ir.Model, nodes: list[ir.Node], inputs: dict[str, Value], outputs: dict[str, tuple[Value, Any]]
) -> ir.Model:
    graph = model.graph
    for name, value in inputs.items():
        value.raw.name = name
        graph.inputs.append(value.raw)
    graph.extend(nodes)
    for name, (value, shape) in outputs.items():
        value.raw.name, value.raw.shape = name, ir.Shape(shape)
        graph.outputs.append(value.raw)
    return model


def _squares(encoder: Encoder, scene: Value) -> Squares:
    assert isinstance(encoder.cutting, Columns)
    return Squares(scene, encoder.cutting.radius, encoder.preprocess.up)


def _mean_over_inputs(model: nn.Module, network: Traced, samples: Value) -> Value:
    """As `Encoder.features` and `Classifier.logits` join a sample's clips or columns."""
    encoder = encoder_of(model)

    def of_sample(number: Value) -> list[Value]:
        sample = samples.take(number)
        if isinstance(encoder.cutting, Clips):
            results, shares = map_clips(network.of_one, sample, encoder.cutting.config)
        else:
            results, shares = map_columns(network.of_one, _squares(encoder, sample))
        shares = shares.unsqueeze(1)
        if model is encoder:
            return [(results * shares).sum(0)]
        level = results.apply("ReduceLogSumExp", [1])
        mean = (results - level + shares.apply("Log")).apply("ReduceLogSumExp", [0], keepdims=0)
        return [mean + (level * shares).sum(0)]

    return loop(samples.size(0), of_sample)[0]


def _point_logits(model: Segmenter, network: Traced, samples: Value, categories: Value | None) -> Value:
    """(B, N, classes). The network labels a part of one input at a time, which bounds its memory."""

    def of_sample(number: Value) -> list[Value]:
        cloud = samples.take(number)
        category = [] if categories is None else [categories.take(number)]

        def label(points: Value, queries: Value, answers: Value) -> list[Value]:
            def label_part(part: Value, answers: Value) -> list[Value]:
                some = queries.slice(part * QUERIES_AT_ONCE, (part + 1) * QUERIES_AT_ONCE)
                logits = network.of_one(points, some, *category)
                return emit("SequenceInsert", [answers, logits], [answers.raw.type])

            return loop(parts_of(queries.size(0), QUERIES_AT_ONCE), label_part, answers)

        def joined(answers: Value) -> Value:
            return emit("ConcatFromSequence", [answers], [FLOAT], axis=0)[0]

        sequence = ir.SequenceType(ir.TensorType(FLOAT))
        (nothing,) = emit("SequenceConstruct", [full(0, FLOAT, 0, network.width)], [sequence])
        if not model.scene:
            return [joined(*label(cloud, cloud, nothing))]
        squares = _squares(model.encoder, cloud)

        def label_square(square: Value, answers: Value) -> list[Value]:
            return label(squares.column(square), squares.square(square), answers)

        logits = joined(*loop(squares.count, label_square, nothing))
        return [
            full(0, FLOAT, cloud.size(0), network.width).apply(
                "ScatterND", squares.order.unsqueeze(1), logits
            )
        ]

    return loop(samples.size(0), of_sample)[0]
