"""Numbers that explain a model; `pointops.report` draws them. Models keep their mode, weights and hooks."""

from .attention import AttentionMaps, attention_distance, attention_maps, spread_to_points
from .capture import capture, observing
from .cka import Alignment, cka, minibatch_cka
from .faithfulness import faithfulness
from .layers import accuracy_by_layer, cka_to_pretrained, layer_cka, layer_features, layer_tokens
from .mistakes import confident_mistakes, confusion_matrix, nearest_samples
from .receptive_field import receptive_field
from .reconstruction import Reconstruction, reconstruct
from .tsne import tsne
from .video import Dominance, dominant_points, pair_similarities

__all__ = [
    "Alignment",
    "AttentionMaps",
    "Dominance",
    "Reconstruction",
    "accuracy_by_layer",
    "attention_distance",
    "attention_maps",
    "capture",
    "cka",
    "cka_to_pretrained",
    "confident_mistakes",
    "confusion_matrix",
    "dominant_points",
    "faithfulness",
    "layer_cka",
    "layer_features",
    "layer_tokens",
    "minibatch_cka",
    "nearest_samples",
    "observing",
    "pair_similarities",
    "receptive_field",
    "reconstruct",
    "spread_to_points",
    "tsne",
]
