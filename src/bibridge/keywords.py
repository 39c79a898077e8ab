"""The keywords of the public functions, each of which is also a flag of the command line.

A flag is read as the first type that its keyword lists. Nothing heavy is imported here, so that --help is instant.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypedDict

from bibridge.evaluation.defaults import COUNT, ROWS
from bibridge.runtime.signatures import Help
from bibridge.tasks.captions.scoring import defaults

OWN = "the model's own"
Time = str | float | None

Sampler = Annotated[str | None, Help("euler, bridge, multistep or probability-flow.", OWN)]
Steps = Annotated[int | None, Help("Network evaluations; a guided pair is one.", OWN)]
Guidance = Annotated[float | None, Help("How much harder to follow the source.", OWN)]
Seed = Annotated[int, Help("The same seed gives the same results.", 0)]
Device = Annotated[str | None, Help("cpu, cuda or mps.", "the best present")]
Overwrite = Annotated[bool, Help("Replace an --out file that exists.")]
Encoding = Annotated[str | None, Help("Of text files that are not Unicode, such as cp1250.", "guessed")]
Recipe = Annotated[str | Path | None, Help("A preset or a TOML file.", "suits the data and machine")]


# Using a model


Scale = Annotated[
    float | None, Help("Paired pictures: the factor that brings them to the model's scale.", "judged")
]


class SamplingKeywords(TypedDict, total=False):
    seed: Seed
    sampler: Sampler
    steps: Steps
    guidance: Guidance


class VaryKeywords(SamplingKeywords, total=False):
    mask: Annotated[Path | Any, Help("A picture of the image's size: white may change, and black is kept.")]
    reverse: Annotated[bool, Help("Paired pictures: IMAGE is of the source side, not the target.")]
    scale: Scale


class EditKeywords(VaryKeywords, total=False):
    to: Annotated[Any, Help("The new caption or, for paired pictures, the changed partner.")]
    replace: Annotated[
        Iterable[str] | Mapping[str, str] | None, Help("Words to change. Repeatable.", value="OLD=NEW")
    ]
    auto: Annotated[int | None, Help("Let an instruction model change K words.", value="K")]
    caption: Annotated[Any, Help("The image's caption, or its partner.", "inferred")]
    align: Annotated[bool | None, Help("Match unchanged words, or pair tokens by position.", "match")]
    rewriter: Annotated[str | Path | None, Help("The model for --auto.", "SmolLM2-135M")]


class CrossingKeywords(SamplingKeywords, total=False):
    """From where to where."""

    reverse: Annotated[bool, Help("From the target back to the source: late cells to early.")]
    from_time: Annotated[
        Time, Help("Cells: the time to start from.", "the first; for fates, each earlier one")
    ]
    to_time: Annotated[Time, Help("Cells: the time to reach, observed or not.", "the last")]
    to: Annotated[Any, Help("Cells of a screen: the condition.")]


class TraceKeywords(CrossingKeywords, total=False):
    smooth: Annotated[
        bool | None,
        Help("Cells: leave out a measured cell's noise, or add it.", "noisy", flag="--smooth/--noisy"),
    ]
    scale: Scale


class TranslateKeywords(TraceKeywords, total=False):
    counts: Annotated[bool, Help("Cells: give counts in place of their logarithms.")]


class TableKeywords(TypedDict, total=False):
    encoding: Encoding
    id_column: Annotated[str | None, Help("Tables: the column or columns that name the rows.", "found")]
    decimal: Annotated[str | None, Help("Tables: point or comma, for numbers such as 1,234.", "found")]
    header: Annotated[bool | None, Help("Tables: whether the first row names the columns.", "found")]


class FileKeywords(TypedDict, total=False):
    """Of the jobs that open a model and a file, and write another."""

    expression: Annotated[str, Help("What the cells' genes hold: auto, counts or logged.", "auto")]
    layer: Annotated[str | None, Help("Where the cells' genes are.", "as in training")]
    device: Device
    overwrite: Overwrite


class TranslateFileKeywords(TranslateKeywords, TableKeywords, FileKeywords, total=False):
    count: Annotated[int, Help("Samples for each row or picture.", 1)]
    interval: Annotated[
        float | None, Help("Pictures: write the mean, and an interval with this share, such as 0.9.")
    ]


class FateKeywords(CrossingKeywords, FileKeywords, total=False):
    plots: Annotated[Path | str | None, Help("A folder for plots.")]
    count: Annotated[int, Help("Sampled descendants of each cell.", COUNT)]
    state_key: Annotated[str | None, Help("The obs column that groups the state-to-fate table.")]
    basis: Annotated[str | None, Help("The obsm embedding to plot on.", "found")]


# Reading data. A task takes those in its `flags`, and the others are refused.


class CaptionKeywords(TypedDict, total=False):
    image_column: Annotated[str | None, Help("The column of images, if its name is unusual.")]
    text_column: Annotated[str | None, Help("The column of captions, if its name is unusual.")]
    image_root: Annotated[Path | str | None, Help("The folder of the images, if not near their table.")]
    encoding: Encoding


class DataKeywords(CaptionKeywords, TableKeywords, total=False):
    source: Annotated[
        Any, Help("Tables: a slot of DATA, or a file. Pictures: a column of DATA, or a folder.")
    ]
    target: Annotated[Any, Help("The other slot, file, column or folder.")]
    side_by_side: Annotated[bool, Help("Pictures: each file has the source left and the target right.")]
    pages: Annotated[
        str | None, Help("Pictures: channels or slices, where a TIFF does not say what its pages are.")
    ]
    time_key: Annotated[str | None, Help("Cells: the obs column of times.")]
    from_time: Annotated[Time, Help("Cells: the time of the progenitors.", "the first")]
    to_time: Annotated[Time, Help("Cells: the time of the descendants.", "the last")]
    times: Annotated[str | Iterable[Time] | None, Help("Cells: all, or a list such as 2,4,6, for one model.")]
    clone_key: Annotated[str | None, Help("Cells: the obs column or obsm matrix of clones.")]
    within: Annotated[str | None, Help("Cells: an obs column. Only cells of one group are paired.")]
    growth: Annotated[str | None, Help("Cells: an obs column of growth rates, or clones for their sizes.")]
    label_key: Annotated[str | None, Help("Cells: the obs column of cell types.")]
    rep: Annotated[str | None, Help("Cells: an obsm embedding to use in place of the genes.")]
    condition_key: Annotated[str | None, Help("Cells: the obs column of drugs, stimuli or knock-outs.")]
    control: Annotated[str | float | None, Help("Cells: its value for the controls.", "found")]
    condition_features: Annotated[
        Path | Any, Help("Cells: a table with a row of numbers for each condition.")
    ]


# Scoring. A task takes those of its `score_options`.


class ScoringKeywords(TypedDict, total=False):
    split: Annotated[str, Help("test (or else validation), validation, train or, for images, all.", "test")]
    samples: Annotated[
        int | None, Help("Score at most this many.", f"{defaults.SAMPLES} images or {ROWS} rows")
    ]
    gallery: Annotated[int | None, Help("Pixel retrieval searches this many images.", defaults.GALLERY)]
    reference: Annotated[str | None, Help("originals, or reconstructions as in the paper.", "originals")]
    judge: Annotated[
        Iterable[str] | Mapping[str, Any] | None,
        Help(
            "The model for fid, clip, perplexity, dino or text; or none; or all=none. Repeatable.",
            value="ROLE=MODEL",
        ),
    ]
    dino_size: Annotated[int | None, Help("The DINOv2 judge sees images at this size.", defaults.DINO_SIZE)]
    sources: Annotated[int | None, Help("Images to make round trips from; 0 for none.", defaults.SOURCES)]
    variations: Annotated[int | None, Help("Round trips from each of them.", defaults.VARIATIONS)]
    strength: Annotated[
        Iterable[float] | float | None, Help("Of a round trip. Repeatable.", defaults.STRENGTHS)
    ]
    path_steps: Annotated[int | None, Help("Steps of a round trip's leg at strength 1.", OWN)]
    protocol: Annotated[str | None, Help("Cells: clean, or paper to score 512 pairs as in Table 3.", "clean")]
    leave_out: Annotated[Time, Help("Cells: an inner time to predict unseen. This may train a model.")]
    count: Annotated[
        int | None, Help("Cells and tables: the samples behind each probability or mean.", COUNT)
    ]


class EvaluateKeywords(DataKeywords, ScoringKeywords, total=False):
    images: Annotated[Path | str | None, Help("Score this folder of another model's images.")]
    captions: Annotated[Path | str | None, Help("Score this table of name and caption.")]
    image_size: Annotated[int | None, Help("Of scored or exported images.", f"{OWN}, or 256")]
    export: Annotated[Path | str | None, Help("Only write the rows' names, prompts and images here.")]
    seed: Seed
    sampler: Sampler
    steps: Steps
    guidance: Annotated[Iterable[float] | float | None, Help("Repeat it to sweep.", OWN)]
    device: Device


# Training


class JobKeywords(TypedDict, total=False):
    set: Annotated[
        Iterable[str] | Mapping[str, Any], Help("Change a setting. Repeatable.", value="KEY=VALUE")
    ]
    device: Device
    task: Annotated[str | None, Help("captions, pictures, cells, tables, or a plug-in's.", "found from DATA")]


class InspectKeywords(JobKeywords, DataKeywords, total=False):
    recipe: Recipe


class PrepareKeywords(JobKeywords, CaptionKeywords, total=False):
    recipe: Recipe


class BudgetKeywords(TypedDict, total=False):
    """Each stands for the setting of its name in [train]."""

    steps: Annotated[int | None, Help("Train a model for this many steps.")]
    minutes: Annotated[float | None, Help("Train a model for this long.")]
    seed: Annotated[int | None, Help("Seeds the weights, the order and the noise.")]
    checkpoint_every: Annotated[int | None, Help("Steps between saves.", "every minute")]


class DistillKeywords(BudgetKeywords, JobKeywords, DataKeywords):
    pass


class TrainKeywords(BudgetKeywords, InspectKeywords):
    pass


class CompareKeywords(TrainKeywords, ScoringKeywords, total=False):
    sampler: Sampler
    sampling_steps: Steps
    guidance: Guidance


class ImportKeywords(TypedDict, total=False):
    table: Annotated[str | Path | None, Help("The authors' token_vocab_table.npy.")]
    rebuild_table: Annotated[bool, Help("Compute the table from --text-model.")]
    text_model: Annotated[str | Path | None, Help("For the tokenizer.", "the paper's")]
    vae: Annotated[str | Path | None, Help("The image autoencoder.", "the paper's")]
    heads: Annotated[int | None, Help("Attention heads, for a size that is not the authors'.")]
    device: Device
