"""From a parsed file to what a dataset keeps of it: points, channels, labels and a sketch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..config import DataConfig, option
from ..identity import NO_SKETCH, cloud_sketch, mesh_sketch
from . import meshes
from .fields import as_float32, common_name, field_columns, field_values, find, stored_values, unit_color
from .geometry import Geometry, as_float, finite_rows
from .point_labels import as_labels


class Sample(NamedTuple):
    """A cloud or a video, as the cache takes it."""

    points: np.ndarray  # (N, 3), frame after frame: finite coordinates, or uint16 (column, row, depth)
    stored: int  # finite points in the file
    faces: int = 0
    counts: tuple[int, ...] = ()  # points per frame of a video
    camera: tuple[float, ...] = ()  # fx, fy, cx, cy and depth scale, which turn pixels into points
    item: int = -1  # the position in a file of several
    label: int = -1
    sketch: np.ndarray = NO_SKETCH  # see identity.py
    fields: tuple[str, ...] = ()  # the names of all that the file holds per point, besides x, y and z
    channels: Mapping[str, np.ndarray] = {}  # those that `config.channels` names: finite float32 (N, width)
    point_labels: np.ndarray | None = None  # int32 (N,): the file's own codes, or -1 for no label
    from_depth: bool = False  # in a camera's axes, also where fractional depths leave no `camera`


def make_sample(
    geometry: Geometry, config: DataConfig, count: int, labels: np.ndarray | None = None
) -> Sample:
    """`count` points on a mesh; or the finite points of a cloud, or of a mesh if `count` is 0. May be empty.

    `labels` has one for each of the geometry's points.
    """
    surface, rows = meshes.surface_of(geometry), finite_rows(geometry.points)
    points, fields = as_float(geometry.points)[rows], tuple(field_columns(geometry.names))
    stored, sketch = len(points), _sketch(points, surface)
    if surface is None:
        cloud = only_rows(geometry, rows)
        channels = {name: _channel(cloud, name, fields) for name in config.channels if stored}
    else:
        of_faces = ("normal",) if geometry.face_colors is None else ("color", "normal")
        fields += tuple(name for name in of_faces if name not in fields)
        if count:
            spots = meshes.draw_spots(surface, count)
            points, rows = spots.points, rows if labels is None else spots.nearest(surface.vertices)
            channels = {name: _spot_channel(geometry, spots, name, fields) for name in config.channels}
        else:
            channels = {name: _vertex_channel(geometry, name, fields)[rows] for name in config.channels}
    return Sample(
        points,
        stored,
        len(geometry.sizes),
        sketch=sketch,
        fields=fields,
        channels={name: _finite(values) for name, values in channels.items()},
        point_labels=None if labels is None else labels[rows],
    )


def only_rows(geometry: Geometry, rows: np.ndarray | slice | int) -> Geometry:
    """With the fields of some points only, so that absent points have no say in a field's scale."""
    return geometry._replace(values={column: values[rows] for column, values in geometry.values.items()})


def field_labels(geometry: Geometry, name: str, channels: Sequence[str]) -> np.ndarray:
    if name.startswith("."):
        raise ValueError(f"it has no file of labels that ends in {name}")
    _require(geometry, name, tuple(field_columns(geometry.names)), "field of point labels")
    for channel in channels:
        if set(find(channel, geometry.names)) & set(find(name, geometry.names)):
            raise ValueError(f"the channel '{channel}' holds the labels '{name}', so it cannot be an input")
    if (values := stored_values(geometry, name)).ndim > 1:
        raise ValueError(f"'{name}' has {values.shape[1]} values per point, but a point has one label")
    return as_labels(values, f"'{name}'")


def vertex_colors(mesh: Geometry) -> np.ndarray:
    """Of a mesh that has colours only on its faces."""
    assert mesh.face_colors is not None
    return as_float32(meshes.vertex_means(mesh, unit_color(mesh.face_colors)))


def _sketch(points: np.ndarray, surface: meshes.Surface | None) -> np.ndarray:
    with np.errstate(all="ignore"):  # coordinates so large that they overflow are refused later
        if surface is not None:
            return mesh_sketch(surface.vertices, surface.triangles, surface.areas)
        return cloud_sketch(points) if len(points) else NO_SKETCH


def _require(geometry: Geometry, name: str, fields: tuple[str, ...], what: str) -> None:
    if not find(name, geometry.names):
        unnamed = any(field.startswith("column") for field in fields)
        advice = f"; {option('column_names')} names columns" if unnamed else ""
        raise ValueError(f"it has no {what} '{name}', only {', '.join(['x, y, z', *fields[:40]])}{advice}")


def _channel(geometry: Geometry, name: str, fields: tuple[str, ...]) -> np.ndarray:
    _require(geometry, name, fields, "channel")
    values = field_values(geometry, name)
    if values.dtype.kind not in "fiub":
        raise ValueError(f"'{name}' holds text or the like ({values.dtype}), but channels are numbers")
    return values.reshape(len(values), -1)


def _vertex_channel(mesh: Geometry, name: str, fields: tuple[str, ...]) -> np.ndarray:
    if not find(name, mesh.names) and common_name(name) in fields:
        return meshes.vertex_normals(mesh) if common_name(name) == "normal" else vertex_colors(mesh)
    return _channel(mesh, name, fields)


def _spot_channel(mesh: Geometry, spots: meshes.Spots, name: str, fields: tuple[str, ...]) -> np.ndarray:
    if common_name(name) == "normal":
        return meshes.face_normals(mesh)[spots.faces]
    if common_name(name) == "color" and mesh.face_colors is not None and not find(name, mesh.names):
        return unit_color(mesh.face_colors)[spots.faces]
    values = _channel(mesh, name, fields)
    if values.dtype.kind == "f":
        return spots.interpolate(_finite(values).astype(np.float64))
    return values[spots.nearest(mesh.points)]


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(as_float32(values), copy=False, posinf=0, neginf=0)
