"""The ways to change a caption: by the user's replacements, or by an instruction model (appendix M)."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

import torch

from bibridge.runtime.devices import fast_dtype, seeded
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.pretrained import load_pretrained, load_weights

Replacements = Mapping[str, str] | Iterable[str] | str
"""{"cat": "dog"}, ["cat=dog"] or "cat=dog"."""

DEFAULT_REWRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TRIES = 5
_ROUNDS = 3
# Small models ignore a bare instruction, but they imitate.
_EXAMPLES = (
    (1, "a brown dog runs on the beach", "a white dog runs on the beach"),
    (2, "woman with a red hat", "man with a green hat"),
    (1, "sleeping cat", "sleeping fox"),
)


def as_replacements(replace: Replacements) -> dict[str, str]:
    if isinstance(replace, Mapping):
        pairs = list(replace.items())
    else:
        texts = [replace] if isinstance(replace, str) else list(replace)
        if wrong := [text for text in texts if "=" not in text]:
            raise BibridgeError(f'A replacement looks like "cat=dog", but got {wrong[0]!r}.')
        pairs = [(text.partition("=")[0], text.partition("=")[2]) for text in texts]
    if not pairs or not all(old.strip() for old, _ in pairs):
        raise BibridgeError('A replacement needs words to replace, as in "cat=dog".')
    return {old.strip(): new.strip() for old, new in pairs}


def replace_words(caption: str, replacements: dict[str, str]) -> str:
    """Whole words only, in any letter case, and all at once so that two words can swap."""
    olds = sorted(replacements, key=len, reverse=True)
    patterns = [rf"(?<![\w-])({re.escape(old)})(?![\w-])" for old in olds]
    for old, pattern in zip(olds, patterns, strict=True):
        if not re.search(pattern, caption, re.IGNORECASE):
            raise BibridgeError(
                f"The model reads this image as {caption!r}, which has no {old!r} to replace. "
                "Give the whole new caption with --to, or the image's own with --caption."
            )
    edited = re.sub(
        "|".join(patterns), lambda match: replacements[olds[(match.lastindex or 1) - 1]], caption, flags=re.I
    )
    return " ".join(edited.split())


def words_changed(before: str, after: str) -> int:
    old, new = (re.findall(r"\w+", text.casefold()) for text in (before, after))
    blocks = SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
    return sum(max(end - start, stop - begin) for kind, start, end, begin, stop in blocks if kind != "equal")


def rewrite(caption: str, words: int, model_name: str, seed: int, device: torch.device) -> str:
    """Of a few sampled rewrites, the one that comes nearest to changing that many words."""
    tokenizer = load_pretrained("transformers", "AutoTokenizer", model_name)
    if not tokenizer.chat_template:
        raise BibridgeError(
            f"{model_name!r} has no chat template. Name an instruction model with --rewriter."
        )
    model = load_weights("transformers", "AutoModelForCausalLM", model_name, dtype=fast_dtype(device)).to(
        device
    )
    prompt = tokenizer.apply_chat_template(
        _conversation(caption, words),
        add_generation_prompt=True,
        enable_thinking=False,
        return_dict=True,
        return_tensors="pt",
    ).to(device)
    room = 2 * len(tokenizer.encode(caption)) + 8
    with seeded(seed, device):
        for attempt in range(_ROUNDS):
            answers = model.generate(
                **prompt,
                bad_words_ids=_words_to_avoid(tokenizer, caption, words) if attempt else None,
                do_sample=True,
                temperature=0.7,
                top_p=0.8,
                num_return_sequences=_TRIES,
                max_new_tokens=room,
                pad_token_id=tokenizer.eos_token_id,
            )[:, prompt["input_ids"].shape[1] :]
            lines = [
                text.strip().partition("\n")[0].strip('" ')
                for text in tokenizer.batch_decode(answers, skip_special_tokens=True)
            ]
            if changed := [line for line in lines if line and words_changed(caption, line)]:
                return min(changed, key=lambda line: abs(words_changed(caption, line) - words))
    raise BibridgeError(
        f"{model_name} did not change the caption {caption!r}. Try another --seed or --rewriter."
    )


def _words_to_avoid(tokenizer: Any, caption: str, words: int) -> list[list[int]] | None:
    """A small model may copy the caption. Forbidding a few of its words, long ones by preference, forces a change."""
    candidates = list(dict.fromkeys(re.findall(r"\w+", caption)))
    if not candidates:
        return None
    lengths = torch.tensor([float(len(word)) for word in candidates])
    chosen = [candidates[index] for index in torch.multinomial(lengths**2, min(words, len(candidates)))]
    spellings = {space + form for word in chosen for form in (word, word.capitalize()) for space in ("", " ")}
    return [tokenizer.encode(spelling, add_special_tokens=False)[:1] for spelling in sorted(spellings)]


def _conversation(caption: str, words: int) -> list[dict[str, str]]:
    def request(count: int, text: str) -> dict[str, str]:
        content = (
            f"Replace exactly {count} word{'s' * (count > 1)} of this caption so that it describes a different "
            f"picture. Keep the other words. Answer with the new caption only.\nCaption: {text}"
        )
        return {"role": "user", "content": content}

    examples = [
        turn
        for count, old, new in _EXAMPLES
        for turn in (request(count, old), {"role": "assistant", "content": new})
    ]
    return [*examples, request(words, caption)]
