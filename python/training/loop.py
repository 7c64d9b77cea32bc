"""The one training loop.

Everything random in a step follows from (seed, step, rank), and the order of an epoch from (seed, epoch).
So weights, optimiser and step count are all the state there is, and a resumed run continues exactly.
"""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..data import Clips, Clouds
from ..models import Classifier, Task
from .config import FinetuneConfig, TrainConfig
from .drift import drift
from .engine import Engine
from .inference import accuracy
from .process import seed_torch
from .reading import noun
from .run import Progress, save_checkpoint, write_metrics
from .signals import deferred_signals
from .step import Stepper, learning_rate

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class Loop:
    def __init__(
        self,
        run: Path,
        task: Task,
        config: TrainConfig,
        engine: Engine,
        train: Clouds | Clips,
        validation: Clouds,
    ) -> None:
        shards = engine.processes * config.accumulate
        if config.batch_size % shards or config.batch_size < 2 * shards:
            raise ValueError(
                f"a batch of {config.batch_size} does not split into {shards} equal parts of 2 or more"
            )
        self.run, self.task, self.config, self.engine = run, task, config, engine
        self.train, self.validation = train, validation
        self.stepper = Stepper(task, config, engine)
        self.per_epoch = len(train) // config.batch_size
        self.steps = self.per_epoch * config.epochs

    def fit(self, progress: Progress) -> None:
        """Train from `progress` until the end or the time limit. A signal is raised again after saving."""
        self.progress = progress
        self._saved = time.monotonic()
        with (
            deferred_signals() as self._signals,
            self._open_board() as self._board,
            self.engine.progress(total=self.steps, initial=progress.step, unit="step") as self._bar,
        ):
            while not progress.finished:
                for interrupt, stop, save in self._epoch():
                    if (stop or save or progress.finished) and self.engine.rank == 0:
                        save_checkpoint(self.run, self.task, progress, self.stepper.state_dict())
                        self._saved = time.monotonic()
                    if stop and not progress.finished:
                        self.engine.say(
                            f"saved at step {progress.step} of {self.steps}; "
                            f"to continue: pointops resume {self.run}"
                        )
                    if interrupt:
                        self.engine.fabric.barrier()  # a launcher kills the others when one process exits
                        raise KeyboardInterrupt if interrupt == signal.SIGINT else SystemExit(128 + interrupt)
                    if stop:
                        return

    def _open_board(self) -> AbstractContextManager["SummaryWriter | None"]:
        if not self.config.tensorboard or self.engine.rank > 0:
            return nullcontext()
        from torch.utils.tensorboard import SummaryWriter  # it loads TensorFlow, if that is installed

        # A killed run may have logged epochs beyond its last checkpoint.
        return SummaryWriter(self.run / "tensorboard", purge_step=len(self.progress.history) + 1)

    def _epoch(self) -> Iterator[tuple[int, bool, bool]]:
        """Train the rest of the current epoch, yielding `_agree()` wherever the run may be saved."""
        config, engine, progress = self.config, self.engine, self.progress
        epoch, done = divmod(progress.step, self.per_epoch)
        if isinstance(self.task, Classifier) and isinstance(config, FinetuneConfig):
            self.task.freeze_backbone(epoch < (config.unfreeze_epoch or 0))
        self.stepper.begin_epoch()
        order = np.random.default_rng([config.seed, epoch]).permutation(len(self.train))
        batches = order[: self.per_epoch * config.batch_size].reshape(self.per_epoch, engine.processes, -1)

        pending: list[dict[str, Tensor]] = []
        report_every = 1 if engine.device.type == "cpu" else 16  # reading a loss makes a GPU drain its queue
        reported = asked = time.monotonic()
        draws = config.seed << 32 | epoch  # decides crops, and the points drawn from large clouds
        for points, labels in self.train.batches(batches[done:, engine.rank], engine.device, seed=draws):
            self._add("waiting", time.monotonic() - asked)
            seed_torch(config.seed, progress.step, engine.rank)
            pending.append(
                self.stepper.step(points, labels, learning_rate(progress.step, self.steps, config))
            )
            progress.step += 1
            last = progress.step % self.per_epoch == 0
            if last or len(pending) == report_every:
                self._record(pending)
                self._add("seconds", time.monotonic() - reported)
                pending, reported = [], time.monotonic()
                self._show(epoch)
                if last:
                    self._end_epoch(epoch)
                yield self._agree()
            asked = time.monotonic()

    def _add(self, name: str, value: float) -> None:
        self.progress.sums[name] = self.progress.sums.get(name, 0) + value

    def _record(self, pending: list[dict[str, Tensor]]) -> None:
        table = torch.stack([torch.stack([step[name] for step in pending]) for name in pending[0]])
        sums = dict(
            zip(pending[0], (self.engine.total(table.sum(1)) / self.engine.processes).tolist(), strict=True)
        )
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
        timing = {"seconds": seconds, "clouds_per_second": steps * self.config.batch_size / seconds}
        return (
            {name: value / steps for name, value in sums.items()} | timing | {"data_wait": waiting / seconds}
        )

    def _show(self, epoch: int) -> None:
        means = self._means()
        self._bar.set_description(f"epoch {epoch + 1}/{self.config.epochs}", refresh=False)
        self._bar.set_postfix_str(
            f"loss {means['loss']:.4g}, {means['clouds_per_second']:.0f} {noun(self.train)}/s", False
        )

    def _end_epoch(self, epoch: int) -> None:
        progress, engine, means = self.progress, self.engine, self._means()
        if len(self.validation) and isinstance(self.task, Classifier):
            if engine.processes > 1:  # each process has its own BatchNorm statistics; the first's are saved
                for buffer in self.task.buffers():
                    torch.distributed.broadcast(buffer, 0)
            means["validation_accuracy"] = accuracy(self.task, self.validation, engine)
        if isinstance(self.config, FinetuneConfig) and self.config.cka:
            means |= drift(self.run, self.task, self.train, engine.device)
        lr = learning_rate(progress.step - 1, self.steps, self.config)
        progress.history.append({"epoch": epoch + 1, "step": progress.step, "lr": lr, **means})
        progress.sums, progress.finished = {}, progress.step == self.steps
        if engine.rank == 0:
            write_metrics(self.run, progress)
        if self._board:
            for name, value in {"lr": lr, **means}.items():
                self._board.add_scalar(name, value, epoch + 1)
            self._board.flush()

        rate, _ = f"{means.pop('clouds_per_second'):.0f} {noun(self.train)}/s", means.pop("data_wait")
        left = tqdm.format_interval(means.pop("seconds") * (self.config.epochs - epoch - 1))
        scores = "  ".join(f"{name} {value:.4g}" for name, value in means.items() if "cka_" not in name)
        engine.say(f"epoch {epoch + 1}/{self.config.epochs}  {scores}  {rate}  {left} left")

    def _agree(self) -> tuple[int, bool, bool]:
        """The signal that any process has received (or 0), whether to stop, and whether a save is due."""
        now, limit = time.monotonic(), self.config.time_limit
        votes = [
            signal.SIGINT in self._signals,
            signal.SIGTERM in self._signals,
            limit is not None and now - self.engine.started >= 60 * limit,
            self.engine.rank == 0 and now - self._saved >= self.config.save_every,
        ]
        ballot = torch.tensor(votes, dtype=torch.float32, device=self.engine.device)
        sigint, sigterm, late, save = self.engine.total(ballot).bool().tolist()
        return signal.SIGINT if sigint else signal.SIGTERM if sigterm else 0, sigint or sigterm or late, save
