"""The one training loop.

Everything random in a step follows from (seed, step, rank), and the order of the data from (seed, pass).
So weights, optimiser and step count are all the state there is, and a resumed run continues exactly.
"""

import copy
import math
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from .._platform import SAVE_SIGNALS, STOP_SIGNALS
from ..data import AugmentConfig, Clouds, Inputs
from ..data.inputs import Draw
from ..models import Task
from ..models.analysis import cka_to_pretrained
from .batch_norm import measure_statistics, replaced_buffers
from .devices import Devices
from .inference import validation_scores
from .options import loop_options
from .run import Progress, Run
from .signals import deferred_signals
from .step import Stepper, learning_rate

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

STATISTICS_BATCHES = 16  # BatchNorm is measured on so many, or on four passes over less data
CKA_INPUTS = 64


class Decision(NamedTuple):
    """What all processes have agreed on."""

    interrupt: int  # the signal that any of them has received, or 0
    stop: bool
    save: bool


class Loop:
    def __init__(
        self,
        run: Run,
        task: Task,
        values: dict[str, Any],
        devices: Devices,
        train: Inputs,
        validation: Clouds,
    ) -> None:
        self.options = options = loop_options(values)
        shards = devices.processes * options.accumulate
        if options.batch_size % shards or options.batch_size < 2 * shards:
            raise ValueError(
                f"a batch of {options.batch_size} does not split into {shards} equal parts of 2 or more"
            )
        self.run, self.task, self.devices, self.train, self.validation = run, task, devices, train, validation
        self.stepper = Stepper(task, options, AugmentConfig(**values["augment"]), devices)
        self.per_pass = len(train) // options.batch_size
        self.per_epoch = self.per_pass * options.repeats
        self.steps = self.per_epoch * options.epochs
        self._measured: tuple[int, dict[str, Tensor]] = -1, {}

    def fit(self, progress: Progress, optimizer: dict[str, Any]) -> None:
        """Train from `progress` until the end or the time limit. A signal is raised again after saving."""
        self.progress, self._saved = progress, time.monotonic()
        self.stepper.load_state_dict(optimizer)
        with (
            deferred_signals() as self._signals,
            self._open_board() as self._board,
            self.devices.progress(total=self.steps, initial=progress.step, unit="step") as self._bar,
        ):
            while not progress.finished:
                for interrupt, stop, save in self._epoch():
                    if (stop or save or progress.finished) and self.devices.rank == 0:
                        self.run.save(self.task, progress, self.stepper.state_dict(), self._statistics())
                        self._saved = time.monotonic()
                    if stop and not progress.finished:
                        self.devices.say(
                            f"saved at step {progress.step} of {self.steps}; "
                            f"to continue: pointops resume {self.run}"
                        )
                    if interrupt:
                        self.devices.wait()  # a launcher kills the others when one process exits
                        raise KeyboardInterrupt if interrupt == signal.SIGINT else SystemExit(128 + interrupt)
                    if stop:
                        return

    def _open_board(self) -> AbstractContextManager["SummaryWriter | None"]:
        if not self.options.tensorboard or self.devices.rank > 0:
            return nullcontext()
        from torch.utils.tensorboard import SummaryWriter  # it loads TensorFlow, if that is installed

        # A killed run may have logged epochs beyond its last checkpoint.
        return SummaryWriter(self.run.path / "tensorboard", purge_step=len(self.progress.history) + 1)

    def _draws(self, step: int, rank: int) -> Iterator[Draw]:
        """A process's batches from this step on. The seed decides crops, and the points of large clouds."""
        options = self.options
        while True:
            turn, done = divmod(step, self.per_pass)
            order = np.random.default_rng([options.seed, turn]).permutation(len(self.train))
            batches = order[: self.per_pass * options.batch_size].reshape(
                self.per_pass, self.devices.processes, -1
            )
            yield from ((indices, options.seed << 32 | turn) for indices in batches[done:, rank])
            step += self.per_pass - done

    def _epoch(self) -> Iterator[Decision]:
        """Train the rest of the current epoch, yielding wherever the run may be saved."""
        options, devices, progress = self.options, self.devices, self.progress
        epoch, done = divmod(progress.step, self.per_epoch)
        if options.unfreeze_epoch is not None:
            self.task.encoder.freeze(epoch < options.unfreeze_epoch)
        self.stepper.begin_epoch()

        pending: list[dict[str, Tensor]] = []
        report_every = 1 if devices.device.type == "cpu" else 16  # reading a loss makes a GPU drain its queue
        reported = asked = time.monotonic()
        draws = islice(self._draws(progress.step, devices.rank), self.per_epoch - done)
        for batch in self.train.batches(draws, devices.device):
            self._add("waiting", time.monotonic() - asked)
            devices.seed(options.seed, progress.step, devices.rank)
            pending.append(self.stepper.step(batch, learning_rate(progress.step, self.steps, options)))
            progress.step += 1
            last = progress.step % self.per_epoch == 0
            if last or len(pending) == report_every:
                self._record(pending)
                self._add("seconds", time.monotonic() - reported)
                self._show(epoch)
                if last:
                    self._end_epoch(epoch)
                yield self._agree()
                pending, reported = [], time.monotonic()
            asked = time.monotonic()

    def _statistics(self) -> dict[str, Tensor]:
        """BatchNorm's, for the present weights. Every process measures on the same batches, so all agree."""
        if self._measured[0] != self.progress.step:
            draws = islice(self._draws(0, rank=0), min(STATISTICS_BATCHES, 4 * self.per_pass))
            passes = self.options.accumulate
            pieces = (
                piece
                for batch in self.train.batches(draws, self.devices.device)
                for piece in batch.chunk(passes)
            )
            self.devices.seed(self.options.seed)
            statistics = measure_statistics(
                self.task, lambda raw: self.task.loss(self.stepper.views(raw)), pieces
            )
            self._measured = self.progress.step, statistics
        return self._measured[1]

    def _add(self, name: str, value: float) -> None:
        self.progress.sums[name] = self.progress.sums.get(name, 0) + value

    def _record(self, pending: list[dict[str, Tensor]]) -> None:
        table = torch.stack([torch.stack([step[name] for step in pending]) for name in pending[0]])
        totals = self.devices.total(table.sum(1)) / self.devices.processes
        sums = dict(zip(pending[0], totals.tolist(), strict=True))
        if not math.isfinite(sums["loss"]):
            raise FloatingPointError(
                f"the loss is {sums['loss']} at step {self.progress.step}; {self.run} keeps its last good "
                "checkpoint. Try a lower --lr or --precision fp32"
            )
        for name, value in sums.items():
            self._add(name, value)
        self._add("steps", len(pending))
        self._bar.update(len(pending))

    def _means(self) -> dict[str, float]:
        sums = dict(self.progress.sums)
        steps, seconds, waiting = sums.pop("steps"), sums.pop("seconds"), sums.pop("waiting")
        timing = {"seconds": seconds, "clouds_per_second": steps * self.options.batch_size / seconds}
        return (
            {name: value / steps for name, value in sums.items()} | timing | {"data_wait": waiting / seconds}
        )

    def _rate(self, means: dict[str, float]) -> str:
        return f"{means['clouds_per_second']:.0f} {self.task.encoder.cutting.noun}/s"

    def _show(self, epoch: int) -> None:
        means = self._means()
        self._bar.set_description(f"epoch {epoch + 1}/{self.options.epochs}", refresh=False)
        self._bar.set_postfix_str(f"loss {means['loss']:.4g}, {self._rate(means)}", False)

    def _scores(self) -> dict[str, float]:
        """Of the model as it would be saved now."""
        if not self.options.cka and not (len(self.validation) and self.task.supervised):
            return {}
        with replaced_buffers(self.task, self._statistics()):
            scores = validation_scores(self.task, self.validation, self.devices)
            if self.options.cka:
                pretrained = copy.deepcopy(self.task.encoder)
                pretrained.load_state_dict(self.run.pretrained_weights())
                raw = self.train.batch(np.random.default_rng(0).permutation(len(self.train))[:CKA_INPUTS])
                scores |= cka_to_pretrained(self.task.encoder, pretrained, raw.to(self.devices.device))
        return scores

    def _end_epoch(self, epoch: int) -> None:
        progress, devices, means = self.progress, self.devices, self._means() | self._scores()
        lr = learning_rate(progress.step - 1, self.steps, self.options)
        progress.history.append({"epoch": epoch + 1, "step": progress.step, "lr": lr, **means})
        progress.sums, progress.finished = {}, progress.step == self.steps
        if devices.rank == 0:
            self.run.write_metrics(progress)
        if self._board:
            for name, value in {"lr": lr, **means}.items():
                self._board.add_scalar(name, value, epoch + 1)
            self._board.flush()

        left = tqdm.format_interval(means["seconds"] * (self.options.epochs - epoch - 1))
        hidden = ("seconds", "clouds_per_second", "data_wait", "cka_")
        scores = "  ".join(
            f"{name} {value:.4g}" for name, value in means.items() if not name.startswith(hidden)
        )
        devices.say(f"epoch {epoch + 1}/{self.options.epochs}  {scores}  {self._rate(means)}  {left} left")

    def _agree(self) -> Decision:
        now, limit, received = time.monotonic(), self.options.time_limit, self._signals
        due = self.devices.rank == 0 and now - self._saved >= self.options.save_every
        asked_to_save = [number for number in SAVE_SIGNALS if number in received]
        for number in asked_to_save:
            received.remove(number)
        votes = [
            signal.SIGINT in received,
            any(number in received for number in STOP_SIGNALS),
            limit is not None and now - self.devices.started >= 60 * limit,
            due or bool(asked_to_save),
        ]
        ballot = torch.tensor(votes, dtype=torch.float32, device=self.devices.device)
        sigint, sigterm, late, save = self.devices.total(ballot).bool().tolist()
        return Decision(
            signal.SIGINT if sigint else signal.SIGTERM if sigterm else 0, sigint or sigterm or late, save
        )
