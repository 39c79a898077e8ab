"""The typed configuration of a run. Each setting's docstring goes into docs/reference.md."""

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
    """The bridge, or a baseline. The last four need the output `raw`, the sampler `euler` and uniform times."""
    schedule: Literal["uniform", "periodic", "cosine"] = "periodic"
    """How the volatility varies with time."""
    volatility: PositiveFloat = 3.0
    """The paper's alpha, or its K."""
    floor: PositiveFloat = 0.05
    """The paper's epsilon, of the periodic schedule."""
    cycles: PositiveFloat = 1.0
    """The paper's k, of the periodic schedule."""
    source_noise: NonNegativeFloat = 0.0
    """Noise that is added once to the start of a flow."""

    @property
    def is_bridge(self) -> bool:
        return self.kind in ("bridge", "noise-to-data")


class NetworkSettings(Settings):
    kept = EVERY
    limits: ClassVar = {"depth": Limit.NETWORK_DEPTH, "width": Limit.NETWORK_WIDTH}

    kind: str = "ditxa"
    """The name of a built-in network, such as `ditxa`, `unet` or `mlp`, or of a plug-in's."""
    depth: PositiveInt = 1
    """The number of blocks. `network.size` sets it with `width` and `heads`."""
    width: PositiveInt = 128
    """The hidden width."""
    heads: PositiveInt = 4
    """The number of attention heads."""
    patch: PositiveInt = 1
    """Latent cells along the side of one of DiTXA's tokens."""
    mlp_ratio: PositiveInt = 2
    """The feed-forward width divided by `width`."""
    cross_attention: bool = False
    """Whether DiTXA attends to the source."""
    source_as_input: bool = True
    """Whether the source is given beside the state."""
    source_mlp: NonNegativeInt = 768
    """The hidden width of an MLP through which DiTXA reads the source, or 0 for none."""
    output: Literal["endpoint", "raw"] = "endpoint"
    """`raw` is the authors' score, velocity or noise."""
    classify_tokens: bool = True
    """Predicts text as token probabilities. It needs the output `endpoint`."""
    filter_state: bool = False
    """Shows the network an image's state through its codec's Wiener filter. It needs `endpoint` and no VAE."""
    directions: Literal["both", "forward", "reverse"] = "both"
    """`forward` is text to image or early to late, and `reverse` the way back."""
    shared: bool = False
    """Uses one network for both directions."""
    labels: NonNegativeInt = 0
    """The number of context labels, which the data sets."""
    label_features: NonNegativeInt = 0
    """How many numbers describe a label, where it is not just an index. A screen of cells sets it."""
    label_dropout: ProperShare = 0.0
    """How often the label is hidden."""
    repa_width: NonNegativeInt = 0
    """The width of the REPA features, which the data sets."""
    repa_block: NonNegativeInt = 0
    """The block that learns the REPA features."""
    writer_depth: NonNegativeInt = 0
    """Above 0, a causal transformer of this depth writes text from left to right. It needs `endpoint`."""
    writer_width: PositiveInt = 128
    """The width of that writer."""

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
    """The model's default sampler."""
    steps: PositiveInt = 20
    """Its default number of network evaluations."""
    guidance: NonNegativeFloat = 0.0
    """Its default guidance."""
    guided_share: Annotated[float, Field(gt=0, le=1)] = 0.6
    """`multistep` guides only this first share of its steps, which is cheaper and about as good."""
    fresh_noise: Share = 0.0
    """How fast `multistep` replaces its noise. 0 is the ODE, and 1 the bridge's SDE."""
    noise_scale: Share = 1.0
    """Multiplies the noise of a path. Below 1, draws are cleaner and less varied."""
    path_steps: PositiveInt = 50
    """The steps of any sampler but the default, of `trace`, and of `vary` and `edit` unless a U-Net draws."""
    largest_noise: PositiveFloat = 60.0
    """The noise level at which `multistep` starts."""
    smallest_noise: PositiveFloat = 0.02
    """The level at which it stops. A narrower range gives less varied samples."""
    temperature: Annotated[float, Field(ge=0, le=10)] = 1.0
    """Of a writer. At 0 it takes the likeliest token."""
    writer_guidance: Share = 1.0
    """The share of `guidance` that a writer uses."""
    repeats: bool = True
    """Whether a writer may repeat a run of three tokens, as a small one does endlessly in free text."""
    drafts: Annotated[int, Field(ge=1, le=64)] = 1
    """A writer draws this many texts, and keeps the one that shares most with the others."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.smallest_noise >= self.largest_noise:
            raise ValueError("smallest_noise must be below largest_noise")
        return self


class RepaSettings(Settings):
    not_inherited = ("weight",)
    limits: ClassVar = {"image_size": Limit.IMAGE_SIZE}

    weight: NonNegativeFloat = 0.0
    """Above 0, the network also learns the patch features of `model`."""
    model: str = "facebook/dinov2-small"
    """A DINOv2 model."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.15
    """Features are stored once, for this share of the images."""
    image_size: PositiveInt = 224
    """The size at which `model` sees an image."""
    of_reconstructions: bool = False
    """Computes the features after the image codec, as the authors do."""


