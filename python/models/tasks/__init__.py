"""Supervised tasks: classification, segmentation, and probes of either."""
