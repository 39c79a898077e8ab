"""The typed configuration of a run. The defaults here are the laptop's; docs/recipes.md explains each."""

from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from bibridge.config.settings import EVERY, ProperShare, Settings, Share
from bibridge.runtime.limits import Limit, require_within
from bibridge.runtime.registry import SECTIONS

Section = TypeVar("Section", bound=Settings)
Sampler = Literal["euler", "bridge", "multistep", "probability-flow"]


class TransportSettings(Settings):
    kept = EVERY

    kind: Literal["bridge", "noise-to-data", "flow", "conditional-flow", "diffusion", "regression"] = "bridge"
    schedule: Literal["uniform", "periodic", "cosine"] = "periodic"
    volatility: PositiveFloat = 3.0
    floor: PositiveFloat = 0.05
    cycles: PositiveFloat = 1.0
    source_noise: NonNegativeFloat = 0.0

    @property
    def is_bridge(self) -> bool:
        return self.kind in ("bridge", "noise-to-data")


class NetworkSettings(Settings):
    kept = EVERY
    limits: ClassVar = {"depth": Limit.NETWORK_DEPTH, "width": Limit.NETWORK_WIDTH}

    kind: str = "ditxa"
    depth: PositiveInt = 1
    width: PositiveInt = 128
    heads: PositiveInt = 4
    patch: PositiveInt = 1
    mlp_ratio: PositiveInt = 2
    cross_attention: bool = False
    source_as_input: bool = True
    source_mlp: NonNegativeInt = 768
    output: Literal["endpoint", "raw"] = "endpoint"
    classify_tokens: bool = True
    filter_state: bool = False
    directions: Literal["both", "forward", "reverse"] = "both"
    shared: bool = False
    labels: NonNegativeInt = 0
    label_features: NonNegativeInt = 0
    """How many numbers describe a label, where it is not just an index. A screen of cells sets it."""
    label_dropout: ProperShare = 0.0
    repa_width: NonNegativeInt = 0
    repa_block: NonNegativeInt = 0
    writer_depth: NonNegativeInt = 0
    writer_width: PositiveInt = 128

    @property
    def outputs(self) -> int:
        """For each coordinate: an endpoint is predicted with a variance."""
        return 2 if self.output == "endpoint" else 1

    @property
    def label_rows(self) -> int:
        """The row after the labels stands for a dropped one."""
        return self.labels + (self.label_dropout > 0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = self.depth * self.width**2
        require_within(Limit.NETWORK_SIZE, "depth x width x width", size, "Lower one of them.")
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}) and of 4")
        if self.writer_depth and self.writer_width % self.heads:
            raise ValueError(f"writer_width ({self.writer_width}) must be a multiple of heads ({self.heads})")
        if self.repa_width and self.repa_block >= self.depth:
            raise ValueError(f"repa_block ({self.repa_block}) must be below depth ({self.depth})")
        if self.kind == "ditxa" and not (self.cross_attention or self.source_as_input or self.source_mlp):
            raise ValueError("the source needs a way in: cross_attention, source_as_input or source_mlp")
        return self


class SamplingSettings(Settings):
    free_to_change = EVERY
    limits: ClassVar = dict.fromkeys(("steps", "path_steps"), Limit.SAMPLING_STEPS)

    sampler: Sampler = "multistep"
    steps: PositiveInt = 20
    guidance: NonNegativeFloat = 0.0
    guided_share: Annotated[float, Field(gt=0, le=1)] = 0.6
    fresh_noise: Share = 0.0
    noise_scale: Share = 1.0
    path_steps: PositiveInt = 50
    largest_noise: PositiveFloat = 60.0
    smallest_noise: PositiveFloat = 0.02
    temperature: Annotated[float, Field(ge=0, le=10)] = 1.0
    writer_guidance: Share = 1.0
    drafts: Annotated[int, Field(ge=1, le=64)] = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.smallest_noise >= self.largest_noise:
            raise ValueError("smallest_noise must be below largest_noise")
        return self


class RepaSettings(Settings):
    not_inherited = ("weight",)
    limits: ClassVar = {"image_size": Limit.IMAGE_SIZE}

    weight: NonNegativeFloat = 0.0
    model: str = "facebook/dinov2-small"
    share: Annotated[float, Field(gt=0, le=1)] = 0.15
    image_size: PositiveInt = 224
    of_reconstructions: bool = False


class TimeSettings(Settings):
    kind: Literal["uniform", "logit-normal", "noise-level"] = "noise-level"
    mean: float = 1.8
    std: PositiveFloat = 1.4
    at_source: ProperShare = 0.0
    """The share of the rows that train at the source, where the network gives the expected target in one step."""
    text_mean: float = 1.6
    text_std: PositiveFloat = 0.9
    margin: Annotated[float, Field(gt=0, lt=0.5)] = 9.9e-4
    shared: bool = False


