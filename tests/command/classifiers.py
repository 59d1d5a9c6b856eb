"""The tiny classifiers and embedding models, and runs that train them as their fixtures were."""

import json
import shutil

from support import CHECKOUT, CommandTest

FIXTURES = CHECKOUT / "tests/fixtures/classifiers"
ROWS = list(map(json.loads, (FIXTURES / "labelled.jsonl").read_text().splitlines()))
OF_PICTURES = ["vit", "resnet", "resnet.basic", "resnet.frozen"]
CLASSIFIERS = ["bert", "distilbert", "roberta", "llama", *OF_PICTURES]
EMBEDDERS = ["bert.mean", "distilbert.cls"]


def expected_of(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def run_of(name):
    expected = expected_of(name)
    model = {"type": "transformer", "path": str(FIXTURES / name.removesuffix(".frozen"))}
    if name.endswith(".frozen"):
        model["freeze_statistics"] = True
    rows = "triplets.jsonl" if name in EMBEDDERS else "labelled.jsonl"
    kind, path = ("images", "pictures") if name in OF_PICTURES else ("jsonl", rows)
    return {
        "threads": 1,
        "model": model,
        "data": {"format": kind, "path": str(FIXTURES / path), "shuffle": False},
        "optimizer": expected["optimizer"],
        "train": {"steps": 10, "batch": expected["batch"]},
    }


class ClassifierTest(CommandTest):
    def copy(self, name):
        return shutil.copytree(FIXTURES / name, self.folder / "m")

    def predicted(self, model, inputs):
        return self.command("predict", model, inputs, "--json").json["rows"]
