"""The commands as functions. Their keyword arguments are the command line's options."""

from .evaluation import evaluate
from .finetuning import finetune
from .importing import import_checkpoint
from .prediction import embed, predict
from .pretraining import pretrain
from .reading import inspect
from .resuming import resume

__all__ = ["embed", "evaluate", "finetune", "import_checkpoint", "inspect", "predict", "pretrain", "resume"]
