"""FPS of a large cloud takes few rounds and few distances, whatever the cloud."""

from typing import NamedTuple

import pytest
import torch

import pointops
from pointops import reference
from tests.emulation.probes import distances, tally

SIZE = 10_000
PICKS = 2500


def cube():
    return torch.rand(SIZE, 3) * 2 - 1


def some(fraction):
    return torch.rand(SIZE, 1) < fraction


def grid(*sides):
    return torch.cartesian_prod(*(torch.arange(float(side)) for side in sides))


CLOUDS = {
    "cube": cube,
    "sphere": lambda: torch.nn.functional.normalize(torch.randn(SIZE, 3)),
    "lattice": lambda: grid(22, 22, 22),
    "line": lambda: grid(SIZE, 1, 1),
    "duplicates": lambda: torch.ones(SIZE, 3),
    "cluster": lambda: torch.where(some(0.99), cube() * 1e-12, cube()),
    "strays": lambda: torch.where(some(0.002), cube() * 10 ** (36 * torch.rand(SIZE, 1)), cube()),
    "holes": lambda: torch.where(some(0.3), torch.nan, cube()),
}


class Work(NamedTuple):
    rounds: int
    spare_rounds: int
    updates_in_turn: int
    distances_per_point: float
    longest_choice: float  # primitives of the slowest warp of ChooseWinners, in a mean round


def counters():
    def total(field, kernel):
        return sum(count for name, count in tally(field).items() if kernel in name)

    of_choice = [total(field, "ChooseWinners") for field in ("busy", "launches", "chain")]
    return torch.tensor([*of_choice, total("barriers", "FpsPruned"), distances()])


def sample(points, k=PICKS):
    """Checks the samples, and says what they took."""
    before = counters()
    idx = pointops.fps(points, k)
    rounds, launched, chain, barriers, measured = (counters() - before).tolist()
    assert torch.equal(idx, reference.fps(points, k))
    # FpsPruned has a barrier after it prepares, and one for each update.
    return Work(rounds, launched - rounds, barriers - 1, measured / len(points), chain / max(rounds, 1))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", CLOUDS)
def test_rounds_make_all_the_picks(kind):
    work = sample(CLOUDS[kind]())
    assert 0 < work.rounds <= 80 and work.spare_rounds > 0
    assert work.updates_in_turn <= 2  # the start's, and the search for a finite start
    assert work.distances_per_point < 20 * work.rounds


def test_rounds_stop_once_there_are_enough_picks():
    points = cube()
    assert sample(points, PICKS).rounds < sample(points, SIZE).rounds - 10


def tight_cluster(fraction):
    """The tree cannot tell the cluster's points apart."""
    return torch.where(some(fraction), cube().double() * 1e-13 + 0.7, cube().double())


def test_a_tight_cluster_that_needs_no_picks_does_not_slow_the_rounds():
    work = sample(tight_cluster(0.7))
    assert work.updates_in_turn == 1
    assert work.longest_choice < 50


def test_picks_in_a_tight_cluster_are_finished_in_turn():
    work = sample(tight_cluster(0.99), 2000)
    assert work.spare_rounds == 0 and 100 < work.updates_in_turn < 2000
    assert work.distances_per_point < 2 * 2000  # without rounds, each pick sweeps the whole cluster


def test_few_picks_take_no_rounds():
    work = sample(cube(), 200)
    assert (work.rounds, work.spare_rounds, work.updates_in_turn) == (0, 0, 199)
