"""CPU time of the readers on small and large files, and of the cache on few and many, in one process.

python bench/readers.py [--points 100000 1000000] [--clouds 10000 100000] [--videos 570 5700]
python bench/readers.py --points --clouds --videos --tile scan.laz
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
from PIL import Image
from pointops.data import DataConfig, Videos, open_clouds
from pointops.data.clouds import Crops
from pointops.data.formats.reading import Sample, read_samples
from pointops.data.formats.writing import write_labelled

FRAMES = 84  # as in an average video of NTU RGB+D


def seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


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
        "with_quoted_text.csv": "x,y,z,name\n" + text.replace(" ", ",").replace("\n", ',"a"\n'),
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
            best = min(seconds(partial(list, read_samples(file, DataConfig()))) for _ in range(3))
            rows.setdefault(file.name, []).append(best)
        crops = Crops(2048, 1).inputs(open_clouds([folder / "cloud.npy"], "all"))
        rows.setdefault("one crop, cached", []).append(seconds(partial(crops.batch, np.arange(1), 0)))
    print(f"| Seconds | {' | '.join(f'{count:,} points' for count in counts)} |\n|---|{'---|' * len(counts)}")
    for name, times in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in times)} |")


def time_labelled_copy(root: Path, tile: Path, points: int) -> None:
    """Of a LAZ file that repeats `tile` until it has so many points."""
    data, path = laspy.read(tile), root / "large.laz"
    with laspy.open(path, "w", header=data.header) as writer:
        for _ in range(0, points, 10 * len(data.points)):
            writer.write_points(data.points[np.tile(np.arange(len(data.points)), 10)])
    config, start = DataConfig(channels=["intensity", "return_number", "number_of_returns"]), time.time()

    def ground(sample: Sample) -> np.ndarray:
        return np.full(len(sample.points), 2)

    cpu = seconds(partial(write_labelled, path, root / "copy.laz", config, "classification", ground))
    print(f"A labelled copy of {writer.header.point_count:,} points: {time.time() - start:.1f} s, ", end="")
    print(f"{cpu:.1f} CPU s, peak {peak_megabytes():.0f} MB")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def write_clouds(folder: Path, count: int, points: int) -> None:
    rng = np.random.default_rng(0)
    for label in range(40):
        (folder / str(label)).mkdir(parents=True)
        for i in range(label, count, 40):
            np.save(folder / str(label) / f"{i}.npy", rng.random((points, 3), np.float32))


def write_videos(folder: Path, count: int) -> None:
    """NTU's layout, with links to one video of 2 x 2 pixels."""
    (video := folder / ".video").mkdir(parents=True)
    for frame in range(1, FRAMES + 1):
        Image.fromarray(np.full((2, 2), frame, np.uint16)).save(video / f"MDepth-{frame:08}.png")
    for i in range(count):
        (folder / f"S{i // 2400:03}C001P{i % 40 + 1:03}R001A{i // 40 % 60 + 1:03}").symlink_to(video)


def time_cache(title: str, folder: Path, video: bool) -> None:
    opening = partial(open_clouds, [folder], "all", video=video)
    first, again = seconds(opening), seconds(opening)
    opened = opening()
    samples = opened.clips(23, 2) if isinstance(opened, Videos) else opened
    batch = seconds(partial(samples.batch, np.random.default_rng(0).integers(len(samples), size=1000)))
    print(f"| {title} | {first:.1f} | {again:.1f} | {batch:.2f} | {peak_megabytes():.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="*", default=[100_000, 1_000_000], help="in one file")
    parser.add_argument("--clouds", type=int, nargs="*", default=[10_000, 100_000], help="in one dataset")
    parser.add_argument("--cloud_points", type=int, default=1024, help="in each of those clouds")
    parser.add_argument("--videos", type=int, nargs="*", default=[570, 5700], help="in one dataset")
    parser.add_argument("--tile", type=Path, help="a LAS or LAZ file to repeat and label")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        os.environ["POINTOPS_CACHE"] = os.path.join(root, "cache")
        os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # no workers
        # Peak memory only grows, so what needs least comes first.
        print("| Dataset | First opening, s | From the cache, s | 1,000 random samples, s | Peak, MB |")
        print("|---|---|---|---|---|")
        for count in args.videos:
            write_videos(folder := Path(root, f"videos{count}"), count)
            time_cache(f"{count:,} videos", folder, video=True)
        for count in args.clouds:
            write_clouds(folder := Path(root, f"clouds{count}"), count, args.cloud_points)
            time_cache(f"{count:,} NPY files", folder, video=False)
        print()
        time_readers(Path(root), args.points)
        if args.tile:
            time_labelled_copy(Path(root), args.tile, 10_000_000)


if __name__ == "__main__":
    main()
