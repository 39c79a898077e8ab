"""The processes of one job: one, or as many as torchrun or `accelerate launch` started."""

import atexit
import copy
import gc
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import LOCK_FILE, locked
from bibridge.runtime.shortages import full_disk_explained

T = TypeVar("T")

# Others wait while one process builds a token table or encodes the last shard.
_PATIENCE = timedelta(hours=24)
# A network file system may go on denying a new file for this long.
_SECONDS_TO_APPEAR = 60
_RENDEZVOUS = ("RANK", "MASTER_ADDR", "MASTER_PORT")


class Processes:
    def __init__(self, device: str | torch.device | None = None) -> None:
        self.device = choose_device(device)
        self.rank, self.count = 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            self._join()

    def _join(self) -> None:
        if self.device.type == "mps":
            raise BibridgeError(
                "Several processes cannot share an Apple GPU. Start one, or add --device cpu."
            )
        if missing := [
            name for name in _RENDEZVOUS if name not in os.environ and not distributed.is_initialized()
        ]:
            raise BibridgeError(
                f"WORLD_SIZE asks for several processes, but {missing[0]} is not set. "
                "Start the job with torchrun, or unset WORLD_SIZE."
            )
        if self.device.type == "cuda":
            if "LOCAL_RANK" in os.environ:
                # NCCL and FSDP work on the current device.
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
            self.device = torch.device("cuda", torch.cuda.current_device())
        if not distributed.is_initialized():
            # Imported later, as torch does by itself, it would keep the group for good in its default arguments.
            import_module("torch.distributed.nn.functional")
            distributed.init_process_group(self._backend, timeout=_PATIENCE)
            atexit.register(_leave_group)
        self.rank, self.count = self.group.rank(), self.group.size()

    @property
    def _backend(self) -> str:
        return "nccl" if self.device.type == "cuda" else "gloo"

    @property
    def group(self) -> "distributed.ProcessGroup":
        """All the processes, where there are several."""
        return _own_group(distributed.group.WORLD, self._backend)

    def replicated(self, module: nn.Module) -> DistributedDataParallel:
        """`module`, with its gradients averaged over the processes."""
        with warnings.catch_warnings():
            # The name that torch now prefers is unknown to older releases.
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
            return DistributedDataParallel(
                module,
                device_ids=[self.device] if self.device.type == "cuda" else None,
                process_group=self.group,
                find_unused_parameters=True,  # A flow, for one, leaves the source's way in unused.
                broadcast_buffers=False,  # They never change.
            )

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def alone(self) -> "Processes":
        """For a job that this process does by itself, and that must not wait for the others."""
        alone = copy.copy(self)
        alone.rank, alone.count = 0, 1
        return alone

    def sum(self, values: Tensor) -> Tensor:
        if self.count == 1:
            return values
        total = values.to(self.device, copy=True)
        distributed.all_reduce(total, group=self.group)
        return total.to(values.device)

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value, group=self.group)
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


@cache
def _own_group(_world: object, backend: str) -> "distributed.ProcessGroup":
    """One for each default group, which may be the caller's, with another backend and less patience."""
    atexit.register(_own_group.cache_clear)
    return distributed.new_group(backend=backend, timeout=_PATIENCE)


def _leave_group() -> None:
    """Left to the interpreter's own shutdown, the group's threads can abort a job that has succeeded."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
    gc.collect()  # The threads end only with the last reference to their group.
