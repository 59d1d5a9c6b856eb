"""Writes tests/fixtures/lora.json, which tests/command/test_lora.py compares Snug with.

Run it as `./dev run-reference python tests/reference/make_lora_fixtures.py`, after
make_fixtures.py. It keeps the names and shapes that PEFT saves; the values come from a formula.
"""

import json
import math
import tempfile
import warnings
import zlib
from pathlib import Path

import oracle
import texts
import torch
from make_fixtures import FIXTURES
from oracle import Json
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file, save_file

SEQUENCE = 24
# Each is a base, and the keys of a LoraConfig.
CASES: dict[str, tuple[str, Json]] = {
    "all_linear": ("llama", {"target_modules": "all-linear", "modules_to_save": ["norm"]}),
    "regex": (
        "llama3",
        {
            "target_modules": r".*\.1\.(?:self_attn|mlp)\.\w+_proj",
            "exclude_modules": ["o_proj"],
            "bias": "lora_only",
            "modules_to_save": ["lm_head", "up_proj"],
        },
    ),
    "patterns": (
        "gpt2",
        {
            "target_modules": ["c_attn", "c_proj", "absent"],
            "layers_to_transform": [0],
            "layers_pattern": "h",
            "use_rslora": True,
            "rank_pattern": {"mlp.c_proj": 3},
            "alpha_pattern": {r"attn\.c_.*j": 1},
            "bias": "all",
            "modules_to_save": ["ln_f"],
        },
    ),
    "tied": ("llama", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "untied": ("llama", {"modules_to_save": ["embed_tokens", "lm_head"]}),
    "untied_table": ("gpt2", {"modules_to_save": ["wte"]}),
}
RUNS = {
    "sgd": {"optimizer": {"type": "sgd", "lr": 1.0}, "train": {"steps": 1, "batch": 4}},
    "adamw": {
        "optimizer": {"type": "adamw", "lr": 0.01, "eps": 1e-4},
        "train": {"steps": 4, "batch": 2},
    },
}


def fingerprint(values: list[float]) -> float:
    """A fixed projection, which errors of size e move by about e. The test has the same."""
    total = sum(value * math.sin(i * i % 10007 + 1) for i, value in enumerate(values))
    return total / math.sqrt(len(values))


def values_of(name: str, count: int) -> list[float]:
    """They are exact in every dtype. The test has the same."""
    seed = zlib.crc32(name.encode()) % 1000
    return [round(20 * math.sin(i * i % 10007 + seed)) / 64 for i in range(count)]


def record(base: str, keys: Json, folder: Path) -> Json:
    config = LoraConfig(r=2, lora_alpha=3, task_type="CAUSAL_LM", **keys)
    get_peft_model(oracle.load(FIXTURES / base)[0], config).save_pretrained(folder)
    file = folder / "adapter_model.safetensors"
    shapes = {name: list(tensor.shape) for name, tensor in load_file(file).items()}
    tied = keys.get("ensure_weight_tying", False)
    save_file(
        {
            name: torch.tensor(values_of("" if tied else name, math.prod(shape))).view(shape)
            for name, shape in shapes.items()
        },
        file,
    )
    saved = json.loads((folder / "adapter_config.json").read_text())
    saved["base_model_name_or_path"] = None
    if isinstance(saved["target_modules"], list):
        saved["target_modules"].sort()
    case = {"base": base, "config": saved, "shapes": shapes}
    rows = oracle.windows(FIXTURES / base, texts.PROSE, SEQUENCE)
    for rule, run in RUNS.items():
        model = oracle.load(FIXTURES / base, torch.float64)[0]
        model = PeftModel.from_pretrained(model, folder, is_trainable=True).double().eval()
        case["loss"] = oracle.loss(model, rows)
        losses = oracle.train(model, rows, run)
        tensors = get_peft_model_state_dict(model, save_embedding_layers=False)
        weights = [round(fingerprint(tensors[name].flatten().tolist()), 8) for name in shapes]
        case[rule] = {"settings": run, "losses": losses, "weights": weights}
    return case


def main() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    lines = []
    for name, (base, keys) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            lines.append(f"{json.dumps(name)}: {json.dumps(record(base, keys, Path(folder)))}")
    (FIXTURES.parent / "lora.json").write_text("{" + ",\n ".join(lines) + "}\n")


if __name__ == "__main__":
    main()
