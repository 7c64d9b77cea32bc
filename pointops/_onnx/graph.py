"""Writes ONNX nodes as array expressions. Sizes are read when the graph runs, so any may be dynamic."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from onnxscript import ir

BOOL, INT64, FLOAT, DOUBLE = ir.DataType.BOOL, ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.DOUBLE
END = 2**63 - 1  # of a slice
Size: TypeAlias = "Value | int"

_nodes: ContextVar[list[ir.Node]] = ContextVar("nodes")
_numbers = itertools.count()


@contextmanager
def recording() -> Iterator[list[ir.Node]]:
    """The nodes that are written inside."""
    nodes: list[ir.Node] = []
    token = _nodes.set(nodes)
    try:
        yield nodes
    finally:
        _nodes.reset(token)


def fresh_name() -> str:
    """A name must be unique among a graph and all that it lies in."""
    return f"pointops_{next(_numbers)}"


def record(node: ir.Node) -> None:
    _nodes.get().append(node)


def emit(kind: str, inputs: Sequence[Any], types: Sequence[Any], **attributes: Any) -> list["Value"]:
    """A node with an output for each of ``types``. Inputs that are plain numbers or lists are int64."""
    values = [None if each is None else constant(each).raw for each in inputs]
    outputs = [Value.new(each) for each in types]
    converted = ir.convenience.convert_attributes(attributes)
    record(ir.Node("", kind, values, converted, outputs=[out.raw for out in outputs], name=fresh_name()))
    return outputs


def constant(number: Any, dtype: ir.DataType = INT64) -> "Value":
    """Numbers as a value. What already is one stays as it is."""
    if isinstance(number, Value):
        return number
    with np.errstate(over="ignore"):
        return emit("Constant", [], [dtype], value=ir.tensor(np.array(number, dtype.numpy())))[0]


def _binary(kind: str, dtype: ir.DataType | None = None, swap: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        pair = [self, constant(other, self.dtype)]
        return emit(kind, pair[::-1] if swap else pair, [dtype or self.dtype])[0]

    return method


class Value:
    """A tensor in a graph. Plain numbers beside it take its type. Reductions drop their axis by default."""

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw

    @classmethod
    def new(cls, kind: Any, shape: Sequence[int | str] | None = None) -> "Value":
        """A graph's input or a node's output. ``kind`` is a tensor's element type, or any ONNX type."""
        kind = ir.TensorType(kind) if isinstance(kind, ir.DataType) else kind
        return cls(ir.Value(name=fresh_name(), type=kind, shape=None if shape is None else ir.Shape(shape)))

    @property
    def dtype(self) -> ir.DataType:
        assert self.raw.dtype is not None
        return self.raw.dtype

    @property
    def traced_shape(self) -> ir.Shape:
        """Known only for an op's own arguments."""
        assert self.raw.shape is not None
        return self.raw.shape

    def apply(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        """An operator whose result has this value's type."""
        return emit(kind, [self, *inputs], [self.dtype], **attributes)[0]

    __add__, __radd__ = _binary("Add"), _binary("Add", swap=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swap=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swap=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swap=True)
    __floordiv__, __rfloordiv__ = _binary("Div"), _binary("Div", swap=True)  # it rounds towards zero
    __mod__, __pow__, __matmul__ = _binary("Mod"), _binary("Pow"), _binary("MatMul")
    __lt__, __le__ = _binary("Less", BOOL), _binary("LessOrEqual", BOOL)
    __gt__, __ge__ = _binary("Greater", BOOL), _binary("GreaterOrEqual", BOOL)
    __and__, __or__, equals = _binary("And"), _binary("Or"), _binary("Equal", BOOL)
    at_least, at_most = _binary("Max"), _binary("Min")

    def __invert__(self) -> "Value":
        return self.apply("Not")

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def sqrt(self) -> "Value":
        return self.apply("Sqrt")

    def square(self) -> "Value":
        return self * self

    def cast(self, dtype: ir.DataType) -> "Value":
        return self if dtype == self.dtype else emit("Cast", [self], [dtype], to=int(dtype))[0]

    def shape(self) -> "Value":
        return emit("Shape", [self], [INT64])[0]

    def size(self, axis: int) -> "Value":
        return self.shape().take(axis)

    def reshape(self, *sizes: Size) -> "Value":
        return self.apply("Reshape", vector(*sizes), allowzero=1)

    def expand(self, *sizes: Size) -> "Value":
        """Broadcasts against ``sizes``, so a 1 among them keeps an axis as it is."""
        return self.apply("Expand", vector(*sizes))

    def unsqueeze(self, *axes: int) -> "Value":
        return self.apply("Unsqueeze", axes)

    def squeeze(self, axis: int) -> "Value":
        return self.apply("Squeeze", [axis])

    def permute(self, *axes: int) -> "Value":
        return self.apply("Transpose", perm=axes)

    def take(self, index: Any, axis: int = 0) -> "Value":
        return self.apply("Gather", index, axis=axis)

    def slice(self, start: Size, end: Size, axis: int = 0) -> "Value":
        return self.apply("Slice", vector(start), vector(end), [axis])

    def split(self, count: int, axis: int) -> list["Value"]:
        """The ``count`` entries along an axis, which each keep it."""
        return emit("Split", [self], [self.dtype for _ in range(count)], axis=axis, num_outputs=count)

    def pad(self, count: Size, fill: float, axis: int = 0) -> "Value":
        """With ``count`` more entries at the end of an axis."""
        return self.apply("Pad", vector(0, count), constant(fill, self.dtype), [axis])

    def sum(self, axis: int, keep: bool = False) -> "Value":
        return self.apply("ReduceSum", [axis], keepdims=int(keep))

    def max(self, axis: int, keep: bool = False) -> "Value":
        return self.apply("ReduceMax", [axis], keepdims=int(keep))

    def min(self, axis: int, keep: bool = False) -> "Value":
        return self.apply("ReduceMin", [axis], keepdims=int(keep))

    def count(self, axis: int, keep: bool = False) -> "Value":
        return self.cast(INT64).sum(axis, keep)

    def argmax(self, axis: int) -> "Value":
        """Keeps the axis. ONNX defines ties to go to the lowest index, here and in ``top``."""
        return emit("ArgMax", [self], [INT64], axis=axis)[0]

    def top(self, k: Size, largest: bool = False) -> list["Value"]:
        """The k smallest or largest along the last axis, in order, and their indices."""
        return emit("TopK", [self, vector(k)], [self.dtype, INT64], largest=int(largest))

    def sort(self) -> list["Value"]:
        return self.top(self.size(-1))

    def nonzero(self) -> "Value":
        """Where a vector is true."""
        return emit("NonZero", [self], [INT64])[0].squeeze(0)


def vector(*sizes: Size) -> Value:
    """Numbers, scalars and vectors of sizes, joined."""
    if not any(isinstance(size, Value) for size in sizes):
        return constant(sizes)
    parts = [size.apply("Reshape", [-1]) if isinstance(size, Value) else constant([size]) for size in sizes]
    return concat(parts, 0)


def concat(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].apply("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def arange(end: Size) -> Value:
    return emit("Range", [0, end, 1], [INT64])[0]


def full(fill: float, dtype: ir.DataType, *sizes: Size) -> Value:
    return constant(fill, dtype).expand(*sizes)


def where(condition: Value, chosen: Any, other: Any) -> Value:
    dtype = (chosen if isinstance(chosen, Value) else other).dtype
    return emit("Where", [condition, constant(chosen, dtype), constant(other, dtype)], [dtype])[0]


def compute_type(*values: Value | None) -> ir.DataType:
    return DOUBLE if any(value is not None and value.dtype == DOUBLE for value in values) else FLOAT


def subgraph(body: Callable[..., Sequence[Value]], inputs: Sequence[Value] = ()) -> ir.Graph:
    """``body`` may read any value of the graphs around it."""
    with recording() as nodes:
        outputs = [emit("Identity", [out], [out.raw.type])[0].raw for out in body(*inputs)]
    return ir.Graph([each.raw for each in inputs], outputs, nodes=nodes, name=fresh_name())


def loop(count: Size, body: Callable[..., Sequence[Value]], *state: Value) -> list[Value]:
    """Runs ``body(step, *state)``, which returns the next state and then any results of its step.

    Gives the last state, and each result stacked over the steps. With results, ``count`` must be positive.
    """
    inputs = [Value.new(INT64, []), Value.new(BOOL, []), *(Value.new(each.raw.type) for each in state)]
    graph = subgraph(lambda step, going, *current: [going, *body(step, *current)], inputs)
    types = [out.type for out in graph.outputs[1:]]
    return emit("Loop", [count, constant(True, BOOL), *state], types, body=graph)


def either(
    condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
) -> list[Value]:
    first, second = subgraph(then), subgraph(otherwise)
    return emit("If", [condition], [out.type for out in first.outputs], then_branch=first, else_branch=second)


def parts_of(total: Value, size: Size) -> Value:
    """How many parts of ``size`` cover ``total``; at least one."""
    return ((total + size - 1) // size).at_least(1)
