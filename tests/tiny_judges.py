"""The real classes of the pretrained models, tiny and random. Each builder saves a folder and returns its name."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from toy_data import CAPTIONS

_WORDS = ["<unknown>", "<start>", "<unused>", "<end>", *sorted({w for c in CAPTIONS for w in c.split()})]
_SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def word_tokenizer(template="$A"):
    """Knows the words of the toy shapes."""
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(_WORDS)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    marks = [(mark, _WORDS.index(mark)) for mark in ("<start>", "<end>")]
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=marks)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")


def tiny_dino(folder):
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, mlp_ratio=1, image_size=28, patch_size=14
    )
    return _save(folder, transformers.Dinov2Model, config)


def tiny_clip(folder):
    tokenizer = word_tokenizer("<start> $A <end>")
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 12, "bos_token_id": 1, "eos_token_id": 3}
    config = transformers.CLIPConfig(
        text_config=_SIZES | text,
        vision_config=_SIZES | {"image_size": 16, "patch_size": 8},
        projection_dim=16,
    )
    processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    return _save(folder, transformers.CLIPModel, config, tokenizer, processor)


def tiny_siglip(folder):
    tokenizer = word_tokenizer("$A <end>")
    tokenizer.pad_token = "<end>"
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 12, "bos_token_id": 1, "eos_token_id": 3}
    config = transformers.SiglipConfig(
        text_config=_SIZES | text, vision_config=_SIZES | {"image_size": 16, "patch_size": 8}
    )
    processor = transformers.SiglipImageProcessorPil(size={"height": 16, "width": 16})
    return _save(folder, transformers.SiglipModel, config, tokenizer, processor)


def tiny_gpt2(folder):
    tokenizer = word_tokenizer()
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer),
        n_embd=32,
        n_layer=1,
        n_head=2,
        n_positions=12,
        bos_token_id=1,
        eos_token_id=3,
    )
    return _save(folder, transformers.GPT2LMHeadModel, config, tokenizer)


def tiny_bert(folder):
    tokenizer = word_tokenizer("<start> $A <end>")
    config = transformers.BertConfig(vocab_size=len(tokenizer), max_position_embeddings=12, **_SIZES)
    return _save(folder, transformers.BertModel, config, tokenizer)


def tiny_qwen3(folder, tokenizer_folder, width=32):
    """Serves both as a language model and as an embedding model."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    sizes = _SIZES | {"hidden_size": width, "num_key_value_heads": 1, "head_dim": 8}
    config = transformers.Qwen3Config(vocab_size=len(tokenizer), tie_word_embeddings=True, **sizes)
    return _save(folder, transformers.Qwen3ForCausalLM, config, tokenizer)


def _save(folder, model_class, config, *companions):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = model_class(config)
    for part in (model, *companions):
        part.save_pretrained(folder)
    return str(folder)
