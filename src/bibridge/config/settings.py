"""What every section of a recipe is, and what it says of its own settings."""

from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bibridge.runtime.limits import Limit, require_within

EVERY = ("*",)
Share = Annotated[float, Field(ge=0, le=1)]
ProperShare = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """The tuples name fields of the section, or are EVERY."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    section: ClassVar[str]
    """Its name in a recipe, for a section that a task, a codec or a network owns."""
    free_to_change: ClassVar[tuple[str, ...]] = ()
    """On resuming. These change how a run is carried out, but not what it learns at each step."""
    kept: ClassVar[tuple[str, ...]] = ()
    """By fine-tuning, since the weights or the codecs depend on them."""
    not_inherited: ClassVar[tuple[str, ...]] = ()
    """By fine-tuning, since they belonged to the first run's data, machine or budget."""
    in_model: ClassVar[tuple[str, ...]] = ()
    """Of an optional section, those that the verbs of a trained model read."""
    limits: ClassVar[dict[str, Limit]] = {}
    """Of those settings that have their own. Any other whole number but a seed has `Limit.SETTING`."""

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        for key, value in self:
            is_size = isinstance(value, int) and not key.endswith("seed")
            if value is not None and (is_size or key in self.limits):
                require_within(self.limits.get(key, Limit.SETTING), key, value, "Lower it.")
        return self
