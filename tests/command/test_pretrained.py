"""Model folders, against what tests/reference/make_fixtures.py got from Transformers and PEFT."""

import json
import math
import shutil
import struct
from types import SimpleNamespace

from support import CHECKOUT, OUT, CommandTest

FIXTURES = CHECKOUT / "tests/fixtures/pretrained"
TOLERANCE = 2e-5
# For any one weight. AdamW magnifies the rounding of a small gradient.
WORST = {"sgd": TOLERANCE, "adamw": 1e-4}
TILE = 2048


def floats(dtype, data):
    if dtype == "BF16":  # the upper half of a float32
        data = b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack("<e" if dtype == "F16" else "<f", data)]


def bare(name):
    return name.removeprefix("base_model.model.").removeprefix("transformer.")


def read_tensors(folder, pattern="*.safetensors"):
    tensors = {}
    for path in folder.glob(pattern):
        data = path.read_bytes()
        (size,) = struct.unpack_from("<Q", data)
        header = json.loads(data[8 : 8 + size])
        header.pop("__metadata__", None)
        for name, entry in header.items():
            values = floats(entry["dtype"], data[8 + size :][slice(*entry["data_offsets"])])
            tensors[name] = SimpleNamespace(values=values, **entry)
    return tensors


def read_weights(*where):
    return {bare(name): tensor for name, tensor in read_tensors(*where).items()}


def as_recorded(tensor):
    """Every element, but of a large table one fixed projection of each row."""
    if tensor.shape[0] <= TILE:
        return tensor.values
    width = tensor.shape[1]
    direction = [[math.sin(i + 1) / math.sqrt(width)] for i in range(width)]
    return [value for (value,) in product(matrix(tensor), direction)]


def transposed(rows):
    return list(zip(*rows, strict=True))


def matrix(tensor, transpose=False):
    width = tensor.shape[1]
    rows = [tensor.values[at : at + width] for at in range(0, len(tensor.values), width)]
    return transposed(rows) if transpose else rows


def product(left, right):
    columns = transposed(right)
    return [[sum(map(float.__mul__, row, column)) for column in columns] for row in left]


def plus(left, factor, right):
    pairs = zip(left, right, strict=True)
    return [[a + factor * b for a, b in zip(*rows, strict=True)] for rows in pairs]


