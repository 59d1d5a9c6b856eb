"""A Llama in plain PyTorch, written as one would for speed. PEFT finds its projections by name."""

# mypy: disallow-subclassing-any=False

import torch
from layers import Json
from torch import Tensor, nn
from torch.nn import functional

EPSILON, ROPE_BASE = 1e-6, 10_000


class Rotation(nn.Module):
    def __init__(self, head_width: int, length: int) -> None:
        super().__init__()
        rates = ROPE_BASE ** -(torch.arange(0, head_width, 2) / head_width)
        angles = torch.outer(torch.arange(length), rates)[:, None]
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, x: Tensor) -> Tensor:
        cos, sin = self.cos.to(x.dtype), self.sin.to(x.dtype)  # or autocast's x would be widened
        low, high = x.chunk(2, -1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class LlamaBlock(nn.Module):
    def __init__(self, config: Json, length: int) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.head_width = width // config["num_attention_heads"]
        shared = self.head_width * config["num_key_value_heads"]
        self.rotate = Rotation(self.head_width, length)
        self.attention_norm, self.mlp_norm = (nn.RMSNorm(width, EPSILON) for _ in range(2))
        self.q_proj, self.k_proj, self.v_proj, self.o_proj, self.gate_proj, self.up_proj = (
            nn.Linear(width, outputs, bias=False)
            for outputs in (width, shared, shared, width, inner, inner)
        )
        self.down_proj = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        query, key, value = (
            project(normed).unflatten(-1, (-1, self.head_width))
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        parts = (part.transpose(1, 2) for part in (self.rotate(query), self.rotate(key), value))
        attended = functional.scaled_dot_product_attention(*parts, is_causal=True, enable_gqa=True)
        x = x + self.o_proj(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down_proj(functional.silu(self.gate_proj(normed)) * self.up_proj(normed))


def llama(config: Json, length: int) -> nn.Sequential:
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    embedding, head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary, bias=False)
    if config.get("tie_word_embeddings"):
        head.weight = embedding.weight
    blocks = [LlamaBlock(config, length) for _ in range(config["num_hidden_layers"])]
    return nn.Sequential(embedding, *blocks, nn.Sequential(nn.RMSNorm(width, EPSILON), head))
