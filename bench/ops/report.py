"""The results as Markdown tables and as JSON."""

import json
import os
import platform
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

import pointops

from .data import Data
from .measure import HOPELESS, OUT_OF_REACH, Row, Timing
from .peers.environment import Environment
from .peers.searching import HUGE
from .targets import Verdict


def _hardware(environment: Environment) -> str:
    if environment.device.type == "cuda":
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    name = names[0] if names else platform.processor() or platform.machine()
    return f"{name} ({pointops.build_info()['isa']}), {environment.threads} of {os.cpu_count()} threads"


def describe_setup(environment: Environment, data: Data) -> dict[str, str]:
    versions = {"pointops": pointops.__version__, "torch": torch.__version__} | environment.versions()
    return {
        "hardware": _hardware(environment),
        "versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
        "skipped peers": "; ".join(f"{name} ({why})" for name, why in environment.missing.items()) or "none",
        "data": data.description,
        "method": (
            "best time of interleaved turns, each rival at its best setting, index construction included, "
            "except in the `built` group's searches. "
            f"A rival over {HOPELESS} times slower than the best keeps its first timing, and one over "
            f"{OUT_OF_REACH} times slower its first setting. Brute-force rivals "
            f"are left out above {environment.max_pairs:.0e} pairs of points, and torch-cluster's "
            f"single-threaded CPU search above {HUGE:,} points. Rivals' ball queries may return any k "
            "points of the ball. An asterisk marks an answer that differs; that rival still counts"
        ),
    }


def _milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}x"


def _entry(one: Timing) -> str:
    if one.error:
        return f"{one.name} failed ({one.error})"
    graph = f" (graph {_milliseconds(one.graph_seconds)})" if one.graph_seconds else ""
    return f"{one.name}{'' if one.agrees else '*'} {_milliseconds(one.seconds)}{graph}"


def cells(row: Row, on_gpu: bool) -> dict[str, str]:
    best = row.rivals[:1]
    others = sorted((one for one in row.timings[1:] if one not in best), key=lambda one: one.seconds)
    graph = {"graph ms": _milliseconds(row.ours.graph_seconds), "graph speed-up": _ratio(row.graph_speedup)}
    return {
        "case": row.case.name,
        "pointops ms": _milliseconds(row.ours.seconds),
        "speed-up": _ratio(row.speedup),
        **(graph if on_gpu else {}),
        "fastest rival, ms": "".join(
            _entry(one) + (f" [{one.setting}]" if one.setting else "") for one in best
        ),
        "others, ms": ", ".join(map(_entry, others)),
    }


def table(lines: list[dict[str, str]]) -> str:
    if not lines:
        return "None.\n"
    rows: list[Iterable[str]] = [lines[0], ["---"] * len(lines[0]), *(line.values() for line in lines)]
    return "".join(f"| {' | '.join(line)} |\n" for line in rows)


def target_tables(verdicts: list[Verdict]) -> str:
    summary = []
    for target in dict.fromkeys(verdict.target for verdict in verdicts):
        group = [verdict for verdict in verdicts if verdict.target == target]
        worst = (min if group[0].at_least else max)(group, key=lambda verdict: verdict.value)
        summary.append(
            {
                "target": f"{target}: at {'least' if worst.at_least else 'most'} {worst.limit:g}",
                "met": f"{sum(verdict.met for verdict in group)} of {len(group)}",
                "worst": f"{worst.value:.2f}",
                "where": worst.case,
            }
        )
    missed = [
        {"target": v.target, "case": v.case, "measured": f"{v.value:.2f}"} for v in verdicts if not v.met
    ]
    return f"## Targets\n\n{table(summary)}\n## Missed\n\n{table(missed)}"


def tables(rows: list[Row], verdicts: list[Verdict], not_run: list[str], on_gpu: bool) -> str:
    cases = table([cells(row, on_gpu) for row in rows])
    if not_run:
        cases += "\n## Not run\n\n" + "".join(f"- {name}\n" for name in not_run)
    return f"{target_tables(verdicts)}\n## Cases\n\n{cases}"


def write(
    folder: Path,
    setup: dict[str, str],
    rows: list[Row],
    verdicts: list[Verdict],
    not_run: list[str],
    on_gpu: bool,
) -> None:
    header = "".join(f"- **{name.capitalize()}:** {text}.\n" for name, text in setup.items())
    (folder / "ops.md").write_text(f"# Op benchmark\n\n{header}\n{tables(rows, verdicts, not_run, on_gpu)}")
    record: dict[str, Any] = {
        "setup": setup,
        "cases": [
            {
                "name": row.case.name,
                "speedup": row.speedup,
                "bytes_per_point": row.bytes_per_point,
                "timings": [asdict(one) | ({"seconds": None} if one.error else {}) for one in row.timings],
            }
            for row in rows
        ],
        "not_run": not_run,
        "targets": [asdict(verdict) | {"met": verdict.met} for verdict in verdicts],
    }
    (folder / "ops.json").write_text(json.dumps(record, indent=1))
