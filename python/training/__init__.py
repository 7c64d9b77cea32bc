"""The commands as functions. Their keyword arguments are the command line's options."""

import importlib
from typing import TYPE_CHECKING, Any

from .evaluation import evaluate
from .importing import import_checkpoint
from .prediction import embed, predict
from .reading import inspect

if TYPE_CHECKING:
    from .finetuning import finetune
    from .pretraining import pretrain
    from .resuming import resume

__all__ = ["embed", "evaluate", "finetune", "import_checkpoint", "inspect", "predict", "pretrain", "resume"]

# These load Fabric and torch's compiler, which the other commands should not wait for.
_ON_DEMAND = {"finetune": ".finetuning", "pretrain": ".pretraining", "resume": ".resuming"}


def __getattr__(name: str) -> Any:
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(_ON_DEMAND[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_ON_DEMAND]
