"""From a command's words to its function, and from its result to standard output."""

import torch
from _pointops_launcher.overview import COMMANDS as SUMMARIES

from ..training.devices import launcher
from .arguments import Argument, help_text, parse
from .commands import COMMANDS
from .printing import print_json
from .tuning import freeze_imports, keep_freed_memory


def run(name: str, words: list[str], own_process: bool) -> None:
    command = COMMANDS[name]
    arguments = command.arguments()
    if command.show:
        arguments.append(Argument("json", "Print JSON instead of text.", switch=True))
    if {"-h", "--help", "--help-all"}.intersection(words):
        usual = None if "--help-all" in words else command.usual.split()
        print(help_text(name, SUMMARIES[name], command.example, arguments, usual))
        return
    given = parse(words, arguments)
    show = print_json if given.pop("json", False) else command.show
    if own_process:
        freeze_imports()
        keep_freed_memory(large_blocks=name in ("pretrain", "finetune", "resume", "demo"))
    try:
        result = command.function(**given)
    except torch.OutOfMemoryError as error:
        raise ValueError("out of GPU memory; --accumulate N splits a training batch into N passes") from error
    if show and not ((place := launcher()) and place.rank):  # of several processes, only the first prints
        show(result)
