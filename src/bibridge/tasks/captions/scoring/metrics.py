"""The metrics of a text-image report."""

from collections.abc import Sequence

from bibridge.evaluation.results import Metric

TO_IMAGE, TO_TEXT = "Text to image", "Image to text"

IMAGE_METRICS = (
    Metric("fid", "FID", "lower", TO_IMAGE, 2),
    Metric("clip_text_to_image", "CLIP T2I", "higher", TO_IMAGE, 2),
    Metric("dino_frechet", "DINOv2 Frechet", "lower", TO_IMAGE, 1),
    Metric("dino_top1", "DINOv2 top-1", "higher", TO_IMAGE),
    Metric("dino_top5", "DINOv2 top-5", "higher", TO_IMAGE),
    Metric("image_top1", "Image top-1", "higher", TO_IMAGE),
    Metric("image_top5", "Image top-5", "higher", TO_IMAGE),
    Metric("pixel_mse", "Pixel MSE", "lower", TO_IMAGE, 4),
)
CLIP_MATCH = Metric("clip_match", "CLIP match", "higher", TO_IMAGE)
"""A report without a clip judge has no place for it."""
CAPTION_METRICS = (
    Metric("perplexity", "Perplexity", "lower", TO_TEXT, 1),
    Metric("clip_image_to_text", "CLIP I2T", "higher", TO_TEXT, 2),
    Metric("caption_exact", "Caption exact", "higher", TO_TEXT),
    Metric("bleu", "BLEU-4", "higher", TO_TEXT),
    Metric("cider", "CIDEr-D", "higher", TO_TEXT),
    Metric("blank_captions", "Share of blank captions", "lower", TO_TEXT),
)

SIDES = ("image", "text")
ROUND_TRIP_MEASURES = {"fidelity": "fidelity to the source", "similarity": "similarity between variations"}


def round_trip_key(side: str, measure: str, strength: float) -> str:
    return f"{side}_{measure}@{strength:g}"


def round_trip_metrics(side: str, strengths: Sequence[float]) -> list[Metric]:
    """Appendix J.2. What it calls diversity is a similarity, so lower is more diverse."""
    return [
        Metric(
            round_trip_key(side, measure, strength),
            f"{measure.capitalize()} at {strength:g}",
            "higher" if measure == "fidelity" else "lower",
            f"Round trip from {side}",
        )
        for measure in ROUND_TRIP_MEASURES
        for strength in strengths
    ]


def all_metrics(strengths: Sequence[float], with_clip: bool) -> list[Metric]:
    return [
        *IMAGE_METRICS,
        *[CLIP_MATCH] * with_clip,
        *CAPTION_METRICS,
        *(m for side in SIDES for m in round_trip_metrics(side, strengths)),
    ]
