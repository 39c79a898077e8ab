"""What a trained model can do. Each task has a subclass, and a verb that it leaves out is refused."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn

from bibridge.core.direction import Direction
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import require_free
from bibridge.runtime.registry import TASKS, VERBS
from bibridge.sampling.sampling import Choices, Sampling

FATE_SAMPLES = 64
_CAPTIONS = "text and images"


class CellOptions(NamedTuple):
    """`Pipeline.translate` documents them."""

    from_time: str | float | None = None
    to_time: str | float | None = None
    to: Any = None
    counts: bool = False
    smooth: bool | None = None


class Verbs:
    """`Pipeline` documents each verb."""

    instead: ClassVar[str]
    """What to tell a user who has asked for a verb that these lack."""
    varies_to_files: ClassVar[bool] = True
    """Whether variations are pictures or texts, which the command can write."""
    streams = False
    """Whether the caller writes drawings and variations as they come, and so need not hold them all."""
    sampling: ClassVar[type[Sampling]] = Sampling
    """What runs the model where it is varied."""

    def __init__(self, model: BridgeModel) -> None:
        self.model = model

    def for_cells(self, options: CellOptions) -> "Verbs":
        """These verbs, for cells that go where `options` say."""
        given = [
            name for name, value in options._asdict().items() if value is not None and value is not False
        ]
        if flags := [f"--{name.replace('_', '-')}" for name in given]:
            raise BibridgeError(
                f"Only a model of cells takes {' and '.join(flags)}, and this is one of "
                f"{TASKS[self.model.task].description}."
            )
        return self

    def of_pictures(self, scale: float | None = None, interval: float | None = None) -> "Verbs":
        """These verbs, for pictures that are resized by `scale`, or that get an `interval` in place of samples."""
        if scale is not None or interval is not None:
            self._refuse("--scale" if interval is None else "An interval for each pixel", "paired pictures")
        return self

    def imagine(self, prompts: Any, count: int, choices: Choices) -> Iterable[Any]:
        self._refuse("imagine", _CAPTIONS)

    def caption(self, images: Any, choices: Choices) -> list[str]:
        self._refuse("caption", _CAPTIONS)

    def vary(
        self,
        source: Any,
        strength: float,
        count: int,
        as_text: bool,
        reverse: bool,
        choices: Choices,
        mask: Any = None,
    ) -> Any:
        self._refuse("vary", f"{_CAPTIONS}, of pictures, of cells, of tables or of Pairs")

    def edit(self, image: Any, choices: Choices, **change: Any) -> Any:
        self._refuse("edit", f"{_CAPTIONS}, or of pictures")

    def trace(self, source: Any, as_text: bool, choices: Choices, reverse: bool = False) -> list[Any]:
        self._refuse("trace", f"{_CAPTIONS}, or of pictures")

    def translate(self, data: Any, direction: Direction, count: int, choices: Choices) -> Any:
        self._refuse("translate", "tables or cells, or of paired pictures")

    def estimate(self, data: Any, direction: Direction) -> list[Any]:
        self._refuse("estimate", "paired pictures")

    def require_out(self, out: Path, overwrite: bool, data: Any, count: int) -> None:
        """Refuse the `out` of `translate_to_file`, before the work."""
        require_free(out, overwrite, [data])

    def translate_to_file(
        self, data: Any, out: Path, direction: Direction, count: int, choices: Choices, **reading: Any
    ) -> None:
        self._refuse("translate", "tables or cells, or of paired pictures")

    def columns(self, direction: Direction) -> list[str] | None:
        return None

    def fates(self, adata: Any, direction: Direction, count: int, choices: Choices) -> Any:
        self._refuse("fates", "cells")

    def annotate_fates(
        self, cells: Any, direction: Direction, count: int, choices: Choices, **options: Any
    ) -> Any:
        self._refuse("fates", "cells")

    def _refuse(self, verb: str, needed: str) -> NoReturn:
        raise BibridgeError(
            f"{verb} needs a model of {needed}, but this is one of {TASKS[self.model.task].description}. "
            f"Name another with --model, or {self.instead}."
        )


def verbs_of(model: BridgeModel) -> Verbs:
    names = [*(f"{model.task}.{section}" for section in model.config.sections), model.task]
    return (next((VERBS[name] for name in names if name in VERBS), None) or TASKS[model.task].verbs)(model)
