import json
import shutil
import time
from pathlib import Path

import pytest
import torch

import pointops
from bench.ops import agreement
from bench.ops.__main__ import main
from bench.ops.cases import CASES
from bench.ops.clouds import Clouds
from bench.ops.data import tori
from bench.ops.peers import environment
from bench.ops.problems import BUILDERS


def test_every_op_runs_and_agrees_and_a_missing_peer_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("POINTOPS_DATA", raising=False)
    monkeypatch.setitem(environment.MODULES, "cpu", ["scipy.spatial", "absent_peer"])
    main(["--quick", "--case", "^overhead", "--out", str(tmp_path)])
    record = json.loads((tmp_path / "ops.json").read_text())
    assert {case["name"].split()[1] for case in record["cases"]} == set(BUILDERS)
    for case in record["cases"]:
        assert len(case["timings"]) >= 2
        assert all(timing["agrees"] and not timing["error"] for timing in case["timings"]), case
    assert "absent_peer" in record["setup"]["skipped peers"]
    assert "generated" in record["setup"]["data"]
    assert record["setup"]["hardware"] in (tmp_path / "ops.md").read_text()


def test_a_rehearsal_runs_every_case(tmp_path, monkeypatch):
    monkeypatch.delenv("POINTOPS_DATA", raising=False)
    monkeypatch.setitem(environment.MODULES, "cpu", [])
    main(["--toy", "--out", str(tmp_path)])
    record = json.loads((tmp_path / "ops.json").read_text())
    assert [case["name"] for case in record["cases"]] == [case.name for case in CASES]
    assert record["not_run"] == []
    assert "TOY SIZE" in record["setup"]["data"]
    assert not any(timing["error"] for case in record["cases"] for timing in case["timings"])
    features = [case["timings"] for case in record["cases"] if case["name"].startswith("features")]
    products = [timing for timings in features for timing in timings if timing["name"] == "matmul + topk"]
    assert [timing["agrees"] for timing in products] == [True for _ in range(7)]


def test_the_budget_interrupts_a_slow_case_and_keeps_the_finished_ones(tmp_path, monkeypatch):
    monkeypatch.delenv("POINTOPS_DATA", raising=False)
    monkeypatch.setitem(environment.MODULES, "cpu", [])
    monkeypatch.setitem(BUILDERS, "knn", lambda *_, **__: time.sleep(60))
    main(["--toy", "--case", "^small (fps|knn|group)", "--budget", "2", "--out", str(tmp_path)])
    record = json.loads((tmp_path / "ops.json").read_text())
    assert [case["name"].split()[1] for case in record["cases"]] == ["fps"]
    assert [name.split()[1] for name in record["not_run"]] == ["knn", "group"]
    assert record["not_run"][0] in (tmp_path / "ops.md").read_text()


def test_plots(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setitem(environment.MODULES, "cpu", [])
    main(["--case", "small knn|sweep knn 256x128 m=32 k=1$", "--out", str(tmp_path)])
    assert {path.name for path in tmp_path.glob("*.png")} == {"ops.png", "sweep.png"}


def test_publishing_joins_runs_of_one_machine(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    from bench.ops import publish

    drawn = []
    for picture in ("speedups", "sweeps"):
        monkeypatch.setattr(f"bench.ops.plot.{picture}", lambda path, rows, hardware: drawn.append(rows))
    shutil.copy(Path(__file__).parents[2] / "docs/benchmarks.md", tmp_path)

    def run(folder, name, seconds, hardware="a CPU"):
        timings = [
            {"name": "pointops", "setting": "", "seconds": seconds},
            {"name": "SciPy", "setting": "leaf=16", "seconds": 0.016},
            {"name": "faiss", "setting": "", "seconds": None, "error": "broken"},
        ]
        cases = [{"name": name, "timings": timings, "bytes_per_point": None}]
        (tmp_path / folder).mkdir()
        record = {"setup": {"hardware": hardware, "versions": "these"}, "cases": cases}
        (tmp_path / folder / "ops.json").write_text(json.dumps(record))
        return str(tmp_path / folder)

    chamfer, knn = "paper chamfer 32x2048", "paper knn 16x1024 self k=16"
    runs = [run("a", chamfer, 1), run("b", knn, 0.002), run("c", chamfer, 0.008)]
    publish.main([*runs, "--docs", str(tmp_path)])
    page, cases = ((tmp_path / name).read_text() for name in ("benchmarks.md", "benchmark-cases.md"))
    assert "- **Hardware:** a CPU." in page
    assert "200 µs | at least 2.0, and 4.0 in the geometric mean of the 2 outside the sweep |" in page
    assert "| `voxelize` | not run |" in page
    assert f"| {chamfer} | 8 | 2.0x | SciPy 16 [leaf=16] | faiss failed (broken) |" in cases
    assert f"{chamfer} +backward" in cases.partition("## Not run")[2]
    assert [row.speedup for row in drawn[0]] == [8, 2]
    with pytest.raises(SystemExit):
        publish.main([*runs, run("d", knn, 1, "another CPU"), "--docs", str(tmp_path)])


def test_case_names_are_unique_and_baselines_exist():
    names = {case.name for case in CASES}
    assert len(names) == len(CASES)
    assert {case.baseline for case in CASES} - {""} <= names


def test_wrong_answers_do_not_agree():
    torch.manual_seed(0)
    points = tori(2, 500)
    clouds, idx = Clouds(points), pointops.knn(points, points, 9).idx
    assert agreement.nearest(clouds, clouds, idx[..., :8])
    assert not agreement.nearest(clouds, clouds, idx[..., 1:])
    assert not agreement.in_ball(clouds, clouds, 0.3, (idx + 1) % 500)
    assert not agreement.covers(clouds, points[:, :50])
