"""Results on standard output."""

import json
from typing import Any

from ..data import format_inspection


def print_json(result: Any) -> None:
    print(json.dumps(result))


def print_inspection(result: dict[str, Any]) -> None:
    print(format_inspection(result))


def print_scores(scores: dict[str, Any]) -> None:
    width = max(map(len, ["class", *scores["per_class"]]))
    print(f"{'class':{width}}  samples  accuracy  95% interval")
    for name, entry in scores["per_class"].items():
        print(f"{name:{width}}  {entry['count']:7}  {entry['accuracy']:8.1%}  {_interval(entry)}")
    print(
        f"\naccuracy {scores['accuracy']:.2%} on {scores['count']} samples "
        f"(95% interval {_interval(scores)}), mean over classes {scores['mean_class_accuracy']:.2%}"
    )


def print_predictions(predictions: list[dict[str, Any]]) -> None:
    for prediction in predictions:
        print(f"{prediction['path']}\t{prediction['label']}\t{prediction['probability']:.3f}")


def _interval(entry: dict[str, Any]) -> str:
    return "{:.1%} to {:.1%}".format(*entry["interval"])
