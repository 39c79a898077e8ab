"""Score a model of the `photos` recipe on Flickr8k, beside captions that need no training.

    bibridge train flickr8k_128 --recipe photos --minutes 30 --out runs/photos
    python benchmarks/photo_scores.py --data flickr8k_128 --model runs/photos

Tune with `--split validation`. The Frechet distance is always of the first 600 validation photographs.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from quality import HeldOut, table
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import bibridge
from bibridge.data.store import Store
from bibridge.evaluation.similarity import unit
from bibridge.modalities.picture.files import to_square
from bibridge.modalities.text import scores as caption_scores
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.tasks.captions.scoring.judges import Clip
from bibridge.tasks.captions.scoring.translations import own_prompt_wins

_NEIGHBOURS = 12
_FRECHET_ROWS = 600
_SHOWN = 8


def consensus_captions(store: Store, features: np.ndarray) -> list[str]:
    """Of the captions of the nearest training pictures, the one that shares most with the others by CIDEr."""
    stream, captions = store.stream("train", 0), defaultdict(list)
    batch = stream.take(np.arange(len(stream)))
    for start in range(0, len(batch), 1024):
        some = batch[start : start + 1024]
        texts = store.codecs.x0.decode(store.codecs.x0.endpoint(some.x0))
        for picture, text in zip(some.x1_features.half().numpy(), texts, strict=True):
            captions[picture.tobytes()].append(text)
    known = unit(np.stack([np.frombuffer(key, np.float16) for key in captions]).astype(np.float32))
    texts = [text for group in captions.values() for text in group]
    rows_of = np.split(np.arange(len(texts)), np.cumsum([len(group) for group in captions.values()])[:-1])
    # As in CIDEr, each length of n-gram has a vector of unit length.
    grams = sparse.hstack(
        [TfidfVectorizer(ngram_range=(n, n), token_pattern=r"\w+").fit_transform(texts) for n in (1, 2, 3, 4)]
    ).tocsr()
    chosen = []
    for nearest in np.argsort(-unit(features.astype(np.float32)) @ known.T)[:, :_NEIGHBOURS]:
        offered = np.concatenate([rows_of[picture] for picture in nearest])
        chosen.append(texts[offered[(grams[offered] @ grams[offered].T).sum(1).argmax()]])
    return chosen


def score_captions(pipe: bibridge.Pipeline, rows: HeldOut, store: Store) -> None:
    written = pipe.caption(rows.images)
    encoder = pipe._model.x1.encoder
    parts = (rows.images[start : start + 32] for start in range(0, len(rows.images), 32))
    nearest = consensus_captions(store, np.concatenate([encoder.features(p, rows.device) for p in parts]))
    scores = {
        name: {
            "CIDEr-D": caption_scores.cider(captions, rows.captions).mean(),
            "BLEU-4": caption_scores.bleu(caption_scores.bleu_counts(captions, rows.captions).sum(0)),
            "Distinct": len(set(captions)) / len(captions),
        }
        for name, captions in {"The model": written, "Nearest-neighbour consensus": nearest}.items()
    }
    print(table(scores, f"{len(written):,} photographs"))
    for ours, theirs in zip(written[:_SHOWN], rows.prompts, strict=False):
        print(f"| {ours} | {theirs} |")


def score_pictures(pipe: bibridge.Pipeline, rows: HeldOut, options: argparse.Namespace) -> None:
    def drawn_for(prompts: list[str]) -> np.ndarray:
        return np.stack([to_square(image, 32) for image in pipe.imagine(prompts, guidance=options.guidance)])

    prompts = rows.prompts[: options.judged]
    drawn, judge = drawn_for(prompts), Clip(options.judge, rows.device)
    wins = own_prompt_wins(judge.images(drawn), judge.texts(prompts), prompts)
    print(
        f"Nearer to its own prompt than to another: {wins.mean():.3f} ± {wins.std() / len(wins) ** 0.5:.3f}"
    )
    if options.sheet:
        lines = [np.hstack(list(line)) for line in drawn[:48].reshape(-1, 8, 32, 32, 3)]
        Image.fromarray(np.vstack(lines)).resize((1024, 128 * len(lines))).save(options.sheet)
    held = HeldOut.of_photos(options.data, "validation", options.device, _FRECHET_ROWS)
    print(f"DINOv2 Frechet: {held.frechet(held.dino.images(drawn_for(held.prompts)), held.features):,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True, help="a folder with validation.parquet and test.parquet")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--store", type=Path, help="where the model was trained from a prepared store")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, default=1000, help="how many photographs are captioned")
    parser.add_argument("--judged", type=int, default=200, help="how many drawings the image-text judge sees")
    parser.add_argument("--judge", default="google/siglip-base-patch16-224")
    parser.add_argument("--guidance", type=float)
    parser.add_argument("--sheet", type=Path, help="a PNG of the first 48 drawings")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    pipe = bibridge.Pipeline.from_pretrained(options.model, device=options.device)
    rows = HeldOut.of_photos(options.data, options.split, options.device, options.rows)
    score_captions(pipe, rows, Store(options.store or options.model / "run" / "store"))
    score_pictures(pipe, rows, options)


if __name__ == "__main__":
    keep_freed_memory()
    main()
