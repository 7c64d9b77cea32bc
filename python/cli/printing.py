"""Results on standard output."""

import json
import sys
from typing import Any

import numpy as np

from ..data import format_inspection


def print_json(result: Any) -> None:
    print(json.dumps(result, default=np.ndarray.tolist))


def print_inspection(result: dict[str, Any]) -> None:
    print(format_inspection(result))


def print_scores(scores: dict[str, Any]) -> None:
    if "miou" in scores:
        _print_point_scores(scores)
        return
    width = max(map(len, ["class", *scores["per_class"]]))
    print(f"{'class':{width}}  samples  accuracy  95% interval")
    for name, entry in scores["per_class"].items():
        print(f"{name:{width}}  {entry['count']:7}  {entry['accuracy']:8.1%}  {_interval(entry)}")
    print(
        f"\naccuracy {scores['accuracy']:.2%} on {scores['count']} samples (95% interval {_interval(scores)})"
    )
    print(f"mean over classes {scores['mean_class_accuracy']:.2%}")


def print_predictions(predictions: list[dict[str, Any]]) -> None:
    """A line for each sample, with tabs between its cells."""
    for prediction in predictions:
        if "copies" in prediction:
            copies = prediction["copies"]
            cells = [copies[0] if len(copies) == 1 else f"{copies[0]} and {len(copies) - 1} more"]
        elif "labels" in prediction:
            codes, counts = np.unique(prediction["labels"], return_counts=True)
            cells = [f"{code}: {count} points" for code, count in zip(codes, counts, strict=True)]
        else:
            cells = [prediction["label"], f"{prediction['probability']:.3f}"]
            cells += [f"{name}: {share:.3f}" for name, share in prediction.get("probabilities", {}).items()]
        print(prediction["path"], *cells, sep="\t")
    if predictions and "labels" in predictions[0]:
        print("--out DIR saves a labelled copy of each file", file=sys.stderr)


def _print_point_scores(scores: dict[str, Any]) -> None:
    titles = {code: f"{code} {entry.get('name', '')}".strip() for code, entry in scores["per_class"].items()}
    width = max(map(len, ["class", *titles.values()]))
    print(f"{'class':{width}}  {'points':>11}     IoU  accuracy")
    for code, entry in scores["per_class"].items():
        accuracy = "" if entry["accuracy"] is None else f"{entry['accuracy']:.1%}"
        print(f"{titles[code]:{width}}  {entry['points']:11,}  {entry['iou']:6.1%}  {accuracy:>8}")
    clouds = "one cloud" if scores["count"] == 1 else f"{scores['count']:,} clouds"
    print(f"\nmIoU {scores['miou']:.2%} on {scores['points']:,} points of {clouds}")
    print(
        f"accuracy {scores['accuracy']:.2%}"
        + (f" (95% interval {_interval(scores)})" if scores["interval"] else "")
    )
    if "instance_miou" in scores:
        print(f"instance mIoU {scores['instance_miou']:.2%}")
        for name, entry in scores["per_category"].items():
            print(f"  {name}: {entry['instance_miou']:.2%} on {entry['count']:,}")


def _interval(entry: dict[str, Any]) -> str:
    return "{:.1%} to {:.1%}".format(*entry["interval"])
