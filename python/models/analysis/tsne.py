"""A map of features in two dimensions."""

import torch
from torch import Tensor

MIN_SAMPLES = 5


def tsne(features: Tensor, perplexity: float = 30, seed: int = 0) -> Tensor:
    """Features (n, C) -> positions (n, 2). The perplexity is lowered to (n - 1) / 3 for few samples."""
    from sklearn.manifold import TSNE  # takes a second to import

    if features.ndim != 2 or len(features) < MIN_SAMPLES:
        raise ValueError(f"t-SNE needs features (n, C) with n >= {MIN_SAMPLES}, got {tuple(features.shape)}")
    if not features.isfinite().all():
        raise ValueError("t-SNE needs finite features")
    features = features.detach().cpu().double()
    features = features - features[0]
    if not features.any():
        return torch.zeros(len(features), 2)
    solver = TSNE(
        perplexity=min(perplexity, (len(features) - 1) / 3),
        init="pca" if features.shape[1] > 1 else "random",
        random_state=seed,
    )
    return torch.from_numpy(solver.fit_transform((features / features.abs().max()).numpy()))
