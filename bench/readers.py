"""Time the readers on small and large files, and the cache on few and many.

python bench/readers.py [--points 100000 1000000] [--clouds 10000 100000]
"""

import argparse
import os
import resource
import struct
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import laspy
import lzf
import numpy as np
from pointops.data import DataConfig, open_clouds, read_clouds


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def write_formats(folder: Path, count: int) -> None:
    """`count` points in each format; the meshes have as many triangles."""
    points = np.random.default_rng(0).normal(0, 20, (count, 3)).astype("<f4")
    faces = np.zeros(count, [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, (np.arange(count)[:, None] + np.arange(3)) % count
    triangles = np.zeros(count, [("corners", "<f4", (4, 3)), ("attribute", "<u2")])
    triangles["corners"][:, 1:] = points[faces["corners"]]
    text = "".join(f"{x:.4f} {y:.4f} {z:.4f}\n" for x, y, z in points.tolist())
    corners = faces["corners"].tolist()
    ply = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
    ply += "".join(f"property float {axis}\n" for axis in "xyz")
    ply += f"element face {count}\nproperty list uchar int vertex_indices\nend_header\n"
    packed = lzf.compress(points.T.tobytes(), 2 * points.nbytes)
    pcd = f"FIELDS x y z\nPOINTS {count}\nDATA binary_compressed\n"
    obj_faces = "".join(f"f {a + 1} {b + 1} {c + 1}\n" for a, b, c in corners)
    files: dict[str, str | bytes] = {
        "plain.xyz": text,
        "decimal_commas.csv": text.replace(" ", ";").replace(".", ","),
        "with_text_column.csv": "x,y,z,name\n" + text.replace(" ", ",").replace("\n", ",a\n"),
        "mesh.off": f"OFF\n{count} {count} 0\n{text}" + "".join(f"3 {a} {b} {c}\n" for a, b, c in corners),
        "mesh.obj": "v " + text.replace("\n", "\nv ")[:-2] + obj_faces,
        "mesh.ply": ply.encode() + points.tobytes() + faces.tobytes(),
        "mesh.stl": struct.pack("<80xI", count) + triangles.tobytes(),
        "compressed.pcd": pcd.encode() + struct.pack("<II", len(packed), points.nbytes) + packed,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    las = laspy.create()
    las.x, las.y, las.z = points.T
    las.write(folder / "cloud.laz")
    np.save(folder / "cloud.npy", points)


def time_readers(root: Path, counts: list[int]) -> None:
    rows: dict[str, list[float]] = {}
    for count in counts:
        (folder := root / f"points{count}").mkdir()
        write_formats(folder, count)
        for file in sorted(folder.iterdir()):
            rows.setdefault(file.name, []).append(seconds(partial(list, read_clouds(file))))
        crops = open_clouds([folder / "cloud.npy"], "all", DataConfig(crop_points=2048))
        rows.setdefault("one crop, cached", []).append(seconds(partial(crops.batch, np.arange(1), 0)))
    print(f"| Seconds | {' | '.join(f'{count:,} points' for count in counts)} |\n|---|{'---|' * len(counts)}")
    for name, times in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in times)} |")


def time_cache(root: Path, counts: list[int], points: int) -> None:
    print("\n| Files | First opening, s | From the cache, s | 1,000 random clouds, s | Peak memory, MB |")
    print("|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for count in counts:
        folder = root / f"clouds{count}"
        for label in range(40):
            (folder / str(label)).mkdir(parents=True)
            for i in range(label, count, 40):
                np.save(folder / str(label) / f"{i}.npy", rng.random((points, 3), np.float32))
        first, again = (seconds(partial(open_clouds, [folder], "train")) for _ in range(2))
        batch = seconds(partial(open_clouds([folder], "train").batch, rng.integers(count, size=1000)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {count:,} | {first:.1f} | {again:.1f} | {batch:.2f} | {peak:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="*", default=[100_000, 1_000_000], help="in one file")
    parser.add_argument("--clouds", type=int, nargs="*", default=[10_000, 100_000], help="in one dataset")
    parser.add_argument("--cloud_points", type=int, default=1024, help="in each of those clouds")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        os.environ["POINTOPS_CACHE"] = os.path.join(root, "cache")
        time_cache(Path(root), args.clouds, args.cloud_points)  # first, so that the peak memory is its own
        print()
        time_readers(Path(root), args.points)


if __name__ == "__main__":
    main()
