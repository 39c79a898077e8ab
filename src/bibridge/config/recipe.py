"""The typed configuration of a run. The defaults here are the laptop's; docs/recipes.md explains each."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
ProperShare = Annotated[float, Field(ge=0, lt=1)]
Sampler = Literal["euler", "bridge", "multistep", "probability-flow"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class TransportSettings(Settings):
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
    kind: Literal["ditxa", "vector-dit", "mlp"] = "ditxa"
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
    label_dropout: ProperShare = 0.0
    repa_width: NonNegativeInt = 0
    repa_block: NonNegativeInt = 0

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
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}) and of 4")
        if self.repa_width and self.repa_block >= self.depth:
            raise ValueError(f"repa_block ({self.repa_block}) must be below depth ({self.depth})")
        if self.kind == "ditxa" and not (self.cross_attention or self.source_as_input or self.source_mlp):
            raise ValueError("the source needs a way in: cross_attention, source_as_input or source_mlp")
        return self


class SamplingSettings(Settings):
    sampler: Sampler = "multistep"
    steps: PositiveInt = 20
    guidance: NonNegativeFloat = 0.0
    guided_share: Annotated[float, Field(gt=0, le=1)] = 0.6
    fresh_noise: Share = 0.0
    path_steps: PositiveInt = 50
    largest_noise: PositiveFloat = 60.0
    smallest_noise: PositiveFloat = 0.02
    trim_margins: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.smallest_noise >= self.largest_noise:
            raise ValueError("smallest_noise must be below largest_noise")
        return self


class TextSettings(Settings):
    model: str | None = None
    tokens: PositiveInt | None = None
    vocabulary: Annotated[int, Field(ge=256)] = 4096
    whiten: bool = True
    decoder: Literal["nearest", "trained"] = "nearest"


class ImageSettings(Settings):
    vae: str | None = None
    size: PositiveInt = 32
    grid: PositiveInt | None = None
    channels: PositiveInt = 64
    smallest_side: PositiveInt = 1


class RepaSettings(Settings):
    weight: NonNegativeFloat = 0.0
    model: str = "facebook/dinov2-small"
    share: Annotated[float, Field(gt=0, le=1)] = 0.15
    image_size: PositiveInt = 224
    of_reconstructions: bool = False


class DataSettings(Settings):
    validation_share: ProperShare = 0.01
    image_column: str | None = None
    text_column: str | None = None
    image_root: str | None = None
    dino_folder: str | None = None
    """The REPA features that go with one of the authors' encoded folders."""


class HoldOutSettings(Settings):
    validation_share: ProperShare = 0.1
    test_share: ProperShare = 0.1
    split_seed: NonNegativeInt = 0
    """Apart from train.seed, so that runs with different seeds are tested on the same data."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share must leave something to train on")
        return self


class CellSettings(HoldOutSettings):
    time_key: str | None = None
    from_time: str | None = None
    to_time: str | None = None
    clone_key: str | None = None
    label_key: str | None = None
    context_key: str | None = None
    split_key: str | None = "split"
    rep: str | None = None
    layer: str | None = None
    expression: Literal["auto", "counts", "logged"] = "auto"
    genes: PositiveInt = 2000
    components: PositiveInt = 64
    protocol: Literal["clean", "paper"] = "clean"


class TableSettings(HoldOutSettings):
    source: str | None = None
    target: str | None = None
    pair_by: Literal["id", "position"] = "id"
    max_width: PositiveInt = 256
    components: PositiveInt = 64


class TimeSettings(Settings):
    kind: Literal["uniform", "logit-normal", "noise-level"] = "noise-level"
    mean: float = 1.8
    std: PositiveFloat = 1.4
    text_mean: float = 1.6
    text_std: PositiveFloat = 0.9
    margin: Annotated[float, Field(gt=0, lt=0.5)] = 9.9e-4
    shared: bool = False


class TrainSettings(Settings):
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
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = "auto"
    compile: bool | None = None
    checkpoint_every: PositiveInt | None = None
    validate_every: PositiveInt | None = None
    patience: PositiveInt | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps and self.minutes:
            raise ValueError("give a budget in steps or in minutes, not both")
        return self


class Recipe(Settings):
    data: DataSettings = DataSettings()
    text: TextSettings = TextSettings()
    image: ImageSettings = ImageSettings()
    cells: CellSettings = CellSettings()
    tables: TableSettings = TableSettings()
    repa: RepaSettings = RepaSettings()
    transport: TransportSettings = TransportSettings()
    network: NetworkSettings = NetworkSettings()
    times: TimeSettings = TimeSettings()
    train: TrainSettings = TrainSettings()
    sampling: SamplingSettings = SamplingSettings()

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
        if self.sampling.guidance and not self.train.condition_dropout:
            raise ValueError("sampling.guidance needs train.condition_dropout above 0")
        return self
