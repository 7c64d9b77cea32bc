"""What a dataset holds, and what is wrong with it."""

from collections import Counter
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np

from .cache.store import Part, Store, store_files
from .config import DEFAULTS, DataConfig
from .identity import copy_keys
from .layouts.recognition import PathLike, recognise
from .layouts.sample_labels import label_samples
from .opening import implied_options
from .splits import units_of

UNLABELLED = "(unlabelled)"
MAX_LISTED = 10


def inspect(data: PathLike, config: DataConfig = DEFAULTS, video: bool = False) -> dict[str, Any]:
    """Read every file and describe the dataset in JSON types. Bad files are listed, not raised.

    Each of `files` has its `points` (finite, as stored), `faces` and, for videos, `frames`, summed over
    its `samples`; or a `problem`.
    """
    layout = recognise(data, config, video)
    config = implied_options(config, layout)
    store = store_files([Part(data, sources, config) for sources in layout.by_split().values()], video)
    records = store.records
    labels, classes = label_samples(layout, store.sources, records)
    splits = [store.sources[i].split or "all" for i in records["source"].tolist()]
    counts: dict[str, Counter[str]] = {name: Counter() for name in classes or ()}
    for label, split in zip([] if labels is None else labels.tolist(), splits, strict=False):
        counts.setdefault(classes[label] if classes and label >= 0 else UNLABELLED, Counter())[split] += 1
    originals = units_of(len(records), copy_keys(records["identity"])).tolist()
    homes = Counter(original for original, _ in set(zip(originals, splits, strict=True)))
    _, code, points = store.index.tally.T
    codes, which = np.unique(code, return_inverse=True)
    return {
        "path": str(data),
        "layout": layout.name,
        "note": layout.note or None,
        "video": video,
        "samples": len(records),
        "splits": dict(Counter(splits)),
        "classes": {name: dict(count) for name, count in counts.items()},
        "up": config.up or layout.up,
        "channels": dict(store.index.fields),
        "point_labels": dict(
            zip(map(str, codes.tolist()), map(int, np.bincount(which, points)), strict=True)
        ),
        "groups": len({source.group for source in store.sources if source.group}),
        "points": _spread(records["stored"] / np.maximum(records["frames"], 1)),
        "frames": _spread(records["frames"]) if video else None,
        "duplicates": len(records) - len(homes),
        "duplicates_across_splits": sum(count > 1 for count in homes.values()),
        "problems": sum(map(bool, store.index.problems)),
        "ignored": layout.ignored,
        "files": _files(store, video),
    }


def format_inspection(result: dict[str, Any]) -> str:
    noun = "videos" if result["video"] else "clouds"
    splits = [f"{count:,} {split}" for split, count in result["splits"].items() if split != "all"]
    lines = [f"{result['path']}: {result['layout']}", *filter(None, [result["note"]])]
    lines.append(f"{noun}: {result['samples']:,} ({', '.join(splits) or 'no splits'})")
    for key, title in (
        ("frames", "frames per video"),
        ("points", f"points per {'frame' if result['video'] else 'cloud'}"),
    ):
        if spread := result[key]:
            lines.append(f"{title}: {spread['min']:,} to {spread['max']:,}, median {spread['median']:,}")
    if meshes := sum(bool(file["faces"]) for file in result["files"]):
        lines.append(f"meshes, whose points above are their vertices: {meshes:,}")
    if result["up"]:
        lines.append(f"up axis: {result['up']}")
    offered = [
        name if count == result["samples"] else f"{name} (in {count:,})"
        for name, count in result["channels"].items()
    ]
    lines += wrap(f"channels: {', '.join(offered) or 'none besides x, y and z'}", 80, subsequent_indent="  ")
    if result["groups"]:
        lines.append(f"groups: {result['groups']:,}")
    if result["duplicates"]:
        lines.append(
            f"copies of other {noun}: {result['duplicates']:,}; "
            f"in more than one split: {result['duplicates_across_splits']:,}"
        )
    if result["classes"]:
        lines += ["", *_class_table(result["classes"], list(result["splits"]))]
    if result["point_labels"]:
        lines += ["", "label       points"]
        for code, count in result["point_labels"].items():
            lines.append(f"{'none' if code == '-1' else code:6}{count:12,}")
    if not result["classes"] and not result["point_labels"]:
        lines.append("no labels")
    fields = [name for name in result["channels"] if "class" in name or "label" in name]
    if fields and not result["point_labels"]:
        lines.append(f"to count the points' own labels, add --point_labels {fields[0]}")
    if ignored := result["ignored"]:
        kinds = Counter(Path(path).suffix.lower() or "without a suffix" for path in ignored)
        suffixes = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(MAX_LISTED))
        lines += [
            "",
            f"ignored: {len(ignored):,} ({suffixes})",
            *(f"  {path}" for path in ignored[:MAX_LISTED]),
        ]
        if len(ignored) > MAX_LISTED:
            lines.append("  ...")
    lines += ["", f"problems: {result['problems']:,}"]
    lines += [f"  {file['path']}: {file['problem']}" for file in result["files"] if file["problem"]]
    return "\n".join(lines)


def _files(store: Store, video: bool) -> list[dict[str, Any]]:
    records, count = store.records, len(store.sources)
    samples = np.bincount(records["source"], minlength=count).tolist()
    points, faces, frames = (
        np.bincount(records["source"], records[name], count).astype(np.int64).tolist()
        for name in ("stored", "faces", "frames")
    )
    return [
        {
            "path": source.path,
            "split": source.split,
            "samples": samples[i],
            "points": None if problem else points[i],
            "faces": None if problem else faces[i],
            "frames": frames[i] if video and not problem else None,
            "problem": problem or None,
        }
        for i, (source, problem) in enumerate(zip(store.sources, store.index.problems, strict=True))
    ]


def _spread(values: np.ndarray) -> dict[str, int] | None:
    if not len(values):
        return None
    return {"min": round(values.min()), "median": round(np.median(values)), "max": round(values.max())}


def _class_table(classes: dict[str, dict[str, int]], splits: list[str]) -> list[str]:
    rows = [
        ("class", splits),
        *((name, [f"{count.get(split, 0):,}" for split in splits]) for name, count in classes.items()),
    ]
    width = max(len(name) for name, _ in rows)
    return [name.ljust(width) + "".join(cell.rjust(9) for cell in cells) for name, cells in rows]
