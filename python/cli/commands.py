"""Each command's arguments, and the function that they go to."""

import gc
import pkgutil
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from jsonargparse import ArgumentParser

from ..data.layouts.recognition import Split
from ..report.study import LIMIT, Axis
from ..training.config import Accelerator, EngineConfig, FinetuneConfig, PretrainConfig, ReadingConfig
from ..training.presets import presets_for
from ..training.process import launcher_rank
from .printing import print_inspection, print_json, print_predictions, print_scores


class Command(NamedTuple):
    add_arguments: Callable[[ArgumentParser], None]
    function: str  # PACKAGE:NAME; it is imported once the arguments are known to be good
    show: Callable[[Any], None] | None = None  # prints the result; such a command also takes --json


def run(name: str, summary: str, arguments: list[str]) -> None:
    command = COMMANDS[name]
    parser = ArgumentParser(
        prog=f"pointops {name}", description=summary, exit_on_error=False, allow_abbrev=False
    )
    command.add_arguments(parser)
    if command.show:
        parser.add_argument("--json", action="store_true", help="Print JSON instead of text.")
    # Only what was typed is passed on: a default here would override the preset.
    given = parser.parse_args(arguments, defaults=False).as_dict()
    show = print_json if given.pop("json", False) else command.show
    function = pkgutil.resolve_name(f"pointops.{command.function}")
    if not gc.isenabled():
        # Imports make many objects and little garbage. Frozen, they are not searched again, even at exit.
        gc.freeze()
        gc.enable()
    try:
        result = function(**given)
    except torch.OutOfMemoryError as error:
        raise ValueError("out of GPU memory; --accumulate N splits a training batch into N passes") from error
    if show and not launcher_rank():  # of several processes, only the first prints
        show(result)


def _new_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="RUN", help="The new run's folder; it must not exist."
    )
    parser.add_argument("--config", metavar="FILE", help="YAML options; they override the preset's.")


def _labels(parser: ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="FILE.csv", help="Short for --data_options.labels.")


def _reading(parser: ArgumentParser) -> None:
    _labels(parser)
    parser.add_class_arguments(ReadingConfig)


def _recipe(parser: ArgumentParser, command: str, options: type) -> None:
    _new_run(parser)
    parser.add_argument(
        "--encoder", metavar="RUN", help="Start from this run's weights, size and preprocessing."
    )
    parser.add_argument("--preset", help=f"One of {', '.join(presets_for(command))}. Flags override it.")
    _labels(parser)
    parser.add_class_arguments(options)


def _trained(parser: ArgumentParser) -> None:
    parser.add_argument("run", help="A run's folder.")
    parser.add_argument("--accelerator", type=Accelerator, default="auto", help="Where to compute.")
    _reading(parser)


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", help="A new folder for the results; by default pointops-demo."
    )
    parser.add_argument("--video", type=bool, default=False, help="PointCMP on moving shapes instead.")


def _inspect(parser: ArgumentParser) -> None:
    parser.add_argument("data", help="A dataset or file.")
    parser.add_argument("--video", type=bool, default=False, help="The samples are videos.")
    _reading(parser)


def _pretrain(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", help="Datasets; their test splits are left out.")
    _recipe(parser, "pretrain", PretrainConfig)


def _finetune(parser: ArgumentParser) -> None:
    parser.add_argument("data", help="A labelled dataset; its test split is left out.")
    _recipe(parser, "finetune", FinetuneConfig)


def _resume(parser: ArgumentParser) -> None:
    parser.add_argument("run", help="A run's folder. Options that are not given stay as they were.")
    parser.add_argument("--data", nargs="+", help="Where the run's datasets are now, if they have moved.")
    parser.add_class_arguments(EngineConfig)


def _evaluate(parser: ArgumentParser) -> None:
    _trained(parser)
    parser.add_argument("data", help="A labelled dataset; its classes are matched to the run's by name.")
    parser.add_argument("--votes", type=int, default=1, help="Average over so many seeded, augmented draws.")
    parser.add_argument(
        "--split",
        type=Literal["test", "validation", "train", "all"],
        default="test",
        help="The part of the data; validation is what the run held out.",
    )


def _predict(parser: ArgumentParser) -> None:
    _trained(parser)
    parser.add_argument("files", nargs="+", help="Files of one or more clouds, or videos.")


def _embed(parser: ArgumentParser) -> None:
    _trained(parser)
    parser.add_argument("data", help="A dataset or file.")
    parser.add_argument("--out", required=True, metavar="FILE.npz", help="It must not exist.")
    parser.add_argument("--split", type=Split, default="all", help="The part of the data.")


def _explain(parser: ArgumentParser) -> None:
    _trained(parser)
    parser.add_argument("data", help="A dataset, with or without labels, or one file.")
    parser.add_argument("--out", required=True, metavar="FILE.html", help="It must not exist.")
    parser.add_argument("--compare", nargs="+", metavar="RUN", help="Other runs to show beside it.")
    parser.add_argument("--figures", metavar="DIR", help="Also save each figure as PNG, PDF and numbers.")
    parser.add_argument("--limit", type=int, default=LIMIT, help="Use at most so many samples.")
    parser.add_argument(
        "--up", type=Axis, help="The data's vertical axis: by default z, or -y for depth images."
    )


def _import(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="A .pth or .pt file, pretrained or fine-tuned.")
    _new_run(parser)
    parser.add_argument("--preset", required=True, help="The recipe that the checkpoint was trained with.")
    parser.add_argument("--classes", metavar="FILE", help="Class names, one per line, if not the preset's.")


COMMANDS = {
    "demo": Command(_demo, "report:demo", print_scores),
    "inspect": Command(_inspect, "training:inspect", print_inspection),
    "pretrain": Command(_pretrain, "training:pretrain"),
    "finetune": Command(_finetune, "training:finetune"),
    "resume": Command(_resume, "training:resume"),
    "evaluate": Command(_evaluate, "training:evaluate", print_scores),
    "predict": Command(_predict, "training:predict", print_predictions),
    "embed": Command(_embed, "training:embed"),
    "explain": Command(_explain, "report:explain"),
    "import": Command(_import, "training:import_checkpoint"),
}
