"""A report on data whose names would break a page or a figure that did not treat them as text."""

from contextlib import suppress

import numpy as np
import pytest
from pointops.data.synthetic.scenes import write_scenes
from pointops.data.synthetic.shapes import SHAPES, generate_shape
from pointops.report import NotApplicable, explain
from pointops.report.sections import SECTIONS
from pointops.training import finetune

from tests.training.support import MICRO

NAMES = ["<img src=x onerror=a()>", r"$\frac{$", '_a & "b"', "<!--<script>"]
MICRO_SCENES = MICRO | {"scenes": {"cut": True, "points": 512}, "channels": ["color", "intensity"]}
POINT_LABELS = {"point_labels": "label", "ignore_labels": [0], "segment": {"hidden": 8, "queries": 32}}


def applicable(study):
    """The exhibits that apply, by name. None may hold a number that is not finite."""
    exhibits = {}
    for name in SECTIONS:
        with suppress(NotApplicable):
            exhibits[name] = study.exhibit(name)
            arrays = exhibits[name].numbers.values()
            assert all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"), name
    return exhibits


@pytest.fixture(scope="session")
def odd_data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("odd") / "<i>data", np.random.default_rng(0)
    for split in ("train", "test"):
        for name, shape in zip(NAMES, SHAPES, strict=False):
            (folder / split / name).mkdir(parents=True)
            for number in range(4):
                np.save(folder / split / name / f"<script>{number}.npy", generate_shape(shape, rng))
    return folder


@pytest.fixture(scope="session")
def odd_run(odd_data, encoder):
    return finetune(odd_data, odd_data.with_name("_<b>$run$"), encoder=encoder, **MICRO)


@pytest.fixture(scope="session")
def report(odd_data, odd_run, encoder):
    probe = finetune(
        odd_data, odd_data.with_name("a probe with a very long name"), encoder=encoder, knn=1, **MICRO
    )
    return explain(odd_run, odd_data, odd_data.with_name("report.html"), compare=[encoder, probe])


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outdoors") / "scenes"
    write_scenes(folder, train=3, test=2, points=3000)
    return folder


@pytest.fixture(scope="session")
def segmenter(scenes):
    return finetune(scenes, scenes.with_name("segmenter"), **MICRO_SCENES, **POINT_LABELS)
