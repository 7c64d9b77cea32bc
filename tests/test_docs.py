"""The docs' Python examples run, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from pointops.data.synthetic.motions import write_motions
from pointops.data.synthetic.shapes import write_shapes
from pointops.training import finetune, pretrain

from tests.training.support import MICRO, MICRO_VIDEO, POINTCMP, private_cache  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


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
    encoder = pretrain(folder / "modelnet40", folder / "runs/mae", **MICRO)
    finetune(folder / "modelnet40", folder / "runs/classifier", encoder=encoder, **MICRO)
    pretrain(folder / "Depth", folder / "runs/pointcmp", method="pointcmp", pointcmp=POINTCMP, **MICRO_VIDEO)
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, workplace, tmp_path, monkeypatch):
    code = "\n".join(examples(page))
    makes_runs = shutil.ignore_patterns("runs") if "pretrain(" in code else None
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "work", ignore=makes_runs))
    exec(compile(code, page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
