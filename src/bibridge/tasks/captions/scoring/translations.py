"""Scoring images made from captions and captions made from images, whoever made them (appendix J.1)."""

from collections.abc import Callable, Sequence

import numpy as np

from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.frechet import FittedGaussian, frechet_distance
from bibridge.evaluation.parallel import Columns, map_chunks, slices
from bibridge.evaluation.results import Result
from bibridge.evaluation.similarity import cosine, pixel_errors, retrieval_ranks, unit
from bibridge.modalities.picture.inline import picture_uri
from bibridge.modalities.text import scores as caption_scores
from bibridge.tasks.captions.scoring.panel import Panel
from bibridge.tasks.captions.scoring.references import EXAMPLES, References, image_columns
from bibridge.tasks.captions.scoring.rows import ROWS_PER_CHUNK

IMAGE_JUDGES = ("fid", "clip", "dino")


def score_images(result: Result, draw: Callable[[slice], np.ndarray], data: References, panel: Panel) -> None:
    """`draw` gives the images for some rows, at the size of the references."""
    judges = panel.present(*IMAGE_JUDGES)

    def reduce(rows: slice) -> Columns:
        squares = draw(rows)
        shown = [picture_uri(square) for square in squares[: max(0, EXAMPLES - rows.start)]]
        return image_columns(squares, judges) | {"shown": np.array(shown, object)}

    made = map_chunks(panel.processes, reduce, slices(len(data), ROWS_PER_CHUNK), "Scoring images")
    result.examples["images"] = made["shown"].tolist()
    result.facts["pixel_gallery"] = len(data.gallery)
    scores = result.scores

    for role, key in (("fid", "fid"), ("dino", "dino_frechet")):
        if not panel.judge_for(role, result, [key]):
            continue
        if len(data) > 1:
            scores[key] = frechet_distance(FittedGaussian(made[role]), FittedGaussian(data.columns[role]))
        else:
            result.missing[key] = "not measured, since a covariance needs at least two rows"
    if panel.judge_for("clip", result, ["clip_text_to_image", *["clip_match"] * bool(panel.names["clip"])]):
        scores["clip_text_to_image"] = bootstrap(100 * cosine(made["clip"], data.columns["prompts"]))
        if len(set(data.prompts)) > 1:
            scores["clip_match"] = bootstrap(
                own_prompt_wins(made["clip"], data.columns["prompts"], data.prompts)
            )
        else:
            result.missing["clip_match"] = "not measured, since it needs two different prompts"
    ranks = {"image": retrieval_ranks(made["thumbnails"], data.gallery)}
    if panel.judge_for("dino", result, ["dino_top1", "dino_top5"]):
        ranks["dino"] = retrieval_ranks(unit(made["dino"]), unit(data.columns["dino"]))
    scores |= {f"{space}_top{k}": bootstrap(ranks[space] < k) for space in ranks for k in (1, 5)}
    scores["pixel_mse"] = bootstrap(pixel_errors(made["thumbnails"], data.columns["thumbnails"]))


def own_prompt_wins(pictures: np.ndarray, read: np.ndarray, prompts: Sequence[str]) -> np.ndarray:
    """(N,): the share of the other prompts that a picture is further from than from its own. Chance is 0.5."""
    _, first, own = np.unique(prompts, return_index=True, return_inverse=True)
    distinct = unit(read[first])
    beaten = [
        ((near := distinct @ picture) < near[mine]).sum() for picture, mine in zip(pictures, own, strict=True)
    ]
    return np.array(beaten) / (len(distinct) - 1)


def score_captions(
    result: Result, write: Callable[[slice], list[str]], data: References, panel: Panel
) -> None:
    """`write` gives the captions for some rows. A blank one is scored like any other."""
    judges = panel.present("clip", "perplexity")

    def reduce(rows: slice) -> Columns:
        written = write(rows)
        columns = {"captions": np.array(written, object)}
        if "clip" in judges:
            columns["clip"] = cosine(judges["clip"].texts(written), data.columns["clip"][rows])
        if "perplexity" in judges:
            columns["losses"] = judges["perplexity"].losses(written)
        return columns

    made = map_chunks(panel.processes, reduce, slices(len(data), ROWS_PER_CHUNK), "Scoring captions")
    captions, scores = made["captions"].tolist(), result.scores
    blank = np.array([not caption.strip() for caption in captions])
    result.examples["captions"] = captions[:EXAMPLES]
    result.facts["blank_captions"] = int(blank.sum())

    if panel.judge_for("perplexity", result, ["perplexity"]):
        if tokens := int(made["losses"][:, 1].sum(dtype=np.float64)):
            scores["perplexity"] = bootstrap(made["losses"], caption_scores.perplexity)
            result.facts["perplexity_tokens"] = tokens
        else:
            result.missing["perplexity"] = "not measured, since no caption has two tokens"
    if panel.judge_for("clip", result, ["clip_image_to_text"]):
        scores["clip_image_to_text"] = bootstrap(100 * made["clip"])
    scores["caption_exact"] = bootstrap(caption_scores.exact_matches(captions, data.captions))
    scores["bleu"] = bootstrap(caption_scores.bleu_counts(captions, data.captions), caption_scores.bleu)
    scores["cider"] = bootstrap(caption_scores.cider(captions, data.captions))
    scores["blank_captions"] = bootstrap(blank)
