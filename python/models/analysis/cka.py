"""Linear centred kernel alignment, from minibatches (Nguyen, Raghu and Kornblith, 2021)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .capture import capture, observing

MIN_BATCH = 4  # below this, the unbiased estimator of HSIC is undefined
Activations = Mapping[str, Tensor]  # by layer; samples along the first axis


class Alignment(NamedTuple):
    values: Tensor  # (rows, columns), float64, on the CPU
    rows: list[str]
    columns: list[str]


def cka(
    first: nn.Module,
    second: nn.Module,
    batches: Iterable[Tensor],
    layers: Sequence[str] = ("*",),
    second_layers: Sequence[str] | None = None,
) -> Alignment:
    """CKA between the layers of any two modules that both take the `batches`.

    Layers are named as for `capture`. By default they are the modules' direct children.
    """

    def activations(model: nn.Module, names: Sequence[str], batch: Tensor) -> Activations:
        with observing(model), capture(model, *names) as captured:
            model(batch)
        return captured

    return minibatch_cka(
        (activations(first, layers, batch), activations(second, second_layers or layers, batch))
        for batch in batches
    )


def minibatch_cka(pairs: Iterable[tuple[Activations, Activations]]) -> Alignment:
    """CKA from two models' activations on each batch. Only one sum per pair of layers is kept.

    Batches of fewer than 4 samples are skipped. A layer that is constant has CKA 0 with every layer.
    """
    products: Tensor | float = 0.0
    for first, second in pairs:
        if not first or not second:
            raise ValueError("CKA has nothing to compare: none of the named layers was called")
        size = len(next(iter(first.values())))
        if size >= MIN_BATCH:
            grams = torch.stack([_centered_gram(*layer, size) for layer in (*first.items(), *second.items())])
            products = products + grams @ grams.T / (size * (size - 3))  # HSIC of every pair
            rows, columns = list(first), list(second)
    if not isinstance(products, Tensor):
        raise ValueError(f"CKA needs a batch of at least {MIN_BATCH} samples")
    norms = products.diagonal().sqrt()
    norms = norms.masked_fill(norms == 0, 1)
    return Alignment((products / norms / norms[:, None])[: len(rows), len(rows) :].cpu(), rows, columns)


def _centered_gram(name: str, activation: Tensor, size: int) -> Tensor:
    """The flattened, U-centred Gram matrix: the dot product of two is n (n - 3) times the unbiased HSIC."""
    if activation.shape[:1] != (size,):
        raise ValueError(
            f"{name!r} has shape {tuple(activation.shape)}, not one row for each of {size} samples"
        )
    features = activation.reshape(size, -1).double()
    features = features - features[0]  # HSIC ignores a shift, and this one makes a constant exactly 0
    gram = (features @ features.T).fill_diagonal_(0)
    if not gram.isfinite().all():
        raise ValueError(f"the activations of {name!r} are not finite")
    means = gram.sum(0) / (size - 2)
    centered = (gram - means - means[:, None] + means.sum() / (size - 1)).fill_diagonal_(0)
    only_rounding = centered.norm() <= 1e-12 * gram.norm()
    return centered.masked_fill(only_rounding, 0).flatten()
