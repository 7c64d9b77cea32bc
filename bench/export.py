"""An exported file in ONNX Runtime beside its run in torch: CPU time per sample on one thread, and agreement.

python bench/export.py RUN FILE.onnx DATA [--samples 20] [--split test] [--profile]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from pointops.models import Head, Segmenter
from pointops.training.devices import Devices
from pointops.training.trained import Trained

LEAST_SECONDS = 2  # each side runs for so long, and at least once on each sample


def open_session(file: Path, profile_in: str | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if profile_in:
        options.enable_profiling, options.profile_file_prefix = True, str(Path(profile_in, "profile"))
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def timed(calls: list[Callable[[], Any]]) -> tuple[float, list[Any]]:
    """The median milliseconds of a call after the first, and each call's result."""
    calls[0]()
    seconds: list[float] = []
    while sum(seconds) < LEAST_SECONDS:
        results = []
        for call in calls:
            start = time.process_time()
            results.append(call())
            seconds.append(time.process_time() - start)
    return 1000 * statistics.median(seconds), results


def print_profile(file: Path, feeds: dict[str, np.ndarray]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(file, folder)
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    spent: Counter[str] = Counter()
    for event in events:
        if event["cat"] == "Node" and event["args"]["op_name"] not in ("Loop", "If"):
            spent[event["args"]["op_name"]] += event["dur"]
    print(", ".join(f"{name} {share / spent.total():.0%}" for name, share in spent.most_common(10)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("run", "file", "data"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--split", default="test")
    parser.add_argument("--profile", action="store_true", help="also show where ONNX Runtime's time goes")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)

    trained = Trained(options.run, Devices("cpu"))
    clouds = trained.open(trained.catalogue(options.data, {}), options.split)
    model, session = trained.task.model(), open_session(options.file)
    trained.task.encoder.sizes = None  # the file does not check the unit either
    in_torch: list[Callable[[], Any]] = []
    feeds = []
    for index in np.unique(np.linspace(0, len(clouds) - 1, options.samples).astype(int)):
        batch = clouds.batch(np.array([index]))
        points = batch.joined().double().numpy()
        feeds.append({"points": points.copy()})
        feeds[-1]["points"][..., :3] /= clouds.config.scale or 1
        in_torch.append(partial(model, points))
        if isinstance(model, Segmenter) and model.categories:
            assert clouds.classes and clouds.labels is not None
            category = clouds.classes[clouds.labels[index]]
            feeds[-1]["category"] = np.array([list(model.categories).index(category)])
            in_torch[-1] = partial(model, points, [category])

    torch_ms, expected = timed(in_torch)
    onnx_ms, got = timed([partial(session.run, None, each) for each in feeds])
    ours = np.concatenate([each.flatten(0, -2).numpy() for each in expected])
    theirs = np.concatenate([each[-1].reshape(-1, ours.shape[1]) for each in got])
    size = statistics.median(each["points"][..., 0].size for each in feeds)
    print(f"{len(feeds)} {clouds.noun} of {size:,.0f} points")
    print(f"torch {torch_ms:.2f} ms, ONNX Runtime {onnx_ms:.2f} ms")
    differences = np.abs(ours - theirs).max(1)
    print(
        f"outputs differ by {np.median(differences):.0e} in the median, and {differences.max():.0e} at most"
    )
    if isinstance(model, Head):
        print(f"{(ours.argmax(1) != theirs.argmax(1)).sum()} of {len(ours):,} labels differ")
    if options.profile:
        print_profile(options.file, feeds[0])


if __name__ == "__main__":
    main()
