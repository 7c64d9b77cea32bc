"""An encoder layer by layer: what each holds, how alike two encoders are, and how much each layer knows."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from ..backbones.backbone import Tokens
from ..encoder import Encoder
from ..preprocess import Raw
from ..tasks.probes import LinearProbe
from .capture import capture, observing
from .cka import Activations, Alignment, minibatch_cka

PROBE_PENALTY = 5.0


def layer_tokens(encoder: Encoder, points: Tensor) -> dict[str, Tensor]:
    """Each layer's tokens for preprocessed points.

    A transformer gives the patch tokens (B, G, C) of both embeddings and after each block. PSTNet gives
    each layer's features (B, T, M, C). Layers that are never called, or do not give a row for each input,
    are left out.
    """
    names = encoder.backbone.named_layers()
    with observing(encoder), capture(encoder.backbone, *names.values()) as captured:
        encoder.encode(points)
    layers = {
        layer: encoder.backbone.layer_tokens(captured[name])
        for layer, name in names.items()
        if name in captured and captured[name].shape[:1] == points.shape[:1]
    }
    if not layers:
        raise ValueError("none of the backbone's named_layers() gives a row for each input")
    return layers


def transformer_inputs(encoder: Encoder, points: Tensor) -> list[Tensor]:
    """The feature and the position embeddings (B, T, C) of preprocessed clouds, any CLS token first."""
    embeddings: list[Tensor] = []
    transformer = encoder.backbone.transformer
    with (
        observing(encoder),
        transformer.register_forward_pre_hook(lambda _, inputs: embeddings.extend(inputs)),
    ):
        encoder.encode(points)
    return embeddings


def layer_cka(first: Encoder, second: Encoder, batches: Iterable[Raw]) -> Alignment:
    """CKA between all layers of two encoders, or of one with itself, on batches of raw samples.

    Tokens are flattened, so their order counts. Both encoders therefore get the points that the first one
    samples, each in its own normalisation.
    """
    sampling, borrowed = first.preprocess.config, copy.deepcopy(second.preprocess)
    borrowed.config = replace(borrowed.config, num_points=sampling.num_points, sampling=sampling.sampling)
    borrowed.keys = first.preprocess.keys

    def both(raw: Raw) -> tuple[Activations, Activations]:
        tokens = layer_tokens(first, first.preprocess(raw, random=False))
        return tokens, tokens if second is first else layer_tokens(second, borrowed(raw, random=False))

    return minibatch_cka(map(both, batches))


def cka_to_pretrained(encoder: Encoder, pretrained: Encoder, raw: Raw) -> dict[str, float]:
    """How much of `pretrained` is left in `encoder`, on one batch of at least 4 raw samples.

    "cka_embedding", "cka_block_1" and so on compare each layer with its former self; "cka" is their mean.
    """
    values, rows, columns = layer_cka(encoder, pretrained, [raw])
    layers = {
        f"cka_{name.replace(' ', '_')}": values[row, columns.index(name)].item()
        for row, name in enumerate(rows)
        if name in columns
    }
    return {"cka": sum(layers.values()) / len(layers), **layers}


def layer_features(encoder: Encoder, batches: Iterable[Raw]) -> dict[str, Tensor]:
    """Batches of raw samples -> each layer's pooled tokens (n, C) on the CPU, without a CLS token."""
    parts: dict[str, list[Tensor]] = {}
    for raw in batches:
        for name, tokens in layer_tokens(encoder, encoder.preprocess(raw, random=False)).items():
            if tokens.ndim > 2:  # or else the layer has pooled them itself
                tokens = encoder.backbone.pool(Tokens(tokens[..., :0], tokens), "max+mean")
            parts.setdefault(name, []).append(tokens.reshape(len(tokens), -1).cpu())
    return {name: torch.cat(rows) for name, rows in parts.items()}


def accuracy_by_layer(
    train: Activations, train_labels: Tensor, test: Activations, test_labels: Tensor
) -> dict[str, float]:
    """For each layer's features (n, C), the test accuracy of a linear probe fitted to the training ones."""
    classes, targets = train_labels.unique(return_inverse=True)
    if len(classes) < 2 or not len(test_labels):
        raise ValueError("a probe needs training samples of two classes, and a sample to test on")
    accuracies = {}
    for name, features in train.items():
        with torch.random.fork_rng([]):
            probe = LinearProbe(features.shape[1], len(classes), PROBE_PENALTY)
        probe.fit(features, targets)
        accuracies[name] = (classes[probe(test[name]).argmax(1)] == test_labels).double().mean().item()
    return accuracies
