"""Ops run in DataLoader workers and from several Python threads at once."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing import get_all_start_methods

import pytest
import torch
from torch.utils.data import DataLoader

import pointops
from tests.ops.calls import CALLS, make_scene
from tests.ops.clouds import assert_identical

pytestmark = [pytest.mark.concurrent, pytest.mark.large]


def run_all(scene):
    return [out for call in CALLS.values() for out in call(pointops, scene)]


@pytest.mark.cpu_only
@pytest.mark.skipif("fork" not in get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_workers_after_the_parent_has_used_threads(device, algorithm):
    scenes = [make_scene(device, queries=2000, points=600) for _ in range(2)]
    torch.set_num_threads(2)
    expected = list(map(run_all, scenes))
    loader = DataLoader(
        scenes,
        batch_size=None,
        collate_fn=run_all,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert_identical(list(loader), expected)


def test_python_threads(device, algorithm):
    scene_of = partial(make_scene, device, queries=500)
    scenes = [scene_of(points=count) for count in (50, 300, 700, 200)] * 2
    with ThreadPoolExecutor(4) as pool:
        assert_identical(list(pool.map(run_all, scenes)), list(map(run_all, scenes)))
