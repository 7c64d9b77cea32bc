"""The model that a new run takes its weights from."""

import hashlib
from dataclasses import fields

from torch import nn

from ..data.layouts.recognition import PathLike
from ..models import Task, load_task
from ..models.description import Description, find_run
from ..models.registry import lookup
from ..models.saving import SAMPLES_FILE, describe, task_of, weights_to_bytes
from .run import Run, Samples


class Source:
    """A run, or a model that was loaded from one and perhaps trained further.

    Attributes:
        name: The run's path, or a hash of the module's weights.
    """

    task: Task

    def __init__(self, encoder: PathLike | nn.Module) -> None:
        if isinstance(encoder, nn.Module):
            self.task, self.description = describe(encoder)
            self.run, self.finished = Run(str(self.description.encoder)), True
            self.samples = self.run.samples if (self.run.path / SAMPLES_FILE).exists() else Samples()
            self.name = hashlib.sha256(weights_to_bytes(self.task.state_dict(), True)).hexdigest()[:16]
        else:
            self.run, self.task = Run(find_run(encoder)), load_task(encoder)
            self.description, self.samples, self.finished = (
                self.run.description,
                self.run.samples,
                self.run.finished,
            )
            self.name = str(self.run.path.absolute())

    def check_fits(self, new: Description) -> None:
        """Refuse options that would give the carried-over weights another shape or meaning."""
        own = task_of(self.description).options
        groups = lookup(new.backbone, "backbone").options
        groups = groups | {name: kind for name, kind in task_of(new).options.items() if own.get(name) is kind}
        clashes = [
            f"{group}.{option.name} {has}, not {wanted}"
            for group, kind in groups.items()
            for option in fields(kind)
            if option.metadata.get("structural")
            and (has := self.description.options[group][option.name])
            != (wanted := new.options[group][option.name])
        ]
        channels, asked = list(self.description.measured.channels), new.options["data_options"]["channels"]
        if asked[: len(channels)] != channels:
            clashes.append(f"the channels {channels}, which must come first in {asked}")
        elif asked != channels and not task_of(new).steps:
            raise ValueError(
                f"a probe cannot learn to use {', '.join(asked[len(channels) :])}, which the encoder "
                f"{self.run} has not seen: fine-tune it, or pretrain with these channels"
            )
        if clashes:
            raise self._misfit(f"it has {'; '.join(clashes)}")

    def start(self, task: Task) -> None:
        try:
            task.start_from(self.task)
        except ValueError as error:
            raise self._misfit(str(error)) from error

    def _misfit(self, cause: str) -> ValueError:
        return ValueError(
            f"the encoder {self.run} does not fit: {cause}. "
            "Leave out --preset and these options to use its own"
        )
