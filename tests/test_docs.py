"""The docs' Python examples run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from pointops.cli import main
from pointops.data import read_cloud
from pointops.data.synthetic.motions import write_motions
from pointops.data.synthetic.scenes import write_scenes
from pointops.data.synthetic.shapes import generate_shape, write_shapes
from pointops.training import finetune, pretrain
from pointops.training.presets import PRESETS

from tests.training.support import MICRO, MICRO_VIDEO, POINTCMP, SCENES, private_cache  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    """Its Python, and a tutorial's commands too."""
    languages = "python|sh" if page.parent.name == "tutorials" else "python"
    return re.findall(rf"```({languages})\n(.*?)```", page.read_text(), re.DOTALL)


def write_tiles(folder):
    write_scenes(generated := folder.with_name("generated"), train=3, test=1, points=9000)
    for file, name in zip(sorted(generated.glob("*/*.ply")), "dabc", strict=True):
        cloud, tile = read_cloud(file), laspy.create(point_format=6)
        tile.x, tile.y, tile.z = cloud.points.T
        tile.classification, tile.intensity = cloud.channels["label"], cloud.channels["intensity"] * 65535
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        tile.write(folder / file.parent.name / f"{name}.laz")


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Small stand-ins for the files that the examples name."""
    folder = tmp_path_factory.mktemp("docs")
    write_shapes(folder / "modelnet40", train=2, test=1)
    write_motions(folder / "Depth", train=2, test=1)
    shutil.copytree(folder / "modelnet40", folder / "meshes")
    scan = laspy.create()
    scan.x, scan.y, scan.z = np.eye(3)
    scan.write(folder / "scan.laz")
    write_tiles(folder / "tiles")
    rng = np.random.default_rng(0)
    for number, place in enumerate(["chair", "table", "unlabelled"] * 6):
        (folder / "scans" / place).mkdir(parents=True, exist_ok=True)
        np.save(
            folder / "scans" / place / f"{number}.npy",
            generate_shape(["chair", "table"][number % 3 == 1], rng),
        )
    finetune(
        folder / "tiles",
        folder / "runs/segmenter",
        **SCENES | {"point_labels": "classification", "epochs": 1},
    )
    encoder = pretrain(folder / "modelnet40", folder / "runs/mae", **MICRO)
    finetune(folder / "modelnet40", folder / "runs/classifier", encoder=encoder, **MICRO)
    pretrain(folder / "Depth", folder / "runs/pointcmp", method="pointcmp", pointcmp=POINTCMP, **MICRO_VIDEO)
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, workplace, tmp_path, monkeypatch):
    makes_runs = any("pretrain(" in code or "--out runs/" in code for _, code in examples(page))
    monkeypatch.chdir(
        shutil.copytree(
            workplace, tmp_path / "work", ignore=shutil.ignore_patterns("runs") if makes_runs else None
        )
    )
    brief = {"epochs": 2, "min_steps": 0}
    for preset in ("tiny", "builtin"):
        monkeypatch.setitem(PRESETS, preset, PRESETS[preset] | {"pretrain": brief, "finetune": brief})
    names = {"__name__": __name__}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            assert all(main(shlex.split(line)[1:]) == 0 for line in code.splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
