"""The processes of one job: one, or as many as torchrun or `accelerate launch` started."""

import atexit
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import Tensor

from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import LOCK_FILE, full_disk_explained, locked

T = TypeVar("T")

# Others wait while one process builds a token table or encodes the last shard.
_PATIENCE_HOURS = 24
# A network file system may go on denying a new file for this long.
_SECONDS_TO_APPEAR = 60


class Processes:
    def __init__(self, device: str | torch.device | None = None) -> None:
        self.device = choose_device(device)
        self._several = int(os.environ.get("WORLD_SIZE", "1")) > 1
        if self._several and self.device.type == "mps":
            raise BibridgeError(
                "Several processes cannot share an Apple GPU. Start one, or add --device cpu."
            )
        self.accelerator = self.new_accelerator()
        if self._several and self.device.type != "cpu":
            self.device = self.accelerator.device
        if self._several:
            atexit.register(_leave_group)
        self.rank, self.count = self.accelerator.process_index, self.accelerator.num_processes

    def new_accelerator(self, **options: Any) -> Accelerator:
        """Accelerate's state is global and fixed once made, so device and precision are handled apart."""
        on_cpus = self._several and self.device.type == "cpu"
        handlers = [
            InitProcessGroupKwargs(
                backend="gloo" if on_cpus else "nccl", timeout=timedelta(hours=_PATIENCE_HOURS)
            ),
            # Some settings leave weights unused, as a flow does the source's way in. Buffers never change.
            DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
        ]
        return Accelerator(
            cpu=on_cpus,
            device_placement=False,
            mixed_precision="no",
            kwargs_handlers=handlers if self._several else None,
            **options,
        )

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
        with full_disk_explained(folder), ExitStack() as stack:
            self.on_main(lambda: stack.enter_context(locked(folder)))
            self.on_each(lambda: None if self.is_main else self._require_shared(folder))
            yield

    def _require_shared(self, folder: Path) -> None:
        deadline = time.monotonic() + _SECONDS_TO_APPEAR
        while not (folder / LOCK_FILE).exists():
            if time.monotonic() > deadline:
                raise BibridgeError(
                    f"Process {self.rank} cannot see {folder}. Put --out on a file system that all nodes share."
                )
            time.sleep(0.1)


def _leave_group() -> None:
    """Left to the interpreter's own shutdown, the group's threads can abort a job that has succeeded."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
