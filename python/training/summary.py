"""What a run says when it starts."""

from textwrap import fill

import numpy as np
import torch

from ..data import Clouds, Inputs
from ..data.formats.fields import common_name
from ..models import Task
from .devices import Devices
from .options import FinetuneOptions
from .run import Run
from .text import counted


@torch.no_grad()
def summary(
    run: Run,
    task: Task,
    options: FinetuneOptions,
    train: Clouds,
    inputs: Inputs,
    held_out: int,
    devices: Devices,
) -> str:
    """What the options came to."""
    description, encoder = run.description, task.encoder
    parameters = sum(parameter.numel() for parameter in encoder.parameters())
    preset = (
        f"preset {description.preset}" if description.preset else "no preset (for a CPU, try --preset tiny)"
    )
    noun = train.noun.removesuffix("s")
    data = counted(len(train), noun)
    if encoder.cutting.noun != train.noun:
        data += f" in {len(inputs):,} {encoder.cutting.noun}"
    facts = {
        "start": str(Run(description.encoder)) if description.encoder else "random weights",
        "model": f"{description.backbone} of {parameters / 1e6:.2f}M parameters, {preset}",
        "data": f"{data}; {counted(held_out, noun)} held out" if held_out else data,
        "taken as": _taken_as(run, task),
        "channels": _channels(encoder.channels, train),
        "ignores": _ignored(train) if task.per_point else "",
    }
    if turned := set(train.axes.tolist()) - {"", train.up}:
        facts["up axis"] = f"turned from {' and '.join(sorted(turned))} to {train.up}"
    if task.steps:
        steps = len(inputs) // options.batch_size * options.repeats * options.epochs
        repeats = f", each {options.repeats} times through the data" if options.repeats > 1 else ""
        schedule = [
            counted(options.epochs, "epoch") + repeats,
            f"{counted(steps, 'step')} in batches of {options.batch_size}",
            f"lr {options.lr:g} after a warm-up of {options.warmup:.0%}",
        ]
        if options.unfreeze_epoch:
            schedule.append(f"backbone frozen for {counted(options.unfreeze_epoch, 'epoch')}")
        if description.derived.get("augment.rotate") == {"asked": "auto"}:
            axis = description.options["augment"]["rotate"]
            facts["headings"] = (
                "along the axes, and kept"
                if axis == "none"
                else f"any, so training turns clouds about {axis}"
            )
        facts["schedule"] = "; ".join(schedule + task.facts())
        facts["device"] = (
            f"{options.precision_on(devices.device)} on {devices.processes} x {devices.device.type}"
        )
    lines = [
        fill(
            fact,
            80,
            initial_indent=f"  {name:10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for name, fact in facts.items()
        if fact
    ]
    some = encoder.preprocess(inputs.batch(np.linspace(0, len(inputs) - 1, 8).astype(int)), random=False)
    return "\n".join(
        [f"{run}: {description.task}", *lines, *(f"  {line}" for line in encoder.backbone.remarks(some))]
    )


def _taken_as(run: Run, task: Task) -> str:
    scenes = run.description.options["scenes"]
    if scenes["cut"]:
        return (
            f"scenes, cut into columns of radius {scenes['radius']:.3g} (--scenes.cut false takes them whole)"
        )
    return "whole objects (--scenes.cut true cuts them as scenes)" if task.per_point else ""


def _ignored(train: Clouds) -> str:
    sample, code, count = train.store.index.tally.T
    own = np.isin(sample, train.where)
    return ", ".join(
        f"label {label} ({counted(int(count[own & (code == label)].sum()), 'point')})"
        for label in train.config.ignore_labels or []
    )


def _channels(used: list[str], train: Clouds) -> str:
    taken = [common_name(name) for name in (*used, train.config.point_labels or "")]
    left = [name for name in train.store.index.fields if name not in taken]
    if not used and not left:
        return ""
    return f"uses {', '.join(['xyz', *used])}" + (
        f"; leaves {', '.join(left)} (see --channels)" if left else ""
    )
