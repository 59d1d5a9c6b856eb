"""A workload's model in plain PyTorch, written as one would for speed."""

import torch
from layers import Json, sequential
from llama import LlamaBlock, llama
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
    return nn.Sequential(embedding, *blocks, nn.Sequential(nn.LayerNorm(width), head))


def transformer(described: Json, length: int) -> nn.Sequential:
    config = described["config"]
    model = gpt2(config) if config["model_type"] == "gpt2" else llama(config, length)
    for weight in model.parameters():
        if weight.dim() > 1:
            nn.init.normal_(weight, std=0.02)
    if "lora" in described:
        import peft  # here, so that it adds nothing to the other workloads' peaks

        lora = peft.LoraConfig(r=described["lora"]["rank"], target_modules=["q_proj", "v_proj"])
        peft.inject_adapter_in_model(lora, model)
    return model


class Classifier(nn.Module):
    """As Transformers has it, with the dropout of its config."""

    def __init__(self, described: Json) -> None:
        import transformers  # here, so that it adds nothing to the other workloads' peaks

        super().__init__()
        self.config = transformers.AutoConfig.for_model(**described["config"])
        job = "Image" if hasattr(self.config, "num_channels") else "Sequence"
        self.model = getattr(transformers, f"AutoModelFor{job}Classification").from_config(
            self.config
        )
        self.model.train(not described.get("freeze_statistics"))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x).logits
        return logits


def model_and_batch(run: Json) -> tuple[nn.Sequential, Tensor, Tensor]:
    described, samples = run["model"], run["train"]["batch"]
    if classes := described.get("config", {}).get("num_labels"):
        classifier = Classifier(described)
        if length := run["data"].get("sequence"):
            inputs = torch.randint(classifier.config.vocab_size, (samples, length))
        else:
            inputs = torch.randn(samples, 3, 224, 224)
        return nn.Sequential(classifier), inputs, torch.randint(classes, (samples,))
    if described["type"] == "transformer":
        length = run["data"]["sequence"]
        ids = torch.randint(described["config"]["vocab_size"], (2, samples, length))
        return transformer(described, length), ids[0], ids[1]
    inputs = torch.randn(samples, *described["input"])
    targets = torch.randint(described["layers"][-1]["out"], (samples,))
    with torch.no_grad():
        model = sequential(described["layers"], inputs[:1]).train()
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
    return model, inputs, targets


def step_flops(model: nn.Sequential, inputs: Tensor) -> int:
    """Of the products alone, as direct sums: once forward, and once for each factor's gradient."""
    multiplications = 0

    def count(layer: nn.Module, x: tuple[Tensor, ...], y: Tensor) -> None:
        nonlocal multiplications
        if isinstance(layer, nn.Linear | nn.Conv2d):
            passes = 1 + x[0].requires_grad + layer.weight.requires_grad
            multiplications += passes * y.numel() * layer.weight[0].numel()
        elif isinstance(layer, Block | LlamaBlock):  # two products, of which half is masked
            multiplications += 3 * y.numel() * y.shape[1]

    # Activations that were kept here could be the peak of a lean setting.
    keeping_nothing = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None)
    with nn.modules.module.register_module_forward_hook(count), keeping_nothing:
        model(inputs[:1])
    return 2 * multiplications * len(inputs)
