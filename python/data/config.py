"""Every option of reading."""

from dataclasses import dataclass, field
from typing import Literal

from .checks import bounded, check_bounds


@dataclass
class DataConfig:
    """How files are read; stored with the run.

    Args:
        labels: A CSV file with the columns path and label, and optionally group and split.
        channels: What the network sees of each point besides x, y and z, such as [color,intensity].
        point_labels: The field, column or array that labels each point, or the suffix of files that do.
        ignore_labels: Points with these labels take no part in the loss or the scores.
        up: The vertical axis. Benchmarks know theirs; data is turned to match the run that it meets.
        scale: Multiplies all coordinates, to bring them to the unit that a run was trained in.
        skip_bad: Leave out files that cannot be read, with a warning, instead of stopping.
        variant: Which benchmark to take from a download that holds several.
        array: The array to read from NPZ and HDF5 files that hold several.
        bin_columns: Float32 values per point in raw .bin files.
        xyz_columns: Which columns of tables and arrays hold x, y and z, counting from 1.
        column_names: Names for the columns of tables and arrays that have none, such as [x,y,z,r,g,b].
        decimal: The decimal mark of text tables in which it is ambiguous.
        mesh_points: Points sampled from the surface of each mesh; 0 takes its vertices.
        max_points: Each time a larger cloud is used, this many points are drawn from all of it.
        crop_points: Cut a larger cloud to this many points around a random one, instead.
        crops_per_cloud: How many crops are cut from each cloud.
        frame_points: Points kept of each frame of a video.
        frame_sampling: Those points are spread over the frame's rows as the model's own are, or random.
        intrinsics: The depth camera's fx, fy, cx and cy, in pixels.
        depth_scale: Depth images' values are multiplied by this: 0.001 turns millimetres into metres.
        depth_range: Keep only depths between these two, after scaling.
    """

    labels: str | None = None
    skip_bad: bool = False
    variant: Literal["obj_bg", "obj_only", "pb_t50_rs", "modelnet10", "modelnet40"] | None = None
    array: str | None = None
    bin_columns: int | None = bounded(None, 3, 1024)
    xyz_columns: list[int] | None = None
    decimal: Literal["point", "comma"] | None = None
    mesh_points: int = bounded(8192, 0, 2**22)
    max_points: int = bounded(65_536, 1, 2**22)
    crop_points: int | None = bounded(None, 1, 2**22)
    crops_per_cloud: int = bounded(1, 1, 100_000)
    frame_points: int = bounded(4096, 1, 2**22)
    intrinsics: list[float] | None = None
    depth_scale: float = 1.0
    depth_range: list[float] | None = None
    channels: list[str] = field(default_factory=list)
    point_labels: str | None = None
    ignore_labels: list[int] | None = None
    up: Literal["x", "y", "z"] | None = None
    scale: float | None = bounded(None, 1e-30, 1e30)
    column_names: list[str] | None = None
    frame_sampling: Literal["spread", "random"] = "spread"
    # The options that were taken over from a run on other files. What a file says of itself outranks them.
    inherited: tuple[str, ...] = field(default=(), init=False)

    def __post_init__(self) -> None:
        check_bounds(self, "--data_options")
        self.channels = [name.lower() for name in self.channels]
        self._require("channels", len(set(self.channels)) == len(self.channels), "different names")
        leaks = (self.point_labels or "").lower() in self.channels
        self._require("channels", not leaks, "without the field that holds the labels")
        self._require("depth_scale", 0 < self.depth_scale < 1e30, "positive")
        self._require(
            "crops_per_cloud", self.crops_per_cloud == 1 or bool(self.crop_points), "1 without crops"
        )
        if (columns := self.xyz_columns) is not None:
            valid = len(columns) == len(set(columns)) == 3 and min(columns) >= 1
            self._require("xyz_columns", valid, "three different columns, counting from 1")
        if (camera := self.intrinsics) is not None:
            valid = len(camera) == 4 and min(camera[:2]) > 0 and all(abs(x) < 1e30 for x in camera)
            self._require("intrinsics", valid, "[fx, fy, cx, cy] with positive focal lengths")
        if (depths := self.depth_range) is not None:
            self._require("depth_range", len(depths) == 2 and depths[0] < depths[1], "[nearest, farthest]")

    def _require(self, name: str, valid: bool, expected: str) -> None:
        if not valid:
            raise ValueError(f"{option(name)} must be {expected}, got {getattr(self, name)}")

    def parsing(self) -> tuple[object, ...]:
        """The options on which the result of parsing a file depends."""
        later: tuple[str, ...] = (
            "labels",
            "skip_bad",
            "variant",
            "max_points",
            "crop_points",
            "crops_per_cloud",
        )
        later += ("ignore_labels", "up", "scale")
        return tuple(value for name, value in vars(self).items() if name not in later)


def option(name: str) -> str:
    """A field of `DataConfig` as messages call it."""
    return f"--data_options.{name}"


DEFAULTS = DataConfig()
