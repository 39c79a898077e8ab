"""The authors' names for DiTXA's weights, in ours."""

import re

from einops import rearrange
from torch import Tensor

_RENAMES = (
    (r"^pos_embed", "positions"),
    (r"^x_embedder\.proj", "state_in"),
    (r"^cond_embedder_forward\.proj", "source_in.0"),
    (r"^cond_embedder_reverse\.proj", "source_in.1"),
    (r"^t_embedder\.mlp", "time_in"),
    (r"^cond_t_embedder\.mlp", "source_time_in"),
    (r"^y_embedder\.embedding_table", "label_in"),
    (r"^final_layer\.adaLN_modulation\.1", "out_modulation"),
    (r"^final_layer\.linear", "out"),
    (r"^repa_image_head_(forward|reverse)", r"repa_heads.\1_head"),
    (r"\.attn\.", ".attention."),
    (r"\.cross_attn\.", ".cross_attention."),
    (r"attention\.proj", "attention.out"),
    (r"\.mlp\.fc1", ".mlp.0"),
    (r"\.mlp\.fc2", ".mlp.2"),
    (r"\.adaLN_modulation\.1", ".modulation"),
)


def convert_weights(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Their patch convolutions become our linear maps of flattened patches."""
    ours = {}
    for name, weight in theirs.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        ours[name] = (rearrange(weight, "d c p q -> d (p q c)") if weight.ndim == 4 else weight).float()
    return ours
