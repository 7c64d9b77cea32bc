"""The commands as functions. Their keyword arguments are the command line's options."""

from .commands.embed import embed
from .commands.evaluate import evaluate
from .commands.export import export
from .commands.finetune import finetune
from .commands.import_checkpoint import import_checkpoint
from .commands.inspect import inspect
from .commands.predict import predict
from .commands.pretrain import pretrain
from .commands.resume import resume

__all__ = [
    "embed",
    "evaluate",
    "export",
    "finetune",
    "import_checkpoint",
    "inspect",
    "predict",
    "pretrain",
    "resume",
]
