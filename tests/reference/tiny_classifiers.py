"""The classifiers' fixtures: their models, tokenizers and rows."""

import string
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel
from transformers import PretrainedConfig

LABELS = ["boat", "tide", "wind"]
ROWS = [
    {"text": text, "text_pair": pair, "label": LABELS[index // 2]}
    for index, (text, pair) in enumerate(
        [
            ("The ferry left at dawn.", "It was full"),
            ("Oars", "A dinghy has two, and no sail."),
            ("The water rose over the Caf\u00e9's steps!", "Spring tide"),
            ("Low water is at 6:40", "Mud"),
            ("A gale, then calm", "The wind backed to the west"),
            ("Breezes", "They fill the sails?"),
        ]
    )
]
TRIPLETS = [
    {"anchor": row["text"], "positive": row["text_pair"], "negative": row["text"][::-2]}
    for row in ROWS
]
LETTERS = string.ascii_lowercase + string.digits
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *".,?'"]
PIECES += [f"##{letter}" for letter in LETTERS] + ["the", "water", "sail", "##er", "##ed"]
MERGES = [("t", "h"), ("th", "e"), ("\u0120", "the"), ("e", "r")]
BYTES = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
BYTES += ["".join(pair) for pair in MERGES]

BLOCKS: dict[str, Any] = {
    "hidden_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 20,
    "layer_norm_eps": 0.01,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
}
MODELS = {
    "bert": transformers.BertConfig(vocab_size=len(PIECES), max_position_embeddings=64, **BLOCKS),
    "roberta": transformers.RobertaConfig(
        vocab_size=len(BYTES), max_position_embeddings=66, type_vocab_size=1, **BLOCKS
    ),
    "distilbert": transformers.DistilBertConfig(
        vocab_size=len(PIECES),
        max_position_embeddings=64,
        dim=12,
        n_layers=2,
        n_heads=2,
        hidden_dim=20,
        dropout=0,
        attention_dropout=0,
        seq_classif_dropout=0,
    ),
    "llama": transformers.LlamaConfig(
        vocab_size=len(BYTES),
        max_position_embeddings=64,
        hidden_size=8,
        intermediate_size=12,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=1,
    ),
    "vit": transformers.ViTConfig(image_size=16, patch_size=4, **BLOCKS),
    "resnet": transformers.ResNetConfig(embedding_size=4, hidden_sizes=[16, 20], depths=[2, 1]),
    "resnet.basic": transformers.ResNetConfig(
        embedding_size=4,
        hidden_sizes=[4, 6],
        depths=[1, 1],
        layer_type="basic",
        hidden_act="gelu",
        downsample_in_first_stage=True,
    ),
}
# The model that each is made from, its pooling, and whether it normalises.
EMBEDDERS = {"bert.mean": ("bert", "mean", True), "distilbert.cls": ("distilbert", "cls", False)}


def preprocessor_of(config: PretrainedConfig) -> Any:
    if config.model_type == "vit":
        return transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    if config.model_type == "resnet":
        return transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    if config.vocab_size == len(BYTES):
        vocabulary = {token: index for index, token in enumerate(BYTES)}
        return transformers.RobertaTokenizer(vocab=vocabulary, merges=MERGES)
    kind = "Bert" if config.model_type == "bert" else "DistilBert"
    vocabulary = {token: index for index, token in enumerate(PIECES)}
    return getattr(transformers, f"{kind}Tokenizer")(vocab=vocabulary)


def write_model(folder: Path, config: PretrainedConfig) -> None:
    config.id2label = dict(enumerate(LABELS))
    config.label2id = {label: index for index, label in enumerate(LABELS)}
    job = "Image" if hasattr(config, "num_channels") else "Sequence"
    model = getattr(transformers, f"AutoModelFor{job}Classification").from_config(config)
    torch.manual_seed(0)
    for name, values in model.state_dict().items():
        if values.dim() == 1:  # ones and zeros would hide mistakes
            values += 0.2 * torch.randn_like(values)
        elif values.dim() > 1:  # large enough for attention and positions to matter
            values.normal_(std=0.15 if "convolution" in name else 0.35)
    model.save_pretrained(folder)
    preprocessor_of(config).save_pretrained(folder)
