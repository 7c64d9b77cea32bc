"""Time each command in a fresh process, on generated inputs of a small and a ten times larger size.

python -m bench.commands [NAME ...] [--sizes 1 10]

A NAME picks the rows that contain it; the runs that they need are made too. Start-up is the time in imports,
wherever they happen, as `python -X importtime` counts it. Memory is the peak resident size.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PER_CLASS = {"shapes": 20, "motions": 4}  # training samples at size 1; the test split has half as many
TRAIN = "--preset tiny --epochs 2"
# In order: a row may use what an earlier one wrote with --out. `inspect` fills the cache for the others.
ROWS = {
    "inspect": "inspect shapes",
    "pretrain": f"pretrain shapes {TRAIN} --out mae",
    "pretrain, one step": f"pretrain shapes {TRAIN} --time_limit 0 --out stopped",
    "resume": "resume stopped --time_limit 60",
    "finetune": f"finetune shapes --encoder mae {TRAIN} --out classifier",
    "finetune --linear": "finetune shapes --encoder mae --linear --out linear",
    "finetune --knn": "finetune shapes --encoder mae --knn 5 --out knn",
    "evaluate": "evaluate classifier shapes",
    "predict": "predict classifier scans/*",
    "embed": "embed mae shapes --out shapes.npz",
    "explain": "explain classifier shapes --out shapes.html",
    "import": "import checkpoint.pt --preset shapenet --out imported",
    "embed, imported": "embed imported scans --out scans.npz",
    "scene finetune": f"finetune scenes --point_labels label --channels [intensity] {TRAIN} --out segmenter",
    "scene evaluate": "evaluate segmenter scenes",
    "scene predict": "predict segmenter scenes/test --out labelled",
    "scene explain": "explain segmenter scenes --out scenes.html",
    "video inspect": "inspect motions --video",
    "video pretrain": f"pretrain motions --method pointcmp {TRAIN} --out pointcmp",
    "video finetune": f"finetune motions --encoder pointcmp {TRAIN} --out actions",
    "video finetune --linear": "finetune motions --encoder pointcmp --linear --out probe",
    "video evaluate": "evaluate actions motions",
    "video predict": "predict actions motions/test/rise/*",
    "video embed": "embed pointcmp motions --out motions.npz",
    "video explain": "explain actions motions --out motions.html",
    "demo": "demo",  # it has one size
}


def write_inputs(folder: Path, size: int) -> None:
    """Runs in a process of its own: a child's peak memory starts at its parent's, which must stay small."""
    import numpy as np
    import torch
    from pointops.data.synthetic.motions import write_motions
    from pointops.data.synthetic.scenes import write_scenes
    from pointops.data.synthetic.shapes import write_shapes

    from bench.plain_mae import PlainMAE

    for name, write in (("shapes", write_shapes), ("motions", write_motions)):
        write(folder / name, train=PER_CLASS[name] * size, test=PER_CLASS[name] * size // 2)
    write_scenes(folder / "scenes", train=4, test=2, points=20_000 * size)
    (folder / "scans").mkdir()
    for number, scan in enumerate(np.random.default_rng(0).normal(size=(size, 20_000, 3))):
        np.savetxt(folder / "scans" / f"{number}.xyz", scan, "%.5f")
    model = PlainMAE(depths=(size, max(1, size // 3)))
    torch.save({"base_model": model.state_dict()}, folder / "checkpoint.pt")


def with_sources(chosen: set[str]) -> list[str]:
    """The chosen rows and those that write what they read."""
    rows, words = [], set()
    for name, line in reversed(ROWS.items()):
        if name in chosen or line.partition("--out ")[2] in words:
            rows.append(name)
            words |= set(line.split())
    return rows[::-1]


def measure(arguments: list[str], folder: Path) -> str:
    """One Python process, as cells of the table."""
    environment = os.environ | {"POINTOPS_CACHE": str(folder / "cache")}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-X", "importtime", *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stderr
        log = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(arguments)} failed:\n" + re.sub(r"import time:.*\n", "", log))
    imports = sum(map(int, re.findall(r"import time: *(\d+)", log))) / 1e6
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{wall:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {imports:.1f} | {megabytes:.0f}"


def command(line: str, folder: Path) -> list[str]:
    """Python's arguments for what the `pointops` script does with this line."""
    words = [
        str(match)
        for word in line.split()
        for match in (sorted(folder.glob(word)) if "*" in word else [word])
    ]
    return ["-c", "import sys, _pointops_launcher; sys.exit(_pointops_launcher.main())", *words]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    chosen = {row for row in ROWS if any(name in row for name in args.names or [""])}
    if not chosen:
        parser.error(f"choose from {'; '.join(ROWS)}")

    with tempfile.TemporaryDirectory() as root:
        folders = {size: Path(root, str(size)) for size in args.sizes}
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.starmap(write_inputs, [(folder, size) for size, folder in folders.items()])
        first = folders[args.sizes[0]]
        titles = [f"size {size}: wall, s | CPU, s | start-up, s | MB" for size in folders]
        print(f"| command | {' | '.join(titles)} |\n|---|{'---:|' * 4 * len(folders)}")
        print(f"| `import torch` | {measure(['-c', 'import torch'], first)} |", flush=True)
        for name in with_sources(chosen):
            places = [first] if name == "demo" else folders.values()
            cells = [measure(command(ROWS[name], folder), folder) for folder in places]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
