"""What Transformers and PEFT make of a model folder."""

from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from torch import Tensor
from torch.nn import functional

Json = dict[str, Any]
Model = Any

NO_DROPOUT = {
    "gpt2": {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
    "llama": {"attention_dropout": 0.0},
}

# PEFT has no default for these families, so these are Snug's.
LORA_TARGETS = {"smollm3": ["q_proj", "v_proj"], "phi3": ["qkv_proj"]}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load(folder: Path, dtype: torch.dtype = torch.float32) -> tuple[Model, list[str]]:
    """The model, without dropout, and the keys that were missing or unexpected."""
    model, info = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    return model.eval(), sorted([*info["missing_keys"], *info["unexpected_keys"]])


def load_adapter(folder: Path, adapter: Path) -> Model:
    return PeftModel.from_pretrained(load(folder)[0], adapter, is_trainable=True).eval()


def fresh_adapter(folder: Path, lora: Json) -> tuple[Json, dict[str, list[int]]]:
    """The config and the tensors' shapes that PEFT would save for a run's `model.lora`."""
    model = load(folder)[0]
    config = LoraConfig(
        r=lora["rank"],
        lora_alpha=lora["alpha"],
        target_modules=lora.get("targets", LORA_TARGETS.get(model.config.model_type)),
        fan_in_fan_out=model.config.model_type == "gpt2",
    )
    model = get_peft_model(model, config)
    tensors = get_peft_model_state_dict(model, save_embedding_layers=False)
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    return model.peft_config["default"].to_dict(), shapes


def tokenizer(folder: Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder)


def encode(folder: Path, text: str) -> list[int]:
    return list(tokenizer(folder).encode(text))


def windows(folder: Path, text: str, sequence: int) -> Tensor:
    """[windows, sequence + 1]: each row's last id is the next row's first."""
    return torch.tensor(encode(folder, text)).unfold(0, sequence + 1, sequence)


def batch_loss(model: Model, rows: Tensor) -> Tensor:
    logits = model(input_ids=rows[:, :-1], use_cache=False).logits
    return functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def loss(model: Model, rows: Tensor) -> float:
    with torch.no_grad():
        return float(batch_loss(model, rows))


def train(model: Model, rows: Tensor, run: Json) -> list[float]:
    """Follows a run's `optimizer` and `train`, unshuffled, and returns each update's loss."""
    options, steps, batch = dict(run["optimizer"]), run["train"]["steps"], run["train"]["batch"]
    rule = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[options.pop("type")]
    optimizer = rule([weight for weight in model.parameters() if weight.requires_grad], **options)
    losses = []
    for part in islice(cycle(rows.split(batch)), steps):
        value = batch_loss(model, part)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(value.item())
    return losses


@dataclass
class Continuation:
    prompt: str
    prompt_ids: list[int]
    token_ids: list[int]
    text: str
    margin: float  # the least by which a chosen logit led


def greedy(model: Model, folder: Path, prompt: str, tokens: int) -> Continuation:
    ends = model.config.eos_token_id
    ends = ends if isinstance(ends, list) else [ends]
    start = encode(folder, prompt)
    ids, margins = list(start), []
    for _ in range(tokens):
        with torch.no_grad():
            logits = model(input_ids=torch.tensor([ids]), logits_to_keep=1).logits
        (first, second), (best, _) = (part.tolist() for part in logits[0, -1].topk(2))
        margins.append(first - second)
        if best in ends:
            break
        ids.append(best)
    before, whole = (tokenizer(folder).decode(part) for part in (start, ids))
    text = prompt + whole.removeprefix(before)  # the prompt as typed, without what encoding added
    return Continuation(prompt, start, ids[len(start) :], text, min(margins))


def gradient(folder: Path, rows: Tensor, autocast: bool) -> Tensor:
    """Of all weights, as one vector."""
    model = load(folder)[0]
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        value = batch_loss(model, rows)
    value.backward()
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def distance(vector: Tensor, exact: Tensor) -> float:
    """Relative, in L2. It avoids `norm`, whose float32 sum drifts over many elements."""
    return float(((vector - exact).square().sum() / exact.square().sum()).sqrt())
