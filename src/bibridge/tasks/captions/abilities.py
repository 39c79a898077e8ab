"""What a model of text and images cannot do, found before anyone asks it to."""

import torch

from bibridge.core.direction import Direction
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import refusal
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.editing import require_editable


def missing_abilities(model: BridgeModel) -> dict[str, str]:
    """Each ability that the model lacks, with the message that asking for it would give.

    The checks are the real ones, on a blank endpoint. None runs the network.
    """
    blank = torch.zeros(1, *model.x1.shape, device=model.device)
    reads = refusal(lambda: model.x0.encode(["a"]))
    writes = refusal(lambda: model.x0.decode(blank))
    imagine = refusal(lambda: model.require(Direction.FORWARD)) or reads
    caption = refusal(lambda: model.require(Direction.REVERSE)) or writes

    def round_trip(away: Direction) -> str | None:
        return refusal(lambda: Sampling.along_path(model).round_trip(blank, away, strength=0))

    refusals = {
        "imagine": imagine,
        "caption": caption,
        "vary image": round_trip(Direction.REVERSE),
        "vary text": round_trip(Direction.FORWARD) or reads or writes,
        "edit": refusal(lambda: require_editable(Sampling.along_path(model))) or reads or writes,
        "trace text": imagine or writes,
        "trace image": caption,
    }
    return {ability: why for ability, why in refusals.items() if why}
