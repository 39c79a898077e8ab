"""The folder of a comparison, whatever its data: a model folder a method, and `shared/` for the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bibridge.console import say
from bibridge.files import atomic, read_versioned, remove_partials, require_empty, write_json
from bibridge.processes import Processes
from bibridge.training.run_folder import RunFolder
from bibridge.workflows.methods import Method

FORMAT_VERSION = 1


class ComparisonFolder:
    def __init__(self, root: Path, processes: Processes) -> None:
        self.root, self.processes = root, processes
        self.shared = root / "shared"
        self._header = self.shared / "comparison.json"
        if not self._header.is_file():
            require_empty(root, "a bibridge comparison")

    def header(self) -> dict[str, Any]:
        """What the comparison being resumed was started with. Empty for a new one."""
        return read_versioned(self._header, "comparison", FORMAT_VERSION) if self._header.is_file() else {}

    @contextmanager
    def writing(self, header: Mapping[str, Any]) -> Iterator[None]:
        """Be the folder's only job. `header` is kept if the comparison is new."""

        def begin() -> None:
            remove_partials(self.root)
            if not self._header.is_file():
                with atomic(self.shared) as scratch:
                    write_json(scratch / self._header.name, {"format_version": FORMAT_VERSION, **header})

        with self.processes.locking(self.root):
            self.processes.on_main(begin)
            yield

    def model(self, method: Method) -> Path:
        return self.root / method.name

    @property
    def has_learned(self) -> bool:
        return any(RunFolder(path).has_checkpoint for path in self.root.iterdir() if path.is_dir())

    def train_each(self, methods: Sequence[Method], train: Callable[[Method, Path], object]) -> None:
        """`train` must resume, and so do nothing for a method that has spent its budget."""
        for number, method in enumerate(methods, start=1):
            say(f"Method {number} of {len(methods)}: {method.name}.")
            train(method, self.model(method))