class TrainSettings(Settings):
    free_to_change = (
        *("activation_checkpointing", "checkpoint_every", "compile", "fsdp", "micro_batch", "minutes"),
        *("patience", "precision", "steps", "tracker", "validate_every", "workers"),
    )
    not_inherited = (
        *("checkpoint_every", "compile", "ema_warmup", "jitter", "minutes", "precision", "seed", "steps"),
        *("grow_codecs", "live", "teacher_steps", "tracker", "workers"),
    )
    limits: ClassVar = {
        **dict.fromkeys(
            ("steps", "warmup_steps", "checkpoint_every", "validate_every", "patience"), Limit.TRAINING_STEPS
        ),
        **dict.fromkeys(("batch_size", "micro_batch"), Limit.BATCH),
        "minutes": Limit.TRAINING_MINUTES,
        "teacher_steps": Limit.SAMPLING_STEPS,
        "workers": Limit.WORKERS,
    }

    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    seed: int = 0
    batch_size: PositiveInt = 96
    micro_batch: PositiveInt | None = None
    activation_checkpointing: bool = False
    fsdp: bool = False
    tracker: Literal["tensorboard", "wandb"] | None = None
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    muon_learning_rate: PositiveFloat = 0.015
    decoder_learning_rate: PositiveFloat = 5e-3
    betas: tuple[ProperShare, ProperShare] = (0.9, 0.95)
    weight_decay: NonNegativeFloat = 0.0
    warmup_steps: NonNegativeInt = 50
    cooldown: Share = 0.7
    clip: PositiveFloat = 1.0
    ema: ProperShare = 0.99
    ema_warmup: bool = True
    condition_dropout: ProperShare = 0.1
    feature_dropout: ProperShare = 0.1
    feature_noise: NonNegativeFloat = 0.0
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = "auto"
    compile: bool | None = None
    checkpoint_every: PositiveInt | None = None
    validate_every: PositiveInt | None = None
    patience: PositiveInt | None = None
    live: bool = False
    workers: NonNegativeInt | None = None
    grow_codecs: bool = True
    teacher_steps: Annotated[int, Field(ge=4)] = 10

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps and self.minutes:
            raise ValueError("give a budget in steps or in minutes, not both")
        return self


class Recipe(Settings):
    """The sections that every run has. `recipe_type` adds those of the tasks, codecs and networks."""

    repa: RepaSettings = RepaSettings()
    transport: TransportSettings = TransportSettings()
    network: NetworkSettings = NetworkSettings()
    times: TimeSettings = TimeSettings()
    train: TrainSettings = TrainSettings()
    sampling: SamplingSettings = SamplingSettings()

    def __getitem__(self, kind: type[Section]) -> Section:
        return getattr(self, kind.section)

    def options(self, name: str) -> dict[str, Any]:
        """The own settings of the plug-in of that name, as keywords. Empty where it has none."""
        return dict(getattr(self, name)) if SECTIONS.provider(name) else {}

    def model_sections(self) -> dict[str, dict[str, Any]]:
        """What a trained model keeps of each optional section in which anything is set."""
        return {
            name: section.model_dump(include=set(section.in_model))
            for name, section in self
            if section.in_model and section.model_dump(exclude_defaults=True)
        }

    def recorded(self) -> dict[str, Any]:
        """As JSON, without the sections of plug-ins that are registered but have no part in this run."""
        used = {*self.model_fields_set, self.network.kind}
        idle = {name for name, _ in self if SECTIONS.provider(name) and name not in used}
        return self.model_dump(mode="json", exclude=idle)

    def marked(self, mark: Literal["free_to_change", "kept", "not_inherited"]) -> set[str]:
        """The dotted keys of the settings that their sections list under `mark`."""
        return {
            f"{name}.{key}"
            for name, section in self
            for key in (dict(section) if getattr(section, mark) == EVERY else getattr(section, mark))
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind = self.transport.kind
        if not self.transport.is_bridge:
            needs = {
                "network.output": (self.network.output, "raw"),
                "sampling.sampler": (self.sampling.sampler, "euler"),
                "times.kind": (self.times.kind.replace("logit-normal", "uniform"), "uniform"),
            }
            if wrong := [f"{key} = {needed}" for key, (value, needed) in needs.items() if value != needed]:
                raise ValueError(f"the {kind} transport needs {' and '.join(wrong)}")
        if self.times.shared and self.times.kind == "noise-level":
            raise ValueError("noise-level times differ by direction, so times.shared must be false")
        return self


def recipe_type() -> type[Recipe]:
    """With every section that is registered now."""
    return _with_sections(tuple((name, SECTIONS[name]) for name in SECTIONS.names()))


def default_recipe() -> Recipe:
    return recipe_type()()


@cache
def _with_sections(sections: tuple[tuple[str, type[Settings]], ...]) -> type[Recipe]:
    added: dict[str, Any] = {name: (kind, kind()) for name, kind in sections}
    return create_model("Recipe", __base__=Recipe, **added)
