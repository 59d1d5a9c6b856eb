"""Trains small BPE tokenizers: one in each family's style, and one for a large vocabulary."""

import json
import random
import string
from collections import Counter
from itertools import count, islice, product
from pathlib import Path

import texts
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import (
    GemmaTokenizer,
    LlamaTokenizer,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
    Qwen2Tokenizer,
)

TILE = 2048  # Snug's, in rows of the vocabulary
LEARNED = 440
ADDED = ["<|im_start|>", "<|im_end|>", "<|endoftext|>"]  # these take the last ids
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

Model = tuple[dict[str, int], list[tuple[str, str]]]  # the vocabulary and the merges


def spread(tokenizer: Tokenizer, size: int) -> dict[str, int]:
    """Scatters the tokens over `size` ids, with the commonest at the edges of the tiles.

    The gaps get tokens that no merge makes, so that every id can be decoded.
    """
    learned = tokenizer.get_vocab()
    counts = Counter(tokenizer.encode(texts.PROSE).tokens)
    tokens = sorted(learned, key=lambda token: (-counts[token], token))
    pairs = map("".join, product(string.ascii_letters + string.digits, repeat=2))
    tokens += [pair for pair in pairs if pair not in learned][: size - len(tokens)]
    edges = [0, size - 1, *(row + side for row in range(TILE, size, TILE) for side in (-1, 0))]
    rest = [row for row in range(size) if row not in edges]
    random.Random(0).shuffle(rest)
    return {token: row for row, token in sorted(zip(edges + rest, tokens, strict=True))}


def write_tokenizer(
    folder: Path, size: int, splitter: pre_tokenizers.PreTokenizer, joined_merges: bool
) -> None:
    """`joined_merges` spells a merge "a b", as older files do."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=LEARNED,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([texts.PROSE, texts.VARIED], trainer)
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    tokenizer.model = models.BPE(spread(tokenizer, size - len(ADDED)), list(map(tuple, merges)))
    tokenizer.add_special_tokens(ADDED)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=ADDED[-1]).save_pretrained(folder)

    content = json.loads(tokenizer.to_str())
    if joined_merges:
        content["model"]["merges"] = list(map(" ".join, merges))
    compact = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    (folder / "tokenizer.json").write_bytes(compact.encode() + b"\n")


def train(
    splitter: pre_tokenizers.PreTokenizer, size: int, first: list[str], alphabet: list[str]
) -> Model:
    """Exactly `size` tokens: `first`, those that are learned, and some that no merge makes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=first, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([texts.PROSE, texts.CODE], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    vocab = model["vocab"]
    if len(vocab) > size:
        raise ValueError(f"the vocabulary needs {len(vocab) - size} more ids")
    for token in islice((f"<unused{number}>" for number in count()), size - len(vocab)):
        vocab[token] = len(vocab)
    return vocab, list(map(tuple, model["merges"]))


def byte_level_model(size: int) -> Model:
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return train(splitter, size, [], splitter.alphabet())


def sentencepiece_model(size: int, first: list[str]) -> Model:
    """Its characters are those of the texts, so that any other falls back to bytes."""
    return train(pre_tokenizers.Metaspace(), size, first + BYTES, [])


def plain(*contents: str) -> list[AddedToken]:
    return [AddedToken(content, special=False, normalized=False) for content in contents]


def starting_with(token: str, tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{token} $A", special_tokens=[(token, tokenizer.convert_tokens_to_ids(token))]
    )
    return tokenizer


def qwen(size: int, markup: list[str]) -> PreTrainedTokenizerBase:
    vocab, merges = byte_level_model(size - len(ADDED) - len(markup))
    tokenizer = Qwen2Tokenizer(
        vocab, merges, unk_token=None, eos_token="<|im_end|>", extra_special_tokens=["<|im_start|>"]
    )
    tokenizer.add_tokens(plain(*markup))
    return tokenizer


def smollm3(size: int) -> PreTrainedTokenizerBase:
    special = ["<|begin_of_text|>", "<|end_of_text|>", "<|im_start|>", "<|im_end|>"]
    markup = plain("<think>", "</think>", "<tool_call>", "</tool_call>")
    vocab, merges = byte_level_model(size - len(special) - len(markup))
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    tokenizer.add_tokens(markup)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        clean_up_tokenization_spaces=True,
    )


def mistral(size: int) -> PreTrainedTokenizerBase:
    markup = ["[INST]", "[/INST]", "[TOOL_CALLS]"]
    vocab, merges = sentencepiece_model(size, ["<unk>", "<s>", "</s>", *markup])
    return starting_with("<s>", LlamaTokenizer(vocab, merges, extra_special_tokens=markup))


def gemma3(size: int) -> PreTrainedTokenizerBase:
    turns = ["<start_of_turn>", "<end_of_turn>"]
    runs = ["\n", "\n\n", "\t", "▁▁", "<b>"]
    first = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *turns, *runs]
    tokenizer = GemmaTokenizer(*sentencepiece_model(size, first), extra_special_tokens=turns)
    tokenizer.add_tokens(plain(*runs))
    return starting_with("<bos>", tokenizer)


def phi3(size: int) -> PreTrainedTokenizerBase:
    """Llama 2's steps, with chat tokens that swallow the white space after them."""
    turns = ["<|assistant|>", "<|system|>", "<|end|>", "<|user|>"]
    vocab, merges = sentencepiece_model(size - 1 - len(turns), ["<unk>", "<s>", "</s>"])
    tokenizer = Tokenizer(
        models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "<|endoftext|>"])
    tokenizer.add_tokens([AddedToken("</s>", rstrip=True, normalized=False)])
    tokenizer.add_special_tokens([AddedToken(turn, rstrip=True, special=True) for turn in turns])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="<|endoftext|>",
        pad_token="<|endoftext|>",
        unk_token="<unk>",
    )


def family_tokenizer(model_type: str, vocab_size: int) -> PreTrainedTokenizerBase:
    """A tokenizer in the family's style with exactly `vocab_size` ids, at least 384 of them."""
    tools = ["<tool_call>", "</tool_call>"]
    makers = {
        "qwen2": lambda size: qwen(size, tools),
        "qwen3": lambda size: qwen(size, [*tools, "<think>", "</think>"]),
        "mistral": mistral,
        "gemma3_text": gemma3,
        "smollm3": smollm3,
        "phi3": phi3,
    }
    return makers[model_type](vocab_size)
