"""A workload's model in plain PyTorch, written as one would for speed."""

import torch
from layers import Json, sequential
from torch import Tensor, nn
from torch.nn import functional


class Embedding(nn.Module):
    def __init__(self, config: Json) -> None:
        super().__init__()
        self.tokens = nn.Embedding(config["vocab_size"], config["n_embd"])
        self.positions = nn.Embedding(config["n_positions"], config["n_embd"])

    def forward(self, ids: Tensor) -> Tensor:
        return self.tokens(ids) + self.positions.weight[: ids.shape[1]]


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt2(config: Json) -> nn.Sequential:
    width = config["n_embd"]
    embedding, head = Embedding(config), nn.Linear(width, config["vocab_size"], bias=False)
    head.weight = embedding.tokens.weight
    blocks = [Block(width, config["n_head"]) for _ in range(config["n_layer"])]
    model = nn.Sequential(embedding, *blocks, nn.Sequential(nn.LayerNorm(width), head))
    for weight in model.parameters():
        if weight.dim() > 1:
            nn.init.normal_(weight, std=0.02)
    return model


def model_and_batch(run: Json) -> tuple[nn.Sequential, Tensor, Tensor]:
    described, samples = run["model"], run["train"]["batch"]
    if described["type"] == "transformer":
        config = described["config"]
        ids = torch.randint(config["vocab_size"], (2, samples, run["data"]["sequence"]))
        return gpt2(config), ids[0], ids[1]
    inputs = torch.randn(samples, *described["input"])
    targets = torch.randint(described["layers"][-1]["out"], (samples,))
    with torch.no_grad():
        model = sequential(described["layers"], inputs[:1]).train()
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
    return model, inputs, targets


def step_flops(model: nn.Sequential, inputs: Tensor) -> int:
    """Of the products alone, as direct sums: each once forward, and twice backward."""
    multiplications = 0

    def count(layer: nn.Module, _: object, y: Tensor) -> None:
        nonlocal multiplications
        if isinstance(layer, nn.Linear | nn.Conv2d):
            multiplications += y.numel() * layer.weight[0].numel()
        elif isinstance(layer, Block):  # two products, of which half is masked
            multiplications += y.numel() * y.shape[1]

    with nn.modules.module.register_module_forward_hook(count), torch.no_grad():
        model(inputs[:1])
    return 3 * 2 * multiplications * len(inputs)
