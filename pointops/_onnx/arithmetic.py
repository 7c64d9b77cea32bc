"""The formulas of distances."""

from collections.abc import Iterable
from functools import reduce
from operator import add

from .graph import Value


def sum_of_squares(differences: Iterable[Value]) -> Value:
    """Summed axis by axis, so that it rounds as the kernels' squared distance does."""
    return reduce(add, (difference.square() for difference in differences))
