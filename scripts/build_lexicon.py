"""Rebuild the built-in table of English words: python scripts/build_lexicon.py

Needs the pretrained extra, and `npm` on the PATH. Each word is embedded alone by MiniLM, and the leading
principal components are kept. The words are MiniLM's own, and those of the emoji's names and keywords.
"""

import json
import re

import torch
import torch.nn.functional as F
from build_emoji import emoji_keywords
from transformers import AutoModel, AutoTokenizer

from bibridge.catalogue.lexicon import FOLDER, WORD
from bibridge.catalogue.meaning_head import MEANING_WIDTH
from bibridge.runtime.tensor_files import write_tensors

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILLERS = (
    "a an the of some something someone somebody thing to please draw picture image emoji icon me my i is are "
    "it that this very for with and in on at show"
)


@torch.no_grad()
def main() -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()
    symbols, keywords = emoji_keywords()
    # The vocabulary is in order of frequency.
    pieces = sorted(tokenizer.vocab, key=tokenizer.vocab.get)
    words = [piece for piece in pieces if re.fullmatch("[a-z]+|[0-9]{1,3}", piece)]
    phrases = [phrase for name, others in keywords.items() for phrase in (name, *others)]
    words += sorted({word for phrase in phrases for word in WORD.findall(phrase.lower())} - set(words))

    ids, vectors = tokenizer(words).input_ids, torch.zeros(len(words), model.config.hidden_size)
    for length in set(map(len, ids)):
        for rows in torch.tensor([row for row, its in enumerate(ids) if len(its) == length]).split(256):
            vectors[rows] = model(torch.tensor([ids[row] for row in rows])).last_hidden_state.mean(1)
    vectors = F.normalize(vectors, dim=1)
    vectors -= vectors.mean(0)
    variances, axes = (part[..., -MEANING_WIDTH:] for part in torch.linalg.eigh(vectors.T @ vectors))
    directions = vectors @ axes / variances**0.25

    # As in TF-IDF, common words count for less.
    weights = (0.45 + 0.135 * (1 + torch.arange(len(words)) / 50).log()).clamp(max=1)
    weights[[words.index(word) for word in FILLERS.split()]] = 0.1
    quantised = (127 * directions / directions.abs().amax(1, keepdim=True)).round().to(torch.int8)
    write_tensors(FOLDER / "vectors.safetensors", {"directions": quantised, "weights": weights.half()})
    listed = json.dumps({"words": words, "symbols": symbols}, ensure_ascii=False)
    (FOLDER / "words.json").write_text(listed + "\n", encoding="utf-8")
    print(f"Wrote {len(words):,} words and {len(symbols):,} emoji to {FOLDER}")


if __name__ == "__main__":
    main()
