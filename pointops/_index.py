"""Points that are prepared once and searched many times."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._forest import Forest, build_forest, forest_of
from ._library import needs_reference, on_meta
from ._native import MAX_CLOUD_SIZE, launch
from ._search import search
from ._shortcut import is_plain, is_watched
from ._views import Clouds, clouds, compute_type, reals
from .results import Neighbors

# The points, their lengths, their ptr, and their trees if they have any.
Searched = tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]


class Index:
    """A search tree over a copy of ``points``. ``knn``, ``ball_query`` and ``radius_query`` take it in their
    place, and give the same results and gradients without building a tree on each call.

    It answers for the points as they were when it was built, whatever happens to the tensor afterwards. Only
    a search whose gradient would go to points that have since changed in place raises an error.
    A pickle holds the points, without their gradient; loading it builds the tree again.

    Args:
        points: ``(B, N, D)`` with optional ``lengths (B,)``, or ``(N, D)`` with optional ``ptr (B + 1,)``.
    """

    def __init__(self, points: Tensor, *, lengths: Tensor | None = None, ptr: Tensor | None = None) -> None:
        needs_reference(points=points)
        self._points = reals("points", points, compute_type(points), points).clone()
        self._lengths, self._ptr = (
            sizes.clone() if isinstance(sizes, Tensor) else sizes for sizes in (lengths, ptr)
        )
        self._forest = self._build(self._points)
        self._in_float64: tuple[Tensor, Tensor | None] | None = None
        watched = self._points.requires_grad and not torch.compiler.is_compiling()
        # Private, but the only record of changes in place, and the one that autograd itself goes by.
        self._original = (points, points._version) if watched else None

    def _build(self, points: Tensor) -> Tensor | None:
        arguments = points.detach(), self._lengths, self._ptr
        if needs_reference(points=points):
            build_forest(*on_meta(arguments))  # only checks them
            return None
        return build_forest(*arguments)

    def _open(self, query: Tensor) -> Searched:
        points, forest = self._points, self._forest
        tracked = points.requires_grad and torch.is_grad_enabled()
        if tracked and self._original is not None and not torch.compiler.is_compiling():
            original, version = self._original
            if original._version != version:
                raise ValueError(
                    "points require a gradient and have changed in place since their Index was built. "
                    "Build a new Index after each change, or search the tensor itself"
                )
        if getattr(query, "dtype", None) is torch.float64 and points.dtype is not torch.float64:
            wide, forest = self._widen()
            points = points.double() if tracked else wide
        return points, self._lengths, self._ptr, forest

    @cached_property
    def _described(self) -> tuple[Clouds, Forest] | None:
        """The kernel's view of an Index of one cloud, (N, D), that takes no gradient."""
        points = self._points
        if points.dim() != 2 or self._ptr is not None or points.requires_grad or not is_plain(points):
            return None
        source = clouds("points", points, None, None)
        return source, forest_of(source, self._forest)

    def _nearest_at_once(self, query: Tensor, k: int) -> Neighbors | None:
        """Serves the call in a loop of ICP or tracking, which takes less time than the op's checks.

        Returns None for any other call, and so for a wrong one.
        """
        if is_watched() or type(query) is not Tensor or type(k) is not int or self._described is None:
            return None
        if query.requires_grad or forward_ad._current_level >= 0 or not is_plain(query):
            return None
        source, forest = self._described
        points, shape = self._points, query.shape
        if query.dtype is not points.dtype or query.device != points.device:
            return None
        if (
            len(shape) != 2
            or shape[1] != source["dim"]
            or shape[0] > MAX_CLOUD_SIZE
            or not 0 <= k <= source["rows"]
        ):
            return None
        queries: Clouds = {**source, "data": query.contiguous(), "rows": shape[0]}
        dist2, idx = search(launch, queries, source, k, forest=forest)
        return Neighbors(idx, dist2)

    def _widen(self) -> tuple[Tensor, Tensor | None]:
        """The points and the trees with which to answer float64 queries."""
        if not self._points.is_cpu:
            # What one search queued on its stream, or in a graph, may not have run when the next one starts.
            return self._points, None
        if self._in_float64 is not None:
            return self._in_float64
        with torch.inference_mode(False):  # a later search may need to save them for its gradient
            wide = self._points.detach().double()
            widened = wide, self._build(wide)
        if type(wide) is Tensor:  # torch.export traces with a subclass that has no values
            self._in_float64 = widened
        return widened

    def __getstate__(self) -> dict[str, Any]:
        return {"points": self._points.detach(), "lengths": self._lengths, "ptr": self._ptr}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, **state)

    def __repr__(self) -> str:
        points = self._points
        return f"Index(shape={tuple(points.shape)}, dtype={points.dtype}, device='{points.device}')"


def searched(query: Tensor, points: Tensor | Index, lengths: Tensor | None, ptr: Tensor | None) -> Searched:
    """What a search was given to look through, be it a tensor or an Index."""
    if not isinstance(points, Index):
        return points, lengths, ptr, None
    if lengths is not None or ptr is not None:
        raise ValueError("an Index has its own lengths and ptr, so give them to Index and not to the search")
    return points._open(query)
