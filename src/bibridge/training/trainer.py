"""The training loop: when to learn, report, save and stop."""

import signal
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.core.direction import Direction
from bibridge.data.batches import Batch, TrainingData
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import save_model
from bibridge.runtime.allocator import keeping_all_freed_memory
from bibridge.runtime.console import console, progress_bar, say
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.processes import Processes
from bibridge.runtime.shortages import is_out_of_memory
from bibridge.runtime.signals import caught_signals
from bibridge.training.checkpoints import (
    RunProgress,
    list_checkpoints,
    load_checkpoint,
    newest_sound_checkpoint,
    save_checkpoint,
)
from bibridge.training.compiling import is_compiler_error
from bibridge.training.learner import Learner, NotFinite
from bibridge.training.log import LossLog
from bibridge.training.objective import ExtraLoss
from bibridge.training.run_folder import RunFolder
from bibridge.training.sharding import gathered
from bibridge.training.trackers import Tracker

_STEPS_PER_LOG_LINE = 25
_REPORTS = 10
_SECONDS_PER_CHECKPOINT = 60
_LARGEST_SHARE_SPENT_SAVING = 0.02


Preview = Callable[[BridgeModel, int], Path]
"""Saves a picture of samples at a step, and says where."""


@dataclass(frozen=True)
class Hooks:
    """What a task or a user adds to a run."""

    preview: Preview | None = None
    extra_loss: ExtraLoss | None = None
    after_step: Callable[[BridgeModel, RunProgress, float, dict[str, float]], bool] | None = None
    """Gets the share of the budget that is spent and the losses, on the main process. True ends the run."""
    calibration: Callable[[BridgeModel], dict[str, Any]] = lambda _: {}
    """Measures the finished model, for its history."""


