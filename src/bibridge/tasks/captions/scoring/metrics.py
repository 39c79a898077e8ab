"""The metrics of a text-image report."""

from collections.abc import Sequence

from bibridge.evaluation.conclusions import Question
from bibridge.evaluation.results import Metric, Result

TO_IMAGE, TO_TEXT, ROUND_TRIP_FROM = "Text to image", "Image to text", "Round trip from {}"

_FRECHET = "How far the drawings as a set lie from the real pictures, in {} features. Few rows inflate it."
_CLIP = "100 times the cosine between {}, as an image-text model sees them."
_TOP_1 = "How often the right picture is the nearest to the drawing, by {}."
_TOP_5 = "How often the right picture is one of the five nearest to the drawing, by {}."
_DINO = "DINOv2 features among the scored rows"
_PIXELS = "pixels at 32x32 among the data's pictures (up to --gallery)"
_MSE = "The squared error of a drawing against the real picture, at 32x32 on a scale of 0 to 1. It favours a blur."
_MATCH = (
    "How often an image-text model finds a drawing nearer to its own prompt than to another. Chance is 0.5."
)
_PERPLEXITY = (
    "How surprising the captions are to a language model. Repetition scores well, so read it beside CIDEr-D."
)
_EXACT = "The share of captions that equal a true one, apart from letter case and spaces."
_BLEU = "How many runs of up to four words also stand in the true captions, from 0 to 1."
_CIDER = "Agreement with the true captions in which telling words count the most, from 0 to 10."
_BLANK = "How often the model writes nothing. Those captions stay in the other scores."

_METRICS = (
    Metric("fid", "FID", "lower", TO_IMAGE, 2, _FRECHET.format("Inception")),
    Metric("clip_text_to_image", "CLIP T2I", "higher", TO_IMAGE, 2, _CLIP.format("a drawing and its prompt")),
    Metric("dino_frechet", "DINOv2 Frechet", "lower", TO_IMAGE, 1, _FRECHET.format("DINOv2")),
    Metric("dino_top1", "DINOv2 top-1", "higher", TO_IMAGE, 3, _TOP_1.format(_DINO)),
    Metric("dino_top5", "DINOv2 top-5", "higher", TO_IMAGE, 3, _TOP_5.format(_DINO)),
    Metric("image_top1", "Image top-1", "higher", TO_IMAGE, 3, _TOP_1.format(_PIXELS)),
    Metric("image_top5", "Image top-5", "higher", TO_IMAGE, 3, _TOP_5.format(_PIXELS)),
    Metric("pixel_mse", "Pixel MSE", "lower", TO_IMAGE, 4, _MSE),
    Metric("clip_match", "CLIP match", "higher", TO_IMAGE, 3, _MATCH),
    Metric("perplexity", "Perplexity", "lower", TO_TEXT, 1, _PERPLEXITY),
    Metric("clip_image_to_text", "CLIP I2T", "higher", TO_TEXT, 2, _CLIP.format("a caption and its picture")),
    Metric("caption_exact", "Caption exact", "higher", TO_TEXT, 3, _EXACT),
    Metric("bleu", "BLEU-4", "higher", TO_TEXT, 3, _BLEU),
    Metric("cider", "CIDEr-D", "higher", TO_TEXT, 3, _CIDER),
    Metric("blank_captions", "Share of blank captions", "lower", TO_TEXT, 3, _BLANK),
)
_DRAWS, _READS = "Do the drawings show what was asked for?", "Do the captions fit their pictures?"
# Below this, exact matches say too little: photographs have many right captions, and many right pictures.
_MOSTLY_EXACT = 0.2

SIDES = ("image", "text")
ROUND_TRIP_MEASURES = {"fidelity": "fidelity to the source", "similarity": "similarity between variations"}
_ROUND_TRIP_MEANINGS = {
    "fidelity": "The cosine of a variation and its source, at that strength. At 0 it shows the codec's own loss.",
    "similarity": "The cosine among the variations of one source, so that lower is more diverse.",
}


def round_trip_key(side: str, measure: str, strength: float) -> str:
    return f"{side}_{measure}@{strength:g}"


def _round_trip_metrics(side: str, strengths: Sequence[float]) -> list[Metric]:
    """Appendix J.2. What it calls diversity is a similarity, so lower is more diverse."""
    return [
        Metric(
            round_trip_key(side, measure, strength),
            f"{measure.capitalize()} at {strength:g}",
            "higher" if measure == "fidelity" else "lower",
            ROUND_TRIP_FROM.format(side),
            meaning=_ROUND_TRIP_MEANINGS[measure],
        )
        for measure in ROUND_TRIP_MEASURES
        for strength in strengths
    ]


def questions(rows: int, model: Result) -> list[Question]:
    def if_telling(question: Question) -> list[Question]:
        score = model.scores.get(question.key)
        return [question] if score and score.value >= _MOSTLY_EXACT else []

    nearest = "The right picture is the nearest to {} of its drawings"
    by_pixels = Question(_DRAWS, "image_top1", "pictures", nearest)
    return [
        *if_telling(by_pixels),
        Question(
            _DRAWS, "clip_match", "pictures", "A judge matches {} of its drawings to their prompts", 0.5
        ),
        Question(_DRAWS, "dino_top1", "pictures", nearest, 1 / rows),
        by_pixels,
        *if_telling(
            Question(_READS, "caption_exact", "pictures", "It gets {} of the captions exactly right")
        ),
        Question(_READS, "cider", "pictures"),
    ]


def all_metrics(strengths: Sequence[float], with_clip: bool) -> list[Metric]:
    translations = [metric for metric in _METRICS if with_clip or metric.key != "clip_match"]
    return translations + [metric for side in SIDES for metric in _round_trip_metrics(side, strengths)]
