"""The project's performance targets, and whether the measurements meet them."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from .measure import Row

MEMORY_BOUND = ("gather", "group")
TEN_TIMES_REFERENCE = ("fps", "knn", "gather", "patchify", "chamfer")
UNPRUNED = ("hard", "features")  # Groups in which a spatial index saves little.
SHORT_CALL = 200e-6  # Where a peer is faster than this, the overhead budget replaces the ratio.


@dataclass
class Verdict:
    target: str
    case: str
    value: float
    limit: float
    at_least: bool = True

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit


def is_headline(row: Row) -> bool:
    searches = row.case.op not in MEMORY_BOUND and row.case.group not in (*UNPRUNED, "overhead", "geometry")
    return searches and row.case.aim is None and bool(row.rivals) and row.rivals[0].seconds >= SHORT_CALL


def _on_cpu(row: Row) -> Iterator[Verdict]:
    case, seconds = row.case, row.ours.seconds
    if case.group == "overhead" and case.backward:
        if row.speedup:
            yield Verdict("speed-up on 16 points, with backward", case.name, row.speedup, 2)
    elif case.group == "overhead":
        yield Verdict("microseconds per call on 16 points", case.name, seconds * 1e6, 25, at_least=False)
    elif row.speedup and case.group == "geometry":
        yield Verdict(f"{case.op}: speed-up", case.name, row.speedup, 2 if case.op == "voxelize" else 5)
    elif row.speedup and is_headline(row):
        yield Verdict("speed-up over the fastest rival", case.name, row.speedup, 4)
    elif row.speedup and case.aim:
        yield Verdict(f"on a built index: speed-up of {case.aim:g}", case.name, row.speedup, case.aim)
    elif row.speedup and case.op in MEMORY_BOUND and case.group != "small":
        yield Verdict("gather and group: speed-up over the best torch indexing", case.name, row.speedup, 1)
    elif row.speedup and case.group == "hard":
        yield Verdict("distant, collapsed and high-D clouds: speed-up", case.name, row.speedup, 1)
    if case.group == "paper" and case.op in TEN_TIMES_REFERENCE and (plain := row.seconds("reference")):
        yield Verdict("speed-up over the reference on the papers' shapes", case.name, plain / seconds, 10)


def _on_gpu(row: Row) -> Iterator[Verdict]:
    case = row.case
    if case.op != "gather" and case.group not in (*UNPRUNED, "overhead"):
        for mode, speedup in (("eager", row.speedup), ("graph replay", row.graph_speedup)):
            if speedup:
                yield Verdict(f"speed-up over the fastest rival, {mode}", case.name, speedup, 2)
    if case.gpu_aim:
        share = (row.ours.graph_seconds or row.ours.seconds) / case.gpu_aim
        yield Verdict("device time over the time aimed for on an H100", case.name, share, 1, at_least=False)


def judge(rows: list[Row], device: str) -> list[Verdict]:
    verdicts: list[Verdict] = []
    by_name = {row.case.name: row for row in rows}
    for row in rows:
        verdicts += _on_gpu(row) if device == "cuda" else _on_cpu(row)
        name = row.case.name
        if row.speedup and row.case.group == "features":
            verdicts.append(Verdict("kNN in feature space: speed-up", name, row.speedup, 1))
        if baseline := by_name.get(row.case.baseline):
            target, limit = (
                ("time at 1M points over 100k", 15)
                if row.case.group == "scale"
                else ("time on a degenerate cloud over an ordinary one", 5)
            )
            verdicts.append(
                Verdict(target, name, row.ours.seconds / baseline.ours.seconds, limit, at_least=False)
            )
        if row.bytes_per_point is not None:
            verdicts.append(Verdict("extra bytes per point", name, row.bytes_per_point, 100, at_least=False))
    # The sweep's many similar rows would swamp the mean.
    speedups = [row.speedup for row in rows if row.speedup and is_headline(row) and not row.case.curve]
    if speedups and device == "cpu":
        cases = f"{len(speedups)} cases, without the sweep"
        verdicts.append(Verdict("geometric mean of the speed-ups", cases, geometric_mean(speedups), 12))
    return verdicts
