"""Reading rows by index."""

from .graph import INT64, Value, compute_type, concat, full, where


def with_spare_row(values: Value, fill: float, axis: int = 1) -> Value:
    """ONNX counts negative indices from the end, so -1 reads the row that this appends."""
    return concat([values, full(fill, values.dtype, values.shape().slice(0, axis), 1, values.size(-1))], axis)


def take_rows(values: Value, idx: Value, fill: float = 0) -> Value:
    """``gather`` for ``values (B, N, C)``."""
    return with_spare_row(values, fill).apply("GatherND", idx.cast(INT64).unsqueeze(-1), batch_dims=1)


def take_packed_rows(values: Value, idx: Value, fill: float = 0) -> Value:
    return with_spare_row(values, fill, 0).take(idx)


def offsets_from(centers: Value, neighbors: Value, idx: Value) -> Value:
    return where(idx.unsqueeze(-1) < 0, 0, neighbors - centers.unsqueeze(-2))


def gather(values: Value, idx: Value, fill: float) -> Value:
    return (take_packed_rows if len(values.traced_shape) == 2 else take_rows)(values, idx, fill)


def group(points: Value, centers: Value, features: Value | None, idx: Value) -> Value:
    dtype = compute_type(points, centers, features)
    offsets = offsets_from(centers.cast(dtype), gather(points, idx, 0).cast(dtype), idx)
    if features is None:
        return offsets.cast(points.dtype)
    return concat([offsets.cast(features.dtype), gather(features, idx, 0)], -1)