class Trainer:
    def __init__(
        self,
        model: BridgeModel,
        data: TrainingData,
        recipe: Recipe,
        folder: RunFolder,
        processes: Processes,
        hooks: Hooks,
    ) -> None:
        self.data, self.settings, self.folder, self.processes = data, recipe.train, folder, processes
        self.model, self.recipe, self.hooks = model, recipe, hooks
        self.learner = Learner(self.model, recipe, processes, hooks.extra_loss)
        self.progress = RunProgress()
        self._best: dict[str, Tensor] = {}
        if checkpoint := processes.on_main(lambda: newest_sound_checkpoint(folder.checkpoints)):
            self.progress, groups = load_checkpoint(checkpoint)
            self.learner.load_state_dict(groups)
            if self.settings.patience:
                self._best = groups.get("best", {})
            else:
                # Nothing would replace an earlier best, which would be saved in place of all that follows.
                self.progress = replace(
                    self.progress, best_step=None, best_loss=None, validations_since_best=0
                )
        if self.progress.has_extra_loss and not (hooks.extra_loss or self._finished):
            raise BibridgeError(
                f"{folder.root} was trained with an extra_loss, which is not saved. "
                "Pass it again, or one that returns zero to go on without it."
            )
        self.progress.has_extra_loss |= hooks.extra_loss is not None
        self._log: LossLog | None = None
        self._saved_at, self._saving_took = self.progress.seconds, 0.0

    def run(self) -> BridgeModel:
        """Train until the budget is spent. After Ctrl-C or SIGTERM, save and pass the signal on."""
        self._introduce()
        with ExitStack() as stack:
            self.processes.on_main(lambda: self._open_log(stack))
            signals = stack.enter_context(caught_signals())
            stopped_by = self._loop(signals)
            self._save()
        if stopped_by:
            say(f"Stopped at step {self.progress.step:,} and saved. Run the same command again to go on.")
            raise KeyboardInterrupt if stopped_by == signal.SIGINT else SystemExit(128 + stopped_by)
        if self._best:
            say(f"Kept step {self.progress.best_step:,}, which had the lowest validation loss.")
        say(f"Trained for {self.progress.step:,} steps in {self.progress.seconds / 60:.1f} minutes.")
        model = self.learner.replicas.finished_model(self._best)
        if facts := self.processes.on_main(lambda: self.hooks.calibration(model)):
            model.history |= facts
            self.processes.on_main(lambda: save_model(model, self.folder.root))
        return model

    def _open_log(self, stack: ExitStack) -> None:
        folder, step, tracker = self.folder.progress, self.progress.step, None
        if self.settings.tracker:
            tracker = stack.enter_context(closing(Tracker(self.recipe, folder, step)))
        self._log = LossLog(folder, step, tracker)

    @property
    def _spent(self) -> float:
        """The share of the budget."""
        if self.settings.minutes:
            return self.progress.seconds / (60 * self.settings.minutes)
        assert self.settings.steps
        return self.progress.step / self.settings.steps

    @property
    def _finished(self) -> bool:
        return self._spent >= 1 or self._out_of_patience

    @property
    def _out_of_patience(self) -> bool:
        patience = self.settings.patience
        return patience is not None and self.progress.validations_since_best >= patience

    def _introduce(self) -> None:
        step, settings = self.progress.step, self.settings
        if self._finished:
            limits = ["budget"] * (self._spent >= 1) + ["train.patience"] * self._out_of_patience
            return say(
                f"{self.folder.root} has finished training. "
                f"A larger {' and '.join(limits)} would go on from step {step:,}."
            )
        weights = sum(weight.numel() for weight in self.model.predictor.parameters())
        budget = f"{settings.minutes:g} minutes" if settings.minutes else f"{settings.steps:,} steps"
        where = str(self.processes.device) + (
            f" and {self.processes.count - 1} more" * (self.processes.count > 1)
        )
        verb = f"Resuming from step {step:,}:" if step else "Training"
        say(f"{verb} {weights / 1e6:.1f}M parameters on {where} for {budget}. Watch {self.folder.progress}.")

    def _loop(self, signals: list[int]) -> int:
        """Returns the signal that stopped it, or 0."""
        progress, began = self.progress, time.monotonic() - self.progress.seconds
        with progress_bar() as bar, closing(self._batches()) as batches, keeping_all_freed_memory():
            task = bar.add_task("Training", total=1.0)
            bar.update(task, completed=self._spent)
            while not self._finished:
                spent, asked = self._spent, time.monotonic()
                batch = next(batches)
                waited = time.monotonic() - asked
                losses = self._learn(batch)
                progress.step += 1
                progress.seconds, stopped_by = self._agree(time.monotonic() - began, signals)
                bar.update(task, completed=self._spent, description=f"Step {progress.step:,}")
                if self._log:
                    self._log.add(
                        {f"train/{name}": loss for name, loss in losses.items()} | {"data_wait": waited}
                    )
                self._record(spent)
                if stopped_by or self._asked_to_stop(losses):
                    return stopped_by
                if self._checkpoint_is_due():
                    self._save()
        return 0

    def _asked_to_stop(self, losses: dict[str, float]) -> bool:
        if (after_step := self.hooks.after_step) is None:
            return False
        return self.processes.on_main(
            lambda: after_step(self.model, self.progress, min(1, self._spent), losses)
        )

    def _batches(self) -> Generator[Batch, None, None]:
        """Reads one batch ahead, into memory that a GPU can fetch by itself."""

        def take(positions: np.ndarray) -> Batch:
            batch, device = self.data.train.take(positions), self.processes.device
            if device.type != "cuda":
                return batch
            with torch.cuda.device(device):
                return batch.pinned()

        positions = map(self.learner.my_positions, count(self.progress.step))
        if not getattr(self.data.train, "reads_ahead", True):
            yield from map(take, positions)
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(take, next(positions))
            for following in positions:
                ready, coming = coming, reader.submit(take, following)
                yield ready.result()

    def _learn(self, batch: Batch) -> dict[str, float]:
        try:
            return self.learner.learn(batch, self.progress.step, self._spent)
        except NotFinite as error:
            saved = list_checkpoints(self.folder.checkpoints)
            kept = (
                f"The last good checkpoint, {saved[-1]}, is kept." if saved else "Nothing had been saved yet."
            )
            raise BibridgeError(
                f"Training stopped at step {self.progress.step + 1:,}: {error}. {kept} "
                "Try lower values of train.learning_rate and train.muon_learning_rate."
            ) from None
        except Exception as error:
            if is_out_of_memory(error):
                raise BibridgeError(
                    f"{self.processes.device} ran out of memory. The same batch fits in smaller passes: "
                    f"add --set train.micro_batch={max(1, (self.settings.micro_batch or len(batch)) // 2)}."
                ) from None
            if not is_compiler_error(error):
                raise
            raise BibridgeError(
                f"torch.compile failed ({first_line(error)}). Add --set train.compile=false to train without it."
            ) from error

    def _agree(self, seconds: float, signals: list[int]) -> tuple[float, int]:
        """One clock and one decision to stop, since a process that went on alone would hang."""
        mine = [seconds * self.processes.is_main, signal.SIGINT in signals, signal.SIGTERM in signals]
        seconds, interrupted, terminated = self.processes.sum(
            torch.tensor(mine, dtype=torch.float64)
        ).tolist()
        return seconds, signal.SIGTERM if terminated else signal.SIGINT if interrupted else 0

    def _record(self, spent_before: float) -> None:
        step, every = self.progress.step, self.settings.validate_every
        reports = _REPORTS if step >= _STEPS_PER_LOG_LINE * self._spent * _REPORTS else 1
        milestone = int(self._spent * reports) > int(spent_before * reports)
        validating = self._spent >= 1 or (step % every == 0 if every else milestone)
        validation = self._validate() if validating else {}
        reporting = milestone or self._finished
        if validating or reporting or step % _STEPS_PER_LOG_LINE == 0:
            with self.learner.replicas.showing() if reporting and self.hooks.preview else nullcontext():
                self.processes.on_main(lambda: self._write_log(validation, reporting))

    def _write_log(self, validation: dict[str, float], reporting: bool) -> None:
        assert self._log is not None
        step, seconds = self.progress.step, self.progress.seconds
        record = self._log.flush(step, seconds, {f"validation/{k}": v for k, v in validation.items()})
        if reporting:
            self._log.plot(self._finished)
            if self.hooks.preview:
                self._log.show(self.hooks.preview(self.model, step), step)
            if not console.is_terminal:
                losses = ", ".join(f"{name} {value:.3g}" for name, value in record.items() if "/" in name)
                left = seconds * max(0.0, 1 / self._spent - 1) / 60
                say(f"Step {step:,}, at most {left:.1f} minutes left: {losses}")

    def _validate(self) -> dict[str, float]:
        if self.data.validation is None:
            return {}
        losses, progress = self.learner.validate(self.data.validation), self.progress
        if self.settings.patience:
            loss = sum(losses.get(str(direction), 0.0) for direction in Direction)
            progress.validations_since_best += 1
            if progress.best_loss is None or loss < progress.best_loss:
                progress.best_step, progress.best_loss, progress.validations_since_best = (
                    progress.step,
                    loss,
                    0,
                )
                self._best = {name: value.clone() for name, value in self.learner.replicas.average().items()}
        return losses

    def _checkpoint_is_due(self) -> bool:
        if every := self.settings.checkpoint_every:
            return self.progress.step % every == 0
        interval = max(_SECONDS_PER_CHECKPOINT, self._saving_took / _LARGEST_SHARE_SPENT_SAVING)
        return self.progress.seconds - self._saved_at >= interval

    def _save(self) -> None:
        began, progress = time.monotonic(), self.progress
        groups = self.learner.state_dict()
        if self._best:
            groups["best"] = gathered(self._best, self.processes.is_main)

        def write() -> float:
            if not all(weight.isfinite().all() for weight in groups["weights"].values()):
                raise BibridgeError(
                    f"Training stopped at step {progress.step:,}: the weights are not finite. Earlier checkpoints "
                    "are kept. Try lower values of train.learning_rate and train.muon_learning_rate."
                )
            save_checkpoint(self.folder.checkpoints, progress, groups)
            self.model.record(progress.best_step or progress.step, progress.seconds / 60)
            save_model(self.model, self.folder.root, groups.get("best") or groups["average"])
            return time.monotonic() - began

        self._saved_at, self._saving_took = self.progress.seconds, self.processes.on_main(write)
