"""The [compact] section of a recipe."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from bibridge.config.settings import ProperShare, Settings


class CompactSettings(Settings):
    section = "compact"
    kept = ("whole", "lexicon", "phrasings")
    free_to_change = (
        "farthest_turn",
        "vary_by_keyword",
        "variation_drafts",
        "trim_margins",
        "familiar_within",
    )
    not_inherited = ("replay", "trim_margins", "familiar_within")
    in_model = ("whole", *free_to_change)

    whole: bool = False
    """Holds each picture as one vector of 352 numbers, with a decoder that learns beside the bridge."""
    lexicon: bool = False
    """Gives words the meanings of a built-in table of English, so that prompts may use words that no caption has."""
    phrasings: str | None = None
    """A JSON file of other ways to ask for captions, such as {"dog face": ["a puppy", "pet"]}."""
    replay: ProperShare = 0.0
    """The share of each batch that is the starting model's own drawings. Fine-tuning sets it to 0.6."""
    farthest_turn: Annotated[float, Field(gt=0, le=1)] = 1.0
    """A variation turns back here at the latest. A greater strength makes further trips, up to four in all."""
    vary_by_keyword: bool = False
    """Variations end on something related, where each caption has one picture."""
    variation_drafts: Annotated[int, Field(ge=1, le=64)] = 1
    """With `vary_by_keyword`, the trips for each variation, of which those nearest in meaning are kept, once each."""
    trim_margins: bool = False
    """Crops a given picture's plain margins and whitens its background, for models of cut-outs."""
    familiar_within: PositiveFloat | None = None
    """A given picture gets a warning if it is further than this from the model's drawing of its own caption."""
