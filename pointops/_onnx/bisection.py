"""``torch.searchsorted``, which the models' preprocessing uses and torch's exporter cannot translate."""

from onnxscript import ir

from .graph import INT64, Value, constant, full, loop, where

_POWERS_OF_TWO = [2**power for power in range(63)]


def count_below(ordered: Value, wanted: Value, inclusive: bool = False) -> Value:
    """How many of ``ordered (..., N)`` are less than each of ``wanted (..., M)``, or no greater."""
    size, powers = ordered.size(-1), constant(_POWERS_OF_TWO)
    bits = (powers <= size).count(0)

    def try_bit(step: Value, count: Value) -> list[Value]:
        more = (count + powers.take(bits - 1 - step)).at_most(size)
        last = ordered.apply("GatherElements", more - 1, axis=-1)
        return [where(last > wanted if inclusive else last >= wanted, count, more)]

    return loop(bits, try_bit, full(0, INT64, wanted.shape()))[0]


def searchsorted(
    ordered: Value,
    wanted: Value,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    if ordered.dtype != wanted.dtype:
        raise TypeError("for ONNX, give torch.searchsorted two tensors of one dtype")
    if sorter is not None:
        ordered = ordered.apply("GatherElements", sorter, axis=-1)
    flat = wanted.apply("Reshape", [-1]) if len(ordered.traced_shape) == 1 else wanted
    counts = count_below(ordered, flat, right or side == "right").reshape(wanted.shape())
    return counts.cast(ir.DataType.INT32 if out_int32 else INT64)