class TimeSettings(Settings):
    kind: Literal["uniform", "logit-normal", "noise-level"] = "noise-level"
    """How training draws times."""
    mean: float = 1.8
    """The mean of the log noise level, or of the logit of t."""
    std: PositiveFloat = 1.4
    """Its standard deviation."""
    at_source: ProperShare = 0.0
    """The share of the rows that train at the source, where the network gives the expected target in one step."""
    text_mean: float = 1.6
    """The mean of the log noise level toward text, and toward label maps."""
    text_std: PositiveFloat = 0.9
    """Its standard deviation."""
    margin: Annotated[float, Field(gt=0, lt=0.5)] = 9.9e-4
    """Keeps uniform and logit-normal times away from the ends."""
    shared: bool = False
    """Trains both directions on the same state."""


class TrainSettings(Settings):
    free_to_change = (
        *("activation_checkpointing", "checkpoint_every", "compile", "fsdp", "micro_batch", "minutes"),
        *("patience", "precision", "steps", "tracker", "validate_every", "workers"),
    )
    not_inherited = (
        *("checkpoint_every", "compile", "ema_warmup", "jitter", "minutes", "precision", "seed", "steps"),
        *("grow_codecs", "live", "tracker", "workers"),
    )
    limits: ClassVar = {
        **dict.fromkeys(
            ("steps", "warmup_steps", "checkpoint_every", "validate_every", "patience"), Limit.TRAINING_STEPS
        ),
        **dict.fromkeys(("batch_size", "micro_batch"), Limit.BATCH),
        "minutes": Limit.TRAINING_MINUTES,
        "workers": Limit.WORKERS,
    }

    steps: PositiveInt | None = None
    """The budget in steps. Without any budget, the size of the data decides."""
    minutes: PositiveFloat | None = None
    """The budget in minutes, in place of `steps`."""
    seed: int = 0
    """Seeds the weights, the order and the noise."""
    batch_size: PositiveInt = 96
    """Rows a step, over all processes."""
    micro_batch: PositiveInt | None = None
    """Rows a pass, where a whole batch does not fit in memory."""
    activation_checkpointing: bool = False
    """Saves memory by computing the blocks' activations again."""
    fsdp: bool = False
    """Shards the weights and the optimiser over the processes."""
    tracker: Literal["tensorboard", "wandb"] | None = None
    """Also logs to `tensorboard` or `wandb`."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """`muon` trains the blocks' matrices by Muon, and the rest by AdamW. `adamw` trains everything."""
    learning_rate: PositiveFloat = 3e-3
    """The rate of AdamW."""
    muon_learning_rate: PositiveFloat = 0.015
    """The rate of Muon."""
    decoder_learning_rate: PositiveFloat = 5e-3
    """The rate of a trained token decoder."""
    betas: tuple[ProperShare, ProperShare] = (0.9, 0.95)
    """Those of AdamW."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay."""
    writer_weight_decay: NonNegativeFloat | None = None
    """Replaces `weight_decay` for a writer, which soon learns its rows by heart. The caption presets set it."""
    warmup_steps: NonNegativeInt = 50
    """The steps over which the rate rises from zero."""
    cooldown: Share = 0.7
    """The last share of the budget, over which the rate falls to zero."""
    clip: PositiveFloat = 1.0
    """Bounds each network's gradient norm."""
    ema: ProperShare = 0.99
    """The decay of the weights' average."""
    ema_warmup: bool = True
    """Whether that decay starts lower."""
    condition_dropout: ProperShare = 0.1
    """How often the source is hidden, which `vary` and guidance need."""
    feature_noise: NonNegativeFloat = 0.0
    """The noise on an encoder's features, which keeps a network from learning rows by heart."""
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """Zooms, shifts and speckles half of the images to be captioned. It is the zoom's deviation. VAEs skip it."""
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = "auto"
    """`auto` is `bfloat16` where the device gains by it, and otherwise `float32`. There is also `tf32`."""
    compile: bool | None = None
    """Compiles the blocks, which counts against `minutes`. By default long runs of wide networks do."""
    checkpoint_every: PositiveInt | None = None
    """In steps. By default a run saves each minute, or less often where that would take over 2% of its time."""
    validate_every: PositiveInt | None = None
    """In steps. By default a run validates ten times."""
    patience: PositiveInt | None = None
    """Stops after this many validations without a new best, and keeps the best. Unsetting it drops that best."""
    live: bool = False
    """Reads a data set in Python anew at every step."""
    workers: NonNegativeInt | None = None
    """The processes that read it. The default is a `DataLoader`'s own number, or else 0."""
    grow_codecs: bool = True
    """Whether fine-tuning adds the new data's words."""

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
