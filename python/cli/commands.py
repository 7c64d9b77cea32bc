"""Each command's arguments, its example, and the function that they go to."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import report, training
from ..report.material import LIMIT
from ..training.options import READING, DeviceOptions, FinetuneOptions, PretrainOptions, all_groups
from ..training.presets import presets_for
from .arguments import Argument, options_of
from .printing import print_inspection, print_predictions, print_scores


class Command(NamedTuple):
    function: Callable[..., Any]
    example: str
    arguments: Callable[[], list[Argument]]  # called only for the chosen command
    usual: str = ""  # the options, besides the command's own, that the short help shows
    show: Callable[[Any], None] | None = None  # prints the result; such a command also takes --json


RUN = Argument("run", "A run's folder, or builtin.", positional=True)
NEW_RUN = Argument("out", "The new run's folder.", "RUN", required=True)
CONFIG = Argument("config", "YAML options; they override the preset's.", "FILE")
ACCELERATOR = Argument("accelerator", "Where to compute.", "auto|cpu|cuda", default="auto", usual=False)


def _data(text: str, many: bool = False) -> Argument:
    return Argument("data", text, positional=True, many=many)


def _reading() -> list[Argument]:
    return options_of(None, READING)


def _recipe(command: str, options: type) -> list[Argument]:
    return [
        NEW_RUN,
        Argument("encoder", "Start from this run, or from builtin, which comes with pointops.", "RUN"),
        Argument("preset", f"A recipe; tiny suits a CPU. One of {', '.join(presets_for(command))}.", "NAME"),
        CONFIG,
        *options_of(options, all_groups(command)),
    ]


COMMANDS = {
    "demo": Command(
        report.demo,
        "demo --segment",
        lambda: [
            Argument("out", "A new folder for the results.", "DIR", default="pointops-demo"),
            Argument("video", "PointCMP on moving shapes instead.", switch=True),
            Argument("segment", "Label the points of generated scenes instead.", switch=True),
        ],
        show=print_scores,
    ),
    "inspect": Command(
        training.inspect,
        "inspect scans --point_labels classification",
        lambda: [
            _data("A dataset or file."),
            Argument("video", "The samples are videos.", switch=True),
            *_reading(),
        ],
        "labels point_labels",
        print_inspection,
    ),
    "pretrain": Command(
        training.pretrain,
        "pretrain scans --preset tiny --out runs/encoder",
        lambda: [
            _data("Datasets; their val and test splits are left out.", many=True),
            *_recipe("pretrain", PretrainOptions),
        ],
        "method channels video epochs batch_size lr seed mask.ratio accelerator time_limit",
    ),
    "finetune": Command(
        training.finetune,
        "finetune scans --encoder builtin --out runs/classifier",
        lambda: [
            _data("A labelled dataset; its test split is left out."),
            *_recipe("finetune", FinetuneOptions),
        ],
        "labels point_labels ignore_labels channels video epochs batch_size lr validation linear control "
        "accelerator time_limit",
    ),
    "resume": Command(
        training.resume,
        "resume runs/encoder --time_limit 60",
        lambda: [
            RUN,
            Argument("data", "Where the run's datasets are now, if they have moved.", "DATA", many=True),
            *options_of(DeviceOptions, {}),
        ],
        "accelerator precision accumulate compile cuda_graphs tensorboard time_limit save_every",
    ),
    "evaluate": Command(
        training.evaluate,
        "evaluate runs/classifier scans",
        lambda: [
            RUN,
            _data("A labelled dataset; its classes are matched to the run's by name."),
            Argument("votes", "Average over so many seeded, augmented draws.", "N", default=1, convert=int),
            Argument(
                "split",
                "The part of the data; validation is what the run held out.",
                "test|validation|train|all",
                default="test",
            ),
            ACCELERATOR,
            *_reading(),
        ],
        "labels point_labels data_options.scale",
        print_scores,
    ),
    "predict": Command(
        training.predict,
        "predict runs/segmenter tiles --out labelled",
        lambda: [
            RUN,
            Argument("files", "Files or folders of clouds or videos.", positional=True, many=True),
            Argument("out", "For a segmenter, a folder for a labelled copy of each file.", "DIR"),
            Argument("probabilities", "Also give every class's probability.", switch=True),
            ACCELERATOR,
            *_reading(),
        ],
        "data_options.scale data_options.up",
        print_predictions,
    ),
    "embed": Command(
        training.embed,
        "embed builtin scans --out features.npz",
        lambda: [
            RUN,
            _data("A dataset or file."),
            Argument("out", "The new file.", "FILE.npz", required=True),
            Argument("split", "The part of the data.", "train|val|test|all", default="all"),
            ACCELERATOR,
            *_reading(),
        ],
        "labels",
    ),
    "explain": Command(
        report.explain,
        "explain runs/classifier scans --out report.html",
        lambda: [
            RUN,
            _data("A dataset, with or without labels, or one file."),
            Argument("out", "The new page.", "FILE.html", required=True),
            Argument("compare", "Other runs to show beside it.", "RUN", many=True),
            Argument("figures", "Also save each figure as PNG, PDF and numbers.", "DIR"),
            Argument("limit", "Use at most so many samples.", "N", default=LIMIT, convert=int),
            Argument(
                "up", "The vertical axis of the views. By default the data's, or else z.", "x|y|z|-x|-y|-z"
            ),
            ACCELERATOR,
            *_reading(),
        ],
        "labels point_labels",
    ),
    "export": Command(
        training.export,
        "export runs/classifier --out classifier.onnx",
        lambda: [RUN, Argument("out", "The new file.", "FILE.onnx", required=True)],
    ),
    "import": Command(
        training.import_checkpoint,
        "import pretrain.pth --preset pointmae-shapenet --out runs/pointmae",
        lambda: [
            Argument("checkpoint", "A .pth or .pt file, pretrained or fine-tuned.", positional=True),
            NEW_RUN,
            Argument("preset", "The recipe that the checkpoint was trained with.", "NAME", required=True),
            CONFIG,
            Argument("classes", "Class names, one per line, if not the preset's.", "FILE"),
        ],
    ),
}
