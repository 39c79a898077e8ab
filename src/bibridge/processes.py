"""The processes of one job: one, or as many as torchrun or `accelerate launch` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import Tensor

from bibridge.devices import choose_device
from bibridge.errors import BibridgeError
from bibridge.files import locked

T = TypeVar("T")

# Others wait while one process builds a token table or encodes the last shard.
_PATIENCE_HOURS = 24


class Processes:
    def __init__(self, device: str | torch.device | None = None) -> None:
        self.device = choose_device(device)
        several = int(os.environ.get("WORLD_SIZE", "1")) > 1
        on_cpus = several and self.device.type == "cpu"
        group = InitProcessGroupKwargs(
            backend="gloo" if on_cpus else "nccl", timeout=timedelta(hours=_PATIENCE_HOURS)
        )
        # Accelerate's state is global and fixed once made, so device and precision are handled apart.
        self.accelerator = Accelerator(
            cpu=on_cpus,
            device_placement=False,
            mixed_precision="no",
            kwargs_handlers=[group] if several else None,
        )
        if several and not on_cpus:
            self.device = self.accelerator.device
        self.rank, self.count = self.accelerator.process_index, self.accelerator.num_processes

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        return (
            values
            if self.count == 1
            else self.accelerator.reduce(values.to(self.device), "sum").to(values.device)
        )

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        torch.distributed.all_gather_object(values, value)
        return values

    def on_each(self, job: Callable[[], T]) -> list[T]:
        """Every process's result. If one fails for a reason that a user can mend, all raise it."""
        if self.count == 1:
            return [job()]
        try:
            outcome: tuple[Any, Exception | None] = (job(), None)
        except (BibridgeError, OSError) as error:
            outcome = (None, error if isinstance(error, OSError) else BibridgeError(str(error)))
        outcomes = self.gather(outcome)
        for _, failure in outcomes:
            if failure is not None:
                raise failure
        return [result for result, _ in outcomes]

    def on_main(self, job: Callable[[], T]) -> T:
        """The main process does the job while the others wait, and all get its result."""
        return self.on_each(lambda: job() if self.is_main else None)[0]  # type: ignore[return-value]

    @contextmanager
    def locking(self, folder: Path) -> Iterator[None]:
        """Hold the folder's lock for the whole job."""
        with ExitStack() as stack:
            self.on_main(lambda: stack.enter_context(locked(folder)))
            yield
