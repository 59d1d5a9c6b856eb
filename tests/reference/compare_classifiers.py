"""Compares a classifier or an embedding model with Transformers and sentence-transformers."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import peft
import texts
import torch
import transformers
from measure import Bench
from PIL import Image
from sentence_transformers import SentenceTransformer
from sklearn.datasets import load_sample_images

BOUND = 1e-4
LINES = [line for line in (texts.PROSE + texts.CODE).splitlines() if line.strip()][:24]


def is_classifier_or_encoder(config: dict[str, Any]) -> bool:
    return config["model_type"] in ("bert", "distilbert", "roberta", "vit", "resnet")


class Comparison:
    """One model's checks, whose files go in `work`."""

    def __init__(self, bench: Bench, model: str, config: dict[str, Any], work: Path) -> None:
        self.bench, self.model, self.work = bench, model, work
        self.has_head = any(name.endswith("Classification") for name in config["architectures"])
        self.has_pictures = config["model_type"] in ("vit", "resnet")
        self.is_vit = config["model_type"] == "vit"
        self.inputs = work / ("photos" if self.has_pictures else "rows.jsonl")
        self.samples = self.write_pictures() if self.has_pictures else self.write_rows()

    def write_pictures(self) -> list[str]:
        for name, pixels in zip(("china", "flower"), load_sample_images().images, strict=True):
            (self.inputs / name).mkdir(parents=True)
            for index in range(6):
                part = Image.fromarray(pixels[20 * index :, : 640 - 60 * index])
                part.save(self.inputs / f"{name}/{index}.{'png' if index % 2 else 'jpg'}")
        return sorted(map(str, self.inputs.glob("*/*")))

    def write_rows(self) -> list[str]:
        rows = [{"text": line, "label": "xyz"[i % 3]} for i, line in enumerate(LINES)]
        pairs = [{"anchor": line, "positive": line[::2]} for line in LINES]
        for name, each in (("rows", rows), ("pairs", pairs)):
            (self.work / f"{name}.jsonl").write_text("".join(json.dumps(x) + "\n" for x in each))
        return LINES

    def near(self, what: str, own: Any, reference: Any) -> None:
        gap = np.abs(np.array(own) - np.array(reference)).max()
        self.bench.report(what, f"off by {gap:.1e}", f"{BOUND:.0e}", gap <= BOUND)

    def pipeline(self, model: Any) -> Any:
        if not self.has_pictures:
            return transformers.pipeline("text-classification", model, tokenizer=self.model)
        processor = transformers.AutoImageProcessor.from_pretrained(self.model, backend="pil")
        return transformers.pipeline("image-classification", model, image_processor=processor)

    def classes(self, what: str, folder: str, pipeline: Any) -> None:
        """The probabilities, and the names of the chosen classes."""
        table = self.bench.snug("predict", folder, self.inputs, "--probabilities")
        count = pipeline.model.config.num_labels
        answers = pipeline(self.samples, top_k=count)
        own = [sorted(row[-count:], reverse=True) for row in table["rows"]]
        self.near(what, own, [[each["score"] for each in answer] for answer in answers])
        same = [row[-count - 1] for row in table["rows"]] == [x[0]["label"] for x in answers]
        self.bench.report(f"{what}: labels", "equal" if same else "differ", "equal", same)

    def vectors(self, what: str, folder: str) -> None:
        own = self.bench.snug("predict", folder, self.inputs, "--set", "model.task=embed")["rows"]
        self.near(what, own, SentenceTransformer(folder).encode(self.samples))

    def tune(self, data: Path, name: str, *flags: str) -> str:
        out = self.work / name
        settings = ["train.steps=4", "train.keep=last", "precision=float32"]
        words = [word for setting in settings for word in ("--set", setting)]
        self.bench.snug("tune", self.model, data, "--out", out, *words, *flags)
        return str(out)

    def classifier(self) -> None:
        if self.has_head:
            self.classes("its own head", self.model, self.pipeline(self.model))
        for name, flags in (("in full", ["--full"]), ("with LoRA", [])):
            out = self.tune(self.inputs, name, *flags)
            self.classes(f"tuned {name}", out, self.pipeline(out))
        if self.is_vit:  # PEFT does not know the names that a ViT's layers have in its files
            return
        job = "Image" if self.has_pictures else "Sequence"
        base = getattr(transformers, f"AutoModelFor{job}Classification").from_pretrained(
            self.model,
            config=transformers.AutoConfig.from_pretrained(out),
            ignore_mismatched_sizes=True,
        )
        with torch.no_grad():
            merged = peft.PeftModel.from_pretrained(base, f"{out}/adapter").merge_and_unload()
        self.classes("its adapter", out, self.pipeline(merged))

    def embedder(self) -> None:
        if not self.has_pictures:
            self.vectors("vectors", self.model)
            self.vectors("tuned vectors", self.tune(self.work / "pairs.jsonl", "embedder"))
