"""Puts the results of ``python -m bench.ops --out DIR`` on a CPU into the docs' tables and plots."""

import argparse
import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from . import plot, report
from .cases import CASES, Case
from .measure import Row, Timing
from .targets import MEMORY_BOUND, is_headline, judge

INTRODUCTION = """# Every benchmark case

[Benchmarks](benchmarks.md) gives the machine and the method, and explains the names. Brackets hold a rival's
best setting.

"""
SUMMARY = re.compile(r"^\| Cases \| Speed-up \|\n(\|.*\n)+", re.MULTILINE)


def read_rows(records: list[dict[str, Any]]) -> list[Row]:
    """A case that was run twice counts with its later run."""
    found = {case["name"]: case for record in records for case in record["cases"]}
    rows = []
    for case in CASES:
        if result := found.get(case.name):
            timings = [Timing(**one | {"seconds": one["seconds"] or math.inf}) for one in result["timings"]]
            rows.append(Row(case, timings, result["bytes_per_point"]))
    return rows


def summary(rows: list[Row]) -> str:
    def span(wanted: Callable[[Case], bool]) -> str:
        speedups = [row.speedup for row in rows if row.speedup and wanted(row.case)]
        return f"{min(speedups):.1f} to {max(speedups):.1f}" if speedups else "not run"

    def of(group: str, op: str = "", label: str = "") -> str:
        return span(lambda case: case.group == group and op in ("", case.op) and label in case.label)

    def headline() -> str:
        found = [(row.case, row.speedup) for row in rows if row.speedup and is_headline(row)]
        outside = [speedup for case, speedup in found if not case.curve]
        if not outside:
            return "not run"
        return (
            f"at least {min(speedup for _, speedup in found):.1f}, and {geometric_mean(outside):.1f} in the "
            f"geometric mean of the {len(outside)} outside the sweep"
        )

    lines = {
        "FPS, searches, Chamfer, interpolation and tubes on 3-D points, where a rival takes over 200 µs": (
            headline()
        ),
        "`gather` and `group`, over the best torch indexing": span(
            lambda case: case.group == "paper" and case.op in MEMORY_BOUND
        ),
        "Distant, collapsed and high-dimensional clouds": of("hard"),
        "Building an `Index`": of("built", "index"),
        "kNN on built indexes: 100, 1,024 and 32,768 queries": "; ".join(
            of("built", "index_knn", f"m={queries} ") for queries in (100, 1024, 32_768)
        ),
        "`radius_query` on built indexes": of("built", "radius_query"),
        "kNN in 32 to 768 dimensions": of("features"),
        "`voxelize`": of("geometry", "voxelize"),
        "`estimate_normals`": of("geometry", "estimate_normals"),
    }
    return report.table([{"Cases": cases, "Speed-up": text} for cases, text in lines.items()])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bench.ops.publish", description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="DIR", help="runs on one machine")
    parser.add_argument("--docs", type=Path, default=Path("docs"), metavar="DIR")
    options = parser.parse_args(arguments)
    records = [json.loads((run / "ops.json").read_text()) for run in options.runs]
    rows, setup = read_rows(records), records[0]["setup"]
    if any(record["setup"] != setup for record in records):
        parser.error("the runs differ in their hardware, versions, data or method")

    page = options.docs / "benchmarks.md"
    text = SUMMARY.sub(summary(rows), page.read_text())
    for name in ("Hardware", "Versions"):
        text = re.sub(rf"(?m)^- \*\*{name}:\*\* .*", f"- **{name}:** {setup[name.lower()]}.", text)
    page.write_text(text)

    done = {row.case.name for row in rows}
    not_run = [case.name for case in CASES if case.name not in done]
    tables = report.tables(rows, judge(rows, "cpu"), not_run, on_gpu=False)
    (options.docs / "benchmark-cases.md").write_text(INTRODUCTION + tables)
    plot.speedups(options.docs / "img/speedups.png", rows, setup["hardware"])
    plot.sweeps(options.docs / "img/sweep.png", rows, setup["hardware"])


if __name__ == "__main__":
    main()
