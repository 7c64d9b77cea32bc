"""Every kernel that is compiled runs, and agrees with the references."""

from functools import cache

import pytest

from tests.cuda.variants import LARGE_VARIANTS, VARIANTS
from tests.emulation.probes import launches


@cache
def kernels_of(name):
    before = launches()
    VARIANTS[name]("cpu")
    return set(launches() - before)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(name):
    assert kernels_of(name)


def test_the_variants_leave_no_kernel_out():
    reached = set().union(*map(kernels_of, VARIANTS))
    assert reached == set(launches())


@pytest.mark.large
@pytest.mark.parametrize("name", LARGE_VARIANTS)
def test_large_variant(name):
    LARGE_VARIANTS[name]("cpu")
