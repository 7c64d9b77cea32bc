"""Every kernel agrees with the references on a GPU."""

import pytest

from tests.cuda.variants import LARGE_VARIANTS, VARIANTS

pytestmark = pytest.mark.cuda_only


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(device, name):
    VARIANTS[name](device)


@pytest.mark.large
@pytest.mark.parametrize("name", LARGE_VARIANTS)
def test_large_variant(device, name):
    LARGE_VARIANTS[name](device)
