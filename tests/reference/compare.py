"""Compares Snug with Transformers and PEFT on real models, and fails if a bound is missed."""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import Any

import compare_classifiers
import oracle
import texts
from huggingface_hub import hf_hub_download, snapshot_download
from measure import Bench
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[2]
MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
MODELS += ["sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"]
MODELS += ["distilbert/distilbert-base-uncased-finetuned-sst-2-english", "FacebookAI/roberta-base"]
MODELS += ["google/vit-base-patch16-224", "microsoft/resnet-50"]
FIXTURES = sorted(str(path.parent) for path in ROOT.glob("tests/fixtures/pretrained/*/config.json"))
SEQUENCE = 64
TRAINING = 2 * texts.PROSE  # enough windows for five updates
PROMPT, TOKENS = "The ferry crossed the river, and", 20
LORA = {"rank": 8, "alpha": 16}
LOSS_BOUND = 1e-4
# AdamW takes a whole step on a gradient that is mostly rounding, so trained models drift apart.
TRAINED_BOUND = 1e-3


class Comparison:
    """One model's checks, whose files go in `work`."""

    def __init__(self, bench: Bench, model: Path, work: Path) -> None:
        self.bench, self.model, self.work = bench, model, work
        self.training = oracle.windows(model, TRAINING, SEQUENCE)
        self.validation = oracle.windows(model, texts.CODE, SEQUENCE)
        for name, text in (("prose", TRAINING), ("code", texts.CODE)):
            (work / name).write_bytes(text.encode())
        family = json.loads((model / "config.json").read_bytes())["model_type"]
        config = oracle.NO_DROPOUT.get(family, {})
        data = {"format": "text", "path": "prose", "sequence": SEQUENCE, "shuffle": False}
        self.run: oracle.Json = {
            "model": {"type": "transformer", "path": str(model), "config": config},
            "data": data | {"validation": {"path": "code"}},
            "optimizer": {"type": "adamw", "lr": 1e-4},
            "train": {"steps": 5, "batch": 2},
        }

    def snug(self, verb: str, run: oracle.Json, *words: object) -> Any:
        path = self.work / "run.json"
        path.write_text(json.dumps(run))
        result = self.bench.snug(verb, path, *words)
        if not result["fits"]:
            raise SystemExit(result["error"])
        return result

    def train(self, run: oracle.Json, out: str) -> tuple[list[float], float]:
        """Each update's loss, and the validation loss of the saved weights."""
        run = run | {"output": {"dir": out}}
        self.snug("train", run)
        lines = (self.work / out / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line)["loss"] for line in lines], self.snug("eval", run)["loss"]

    def same(self, what: str, own: list[Any], reference: list[Any]) -> None:
        wrong = [index for index, (a, b) in enumerate(zip_longest(own, reference)) if a != b]
        figure = f"differ from number {wrong[0]}" if wrong else f"all {len(own)} equal"
        self.bench.report(what, figure, "equal", not wrong)

    def near(self, what: str, own: list[float], reference: list[float], bound: float) -> None:
        gaps = [abs(a - b) for a, b in zip(own, reference, strict=True)]
        figure = f"off by {max(gaps):.1e}, at {reference[-1]:.4f}"
        self.bench.report(what, figure, f"{bound:.0e}", all(gap <= bound for gap in gaps))

    def loads(self, what: str, folder: Path, loss: float) -> None:
        model, faults = oracle.load(folder)
        figure = f"{len(faults)} missing or unexpected" + "".join(f": {key}" for key in faults[:1])
        self.bench.report(f"{what}: keys", figure, "none", not faults)
        self.near(f"{what}: loss", [loss], [oracle.loss(model, self.validation)], LOSS_BOUND)
        own, reference = (oracle.encode(source, texts.VARIED) for source in (folder, self.model))
        self.same(f"{what}: tokenizer", own, reference)

    def tokenizing(self) -> None:
        text, path = texts.PROSE + texts.VARIED, self.work / "varied"
        path.write_bytes(text.encode())
        words = subprocess.check_output(
            [self.bench.programs / "snug", "tokenize", self.model, path]
        )
        self.same("token ids", list(map(int, words.split())), oracle.encode(self.model, text))

    def inference(self) -> None:
        model = oracle.load(self.model)[0]
        loss = self.snug("eval", self.run)["loss"]
        self.near("loss", [loss], [oracle.loss(model, self.validation)], LOSS_BOUND)
        own = self.snug("generate", self.run, "--prompt", PROMPT, "--tokens", TOKENS)
        reference = oracle.greedy(model, self.model, PROMPT, TOKENS)
        ids = reference.prompt_ids + reference.token_ids
        self.same("greedy ids", own["prompt_ids"] + own["token_ids"], ids)
        self.same("greedy characters", list(own["text"]), list(reference.text))

    def follows(self, what: str, own: list[float], model: oracle.Model, run: oracle.Json) -> None:
        """`own` is each update's loss, and then the validation loss."""
        losses = oracle.train(model, self.training, run)
        self.near(what, own, [*losses, oracle.loss(model, self.validation)], TRAINED_BOUND)

    def fine_tuning(self) -> None:
        losses, loss = self.train(self.run, "tuned")
        self.follows("five updates", [*losses, loss], oracle.load(self.model)[0], self.run)
        self.loads("output", self.work / "tuned", loss)

    def lora(self) -> None:
        run = self.run | {"model": self.run["model"] | {"lora": LORA}}
        # With a rate of 0 the adapter stays as it starts, so PEFT can start from the same one.
        still = {"optimizer": {"lr": 0}, "train": {"steps": 1, "batch": 1}}
        self.snug("train", run | still | {"output": {"dir": "start"}})
        run["optimizer"] = {"type": "adamw", "lr": 1e-3}
        losses, loss = self.train(run, "merged")
        start, end = (self.work / out / "adapter" for out in ("start", "merged"))
        self.follows(
            "five LoRA updates", [*losses, loss], oracle.load_adapter(self.model, start), run
        )

        tensors = load_file(end / "adapter_model.safetensors")
        shapes = sorted((name, list(tensor.shape)) for name, tensor in tensors.items())
        self.same(
            "adapter: tensors", shapes, sorted(oracle.fresh_adapter(self.model, LORA)[1].items())
        )
        reference = oracle.loss(oracle.load_adapter(self.model, end), self.validation)
        self.near("adapter: loss", [loss], [reference], LOSS_BOUND)
        self.loads("merged", self.work / "merged", loss)


def folder_of(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model).resolve()
    folder = ROOT / "build/models" / model
    files = ["*.json", "*.jinja", "model*.safetensors"]
    snapshot_download(model, local_dir=folder, allow_patterns=files, ignore_patterns="*/*")
    return folder


def config_of(model: str) -> Any:
    name = "config.json"
    path = Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))
    return json.loads(path.read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev reference", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "models",
        nargs="*",
        default=FIXTURES + MODELS,
        help=f"names or folders; default the tests' fixtures, {', '.join(MODELS)}",
    )
    arguments = parser.parse_args()

    bench = Bench(arguments.programs, ROOT / "build")
    for model in arguments.models:
        print(model, flush=True)
        config = config_of(model)
        with tempfile.TemporaryDirectory(dir=bench.data) as work:
            if compare_classifiers.is_classifier_or_encoder(config):
                heads = compare_classifiers.Comparison(bench, model, config, Path(work))
                heads.classifier()
                heads.embedder()
                continue
            comparison = Comparison(bench, folder_of(model), Path(work))
            comparison.tokenizing()
            comparison.inference()
            comparison.fine_tuning()
            comparison.lora()
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