class Checks:
    """What every fixture must pass."""

    def setUp(self):
        super().setUp()
        self.model = FIXTURES / self.name
        self.expected = json.loads(self.model.with_suffix(".json").read_text())

    def run_of(self, rule="adamw", **keys):
        text = {"path": str(FIXTURES / "prose.txt")}
        model = {"type": "transformer", "path": str(self.model), "config": self.expected["config"]}
        data = {"format": "text", "sequence": self.expected["sequence"], "shuffle": False}
        run = {"threads": 2, "model": model | keys, "data": data | text | {"validation": text}}
        return run | self.expected[rule]["settings"]

    def edited(self, **keys):
        """A run on a copy of the model with these keys in its config. None removes one."""
        shutil.copytree(self.model, self.folder / "copy", dirs_exist_ok=True)
        config = json.loads((self.model / "config.json").read_text()) | keys
        self.write("copy/config.json", {k: v for k, v in config.items() if v is not None})
        return self.run_of(path="copy")

    def assert_near(self, own, expected, what=None):
        if isinstance(own, float):
            self.assertAlmostEqual(own, expected, delta=TOLERANCE, msg=what)
        else:
            for pair in zip(own, expected, strict=True):
                self.assert_near(*pair, what)

    def assert_trained(self, rule):
        self.assert_near(self.metrics("loss"), self.expected[rule]["losses"])
        weights, expected = read_weights(self.folder / "out"), self.recorded(rule)
        self.assertCountEqual(list(weights), list(expected))
        for name, tensor in weights.items():
            self.assertEqual(tensor.dtype, "F32")
            gaps = [a - b for a, b in zip(as_recorded(tensor), expected[name].values, strict=True)]
            self.assertLess(max(map(abs, gaps)), WORST[rule], name)
            self.assertLess(math.hypot(*gaps) / math.sqrt(len(gaps)), TOLERANCE, name)

    def recorded(self, rule):
        return read_weights(FIXTURES, f"{self.name}.{rule}.safetensors")

    def generate(self, run):
        greedy = self.expected["greedy"]
        flags = ["--prompt", greedy["prompt"], "--tokens", len(greedy["token_ids"])]
        return self.snug("generate", run, flags=flags).json

    def test_token_ids(self):
        out = self.command("tokenize", self.model / "tokenizer.json", FIXTURES / "varied.txt").out
        self.assertEqual(list(map(int, out.split())), self.expected["ids"])

    def test_loss(self):
        self.assert_near(self.snug("eval", self.run_of()).json["loss"], self.expected["loss"])

    def test_loss_on_either_side_of_longropes_switch(self):
        for length, loss in self.expected["short_losses"].items():
            result = self.snug("eval", self.run_of(), f"data.sequence={length}")
            self.assert_near(result.json["loss"], loss)

    def test_greedy_text(self):
        result = self.generate(self.run_of())
        for key in ("prompt_ids", "token_ids", "text"):
            self.assertEqual(result[key], self.expected["greedy"][key])

    def test_generation_stops_at_the_end_token(self):
        ids = self.expected["greedy"]["token_ids"]
        result = self.generate(self.edited(eos_token_id=ids[4]))
        self.assertEqual(result["token_ids"], ids[: ids.index(ids[4])])

    def test_gradients(self):
        """One SGD update shows their scale, which AdamW hides."""
        self.snug("train", self.run_of("sgd"), OUT)
        self.assert_trained("sgd")

    def test_ten_updates_give_a_model_folder(self):
        self.snug("train", self.run_of(), OUT)
        self.assert_trained("adamw")
        loss = self.snug("eval", self.run_of(path="out")).json["loss"]
        self.assert_near(loss, self.expected["adamw"]["loss"])
        for name in ("tokenizer.json", "tokenizer_config.json"):
            self.assertEqual(
                *((at / name).read_bytes() for at in (self.folder / "out", self.model))
            )

    def factors(self, out):
        """A and B for each adapted weight."""
        tensors = read_weights(self.folder / out / "adapter")
        return {
            name.replace(".lora_A", ""): (matrix(a), matrix(tensors[name.replace("_A.", "_B.")]))
            for name, a in tensors.items()
            if ".lora_A." in name
        }

    def test_the_adapter_is_pefts_and_the_model_is_merged(self):
        base = read_weights(self.model)
        for out in ("default_adapter", "full_adapter"):
            expected = self.expected[out]
            lora, flipped = expected["lora"], expected["config"]["fan_in_fan_out"]
            self.snug("train", self.run_of(lora=lora), f"output.dir={out}")
            self.assert_near(self.metrics("loss", out)[0], self.expected["adamw"]["losses"][0])

            adapter = self.folder / out / "adapter"
            config = json.loads((adapter / "adapter_config.json").read_text())
            self.assertEqual({key: config[key] for key in expected["config"]}, expected["config"])
            self.assertCountEqual(config["target_modules"], expected["targets"])
            shapes = {name: tensor.shape for name, tensor in read_tensors(adapter).items()}
            self.assertEqual(shapes, expected["shapes"])

            merged, factors = read_weights(self.folder / out), self.factors(out)
            self.assertCountEqual(merged, list(self.recorded("adamw")))
            for name in merged.keys() - factors.keys():
                self.assertEqual(merged[name].values, base[name].values, name)
            for name, (a, b) in factors.items():
                self.assertGreater(max(map(abs, b[0])), 0, name)
                whole = plus(
                    matrix(base[name], flipped), lora["alpha"] / lora["rank"], product(b, a)
                )
                self.assert_near(matrix(merged[name], flipped), whole, name)

    def test_lora_gradients_follow_from_the_merged_models(self):
        """With W = W0 + s B A, dA is s B' dW and dB is s dW A'. One update moves B off zero."""
        expected = self.expected["full_adapter"]
        lora, flipped = expected["lora"], expected["config"]["fan_in_fan_out"]
        scale = lora["alpha"] / lora["rank"]
        run = self.run_of("sgd", lora=lora)
        self.snug("train", run, "output.dir=first")
        self.snug("train", run, "output.dir=second", "train.steps=2")
        self.snug("train", self.run_of("sgd", path="first"), "output.dir=whole")
        self.assert_near(self.metrics("loss", "second")[1:], self.metrics("loss", "whole"))

        before, after = (read_weights(self.folder / out) for out in ("first", "whole"))
        second = self.factors("second")
        for name, (a, b) in self.factors("first").items():
            step = plus(matrix(after[name], flipped), -1, matrix(before[name], flipped))
            self.assert_near(second[name][0], plus(a, scale, product(transposed(b), step)), name)
            self.assert_near(second[name][1], plus(b, scale, product(step, transposed(a))), name)


class LlamaChecks(Checks):
    def test_the_older_spelling_of_rope(self):
        rope = json.loads((self.model / "config.json").read_text())["rope_parameters"]
        theta = rope.pop("rope_theta")
        scaling = None if rope["rope_type"] == "default" else rope
        run = self.edited(rope_parameters=None, rope_theta=theta, rope_scaling=scaling)
        self.assert_near(self.snug("eval", run).json["loss"], self.expected["loss"])


class FamilyChecks(Checks):
    def test_the_config_as_published(self):
        run = self.edited()
        self.write("copy/config.json", self.expected["published"])
        self.snug("train", run, OUT)
        self.assert_trained("adamw")
        self.assertNotIn("auto_map", json.loads((self.folder / "out/config.json").read_text()))


class Gpt2(Checks, CommandTest):
    name = "gpt2"


class Llama(LlamaChecks, CommandTest):
    name = "llama"


class Llama3(LlamaChecks, CommandTest):
    name = "llama3"


class Qwen2(FamilyChecks, CommandTest):
    name = "qwen2"


class Qwen3(FamilyChecks, CommandTest):
    name = "qwen3"


class Mistral(FamilyChecks, CommandTest):
    name = "mistral"


class Gemma3(FamilyChecks, CommandTest):
    name = "gemma3_text"


class SmolLm3(FamilyChecks, CommandTest):
    name = "smollm3"


class Phi3(FamilyChecks, CommandTest):
    name = "phi3"
