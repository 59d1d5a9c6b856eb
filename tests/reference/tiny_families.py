"""The fixtures of the families after Llama. Their windows are shorter than the tests' texts."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tiny_models import LLAMA_LINEARS, POSITIONS
from tiny_tokenizer import family_tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

TOKENS = 420
FIRST_CONTEXT = 20  # of LongRoPE; the prompt is shorter, and its continuation longer
SIZES = {
    "vocab_size": TOKENS,
    "max_position_embeddings": POSITIONS,
    "num_hidden_layers": 2,
    "hidden_size": 12,
    "intermediate_size": 10,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 0.01,
    "initializer_range": 0.3,  # large enough for attention and positions to matter
}
SLIDING = {"use_sliding_window": True, "sliding_window": 5}


@dataclass
class Family:
    """`keys` are spelt as published folders have them, and Transformers saves them in its way."""

    model_type: str
    keys: dict[str, Any]
    linears: tuple[str, ...] = tuple(LLAMA_LINEARS)

    def published(self) -> dict[str, Any]:
        tokenizer = family_tokenizer(self.model_type, TOKENS)
        ids = {
            f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("bos", "eos")
        }
        return {"model_type": self.model_type, "torch_dtype": "bfloat16"} | SIZES | ids | self.keys


FAMILIES = [
    Family(
        "qwen2",
        SLIDING | {"max_window_layers": 1, "rope_theta": 100.0, "tie_word_embeddings": True},
    ),
    Family(
        "qwen3",
        SLIDING
        | {
            "max_window_layers": 1,
            "head_dim": 8,
            "attention_bias": True,
            "tie_word_embeddings": True,
            "rope_theta": 100.0,
            "rope_scaling": {"type": "yarn", "factor": 3.0, "original_max_position_embeddings": 24},
        },
    ),
    Family("mistral", {"sliding_window": 7, "head_dim": 4, "rope_theta": 50.0}),
    Family(
        "gemma3_text",
        {
            "num_hidden_layers": 3,
            "head_dim": 8,
            "query_pre_attn_scalar": 5,
            "sliding_window": 6,
            "sliding_window_pattern": 2,
            "rope_theta": 200.0,
            "rope_local_base_freq": 20.0,
            "rope_scaling": {"rope_type": "linear", "factor": 2.0},
            "final_logit_softcapping": 4.0,
            "attn_logit_softcapping": 1.0,
        },
    ),
    Family(
        "smollm3",
        SLIDING
        | {
            "num_hidden_layers": 3,
            "no_rope_layer_interval": 2,
            "mlp_bias": True,
            "pad_token_id": 3,
        },
    ),
    Family(
        "phi3",
        {
            "hidden_size": 16,
            "tie_word_embeddings": True,
            "sliding_window": 9,
            "pad_token_id": 3,
            "partial_rotary_factor": 0.75,
            "original_max_position_embeddings": FIRST_CONTEXT,
            "rope_theta": 100.0,
            "rope_scaling": {
                "type": "longrope",
                "short_factor": [1.0, 1.25, 1.5],
                "long_factor": [2.0, 3.0, 5.0],
            },
            "auto_map": {
                "AutoConfig": "configuration_phi3.Phi3Config",
                "AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM",
            },
        },
        linears=("qkv_proj", "o_proj", "gate_up_proj", "down_proj"),
    ),
]


def write_family(folder: Path, keys: dict[str, Any], seed: int) -> None:
    """The folder already holds the tokenizer."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    torch.manual_seed(seed)
    config = AutoConfig.for_model(**copy.deepcopy(keys))
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    for weight in model.parameters():
        if weight.dim() == 1:  # ones and zeros would hide mistakes
            weight.data += 0.2 * torch.randn_like(weight)
    for token in range(TOKENS):  # so that greedy text can be read
        text = tokenizer.decode([token])
        if not (text.isascii() and text.isprintable()):
            model.lm_head.weight.data[token] /= 2
    model.to(torch.bfloat16).save_pretrained(folder)
