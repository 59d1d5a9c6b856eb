"""docs/run.schema.json and the parser agree, on every key of a set of runs that uses them all."""

import copy
import json
import re
import subprocess

from jsonschema import Draft202012Validator
from support import CHECKOUT, PEAK, CommandTest, gpt2, linear, repeat, sequential

SCHEMA = json.loads((CHECKOUT / "docs/run.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)

WINDOW = {"kernel": [2, 2], "stride": 1, "padding": 0}
LAYERS = [
    linear(4) | {"bias": True},
    {"type": "conv2d", "out": 4, "groups": 1, "bias": True} | WINDOW,
    {"type": "max_pool2d"} | WINDOW,
    {"type": "group_norm", "groups": 1},
    {"type": "dropout", "p": 0.1},
    {"type": "residual", "layers": [linear(4)], "shortcut": [linear(4)]},
    repeat(2, "relu") | {"share": False},
]
LOADING = {"shuffle": True, "prefetch": 1, "pin_memory": False, "validation": 0.1}
TABLE = {"target": "y", "ignore": [0], "separator": ";", "decimal": ",", "header": True}
LLAMA = {"model_type": "llama", "max_position_embeddings": 8, "hidden_size": 8}
LLAMA |= {"intermediate_size": 8, "num_hidden_layers": 1}
LLAMA |= {"num_attention_heads": 1, "num_key_value_heads": 1}
GPT2 = gpt2(n_positions=8, n_embd=8, n_layer=1, n_head=1)
PLAIN = {
    "model": sequential([4], "relu"),
    "data": {"format": "npy", "inputs": "x", "targets": "y"},
    "train": {"steps": 1},
}
TEXT = PLAIN | {"model": GPT2}
CLASSIFY = PLAIN | {"model": GPT2 | {"task": "classify"}}
# Each is a run, and the keys that are tried in it.
PARTS = [
    (PLAIN, {"version": 1, "seed": 1, "threads": 1, "loss": "mse", "plugins": ["."]}),
    (PLAIN, {"precision": "bf16"}),
    (PLAIN, {"model": sequential([4], *LAYERS) | {"weights": "w", "freeze": ["0.*"]}}),
    (PLAIN, {"model": sequential([4], *LAYERS) | {"freeze": "0.*", "quantize": "int8"}}),
    (PLAIN, {"data": PLAIN["data"] | {"scale": 2} | LOADING}),
    (PLAIN, {"data": {"format": "csv", "path": "t", "standardize": True} | TABLE}),
    (PLAIN, {"optimizer": {"betas": [0.5, 0.5], "eps": 0.1, "lr": 1, "weight_decay": 0}}),
    (PLAIN, {"optimizer": {"type": "sgd", "momentum": 0, "clip_norm": 1, "warmup_steps": 1}}),
    (PLAIN, {"optimizer": {"type": "lion", "betas": [0.5, 0.5], "options": {}}}),
    (PLAIN, {"optimizer": {"schedule": "cosine", "min_lr": 0, "no_decay": ["*.bias"]}}),
    (PLAIN, {"train": {"steps": 1, "batch": 2}}),
    (PLAIN | {"data": PLAIN["data"] | LOADING}, {"train": {"epochs": 1, "validate_every": 1}}),
    (
        PLAIN | {"data": PLAIN["data"] | LOADING},
        {"train": {"steps": 1, "keep": "best", "patience": 1}},
    ),
    (PLAIN, {"memory": {"budget": "1GiB", "reuse": "none", "reorder": True, "shard": "auto"}}),
    (PLAIN, {"memory": {"early_release": True, "late_allocation": True}}),
    (PLAIN, {"memory": {"offload": {"dir": "d", "speed": "1GB"}}}),
    (PLAIN, {"checkpointing": {"strategy": "all", "options": {}, "costs": "shapes"}}),
    (PLAIN, {"accumulation": {"schedule": "ramp", "options": {}, "micro_batch": 1, "steps": 1}}),
    (PLAIN, {"accumulation": {"mode": "sum", "scale_lr": "sqrt"}}),
    (PLAIN, {"output": {"dir": "d", "snapshot_every": 1, "snapshot_minutes": 1}}),
    (PLAIN, {"output": {"keep_snapshots": 1}}),
    (TEXT, {"model": GPT2 | {"lora": {"rank": 1, "alpha": 1, "targets": ["c_attn"]}}}),
    (TEXT, {"model": GPT2 | {"lora": {"dropout": 0.5, "train": ["*.bias"]}}}),
    (TEXT, {"model": {"type": "transformer", "config": LLAMA}}),
    (TEXT, {"data": {"format": "synthetic", "samples": 1, "sequence": 1}}),
    (TEXT, {"data": {"format": "text", "path": ["t"], "validation": {"path": "v"}}}),
    (TEXT, {"data": {"format": "jsonl", "path": "t", "truncate": True, "chat": "auto"}}),
    (TEXT, {"data": {"format": "csv", "path": "t", "separator": ";", "chat": False}}),
    (TEXT, {"data": {"format": "text", "path": "t", "encoding": "utf-8"}}),
    (TEXT, {"model": GPT2 | {"task": "embed"}, "data": {"format": "synthetic", "samples": 1}}),
    (CLASSIFY, {"data": {"format": "csv", "path": "t", "text": ["a"], "target": "y"}}),
    (PLAIN, {"data": {"format": "images", "path": "t", "augment": ["flip"]}}),
    (PLAIN, {"model": sequential([4], "batch_norm") | {"freeze_statistics": True}}),
]
VALUES = [True, -1, 0, 0.5, 1, 257, 1025, 65537, 2**26 + 1, 2**31, "", "auto", "2 MB", [], {}]
# What is wrong with a value alone; the parser also refuses values that do not go together.
WRONG_VALUE = r" (must be|cannot be|must have|must hold)|: .* is not a size"


def places(value, path=()):
    """Every value in a document, with the keys that lead to it."""
    yield path, value
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(child, (*path, key))


def changed(run, path, value):
    """None removes the key."""
    run = parent = copy.deepcopy(run)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    if value is None:
        del parent[path[-1]]
    return run


def name_of(path):
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)[1:]


def in_schema(keyword):
    """All that stands under that keyword, anywhere."""
    found = (value for path, value in places(SCHEMA) if path[-1:] == (keyword,))
    return {name for names in found for name in names if isinstance(name, str)}


class Schema(CommandTest):
    def setUp(self):
        super().setUp()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.parser = self.enterContext(
            subprocess.Popen([PEAK.with_name("faults_of_runs")], **pipes)
        )

    def fault(self, run):
        print(self.write("run.json", run), file=self.parser.stdin, flush=True)
        line = self.parser.stdout.readline()
        self.assertTrue(line, "the parser died")
        return line.partition("run.json: ")[2]

    def tried(self):
        for base, part in PARTS:
            run = base | part
            self.assertEqual(self.fault(run), "")
            VALIDATOR.validate(run)
            for path, value in places(part):
                if path:
                    yield run, path, value

    def test_the_runs_use_every_key(self):
        used = {path[-1] for _, path, _ in self.tried()}
        self.assertEqual(in_schema("properties") - used, {"$schema"})

    def test_both_know_the_same_keys(self):
        known = in_schema("properties")
        objects = [(run, path) for run, path, value in self.tried() if isinstance(value, dict)]
        for run, path in [(PLAIN, ()), *objects]:
            if path[-1:] in (("options",), ("config",)):  # a plugin's, and Transformers'
                continue
            with self.subTest(name_of(path)):
                fault = self.fault(changed(run, (*path, "zzz"), 1))
                listed = re.search(r"valid: (.*)$", fault)
                valid = set(listed[1].split(", "))
                allowed = {key for key in known if self.schema_allows(run, path, key)}
                self.assertLessEqual(valid, allowed)
                self.assertFalse(self.schema_allows(run, path, "zzz"))
                if path[-1:] != ("validation",):  # its keys depend on the format that it inherits
                    self.assertEqual(valid, allowed)

    def schema_allows(self, run, path, key):
        kept = dict(places(run)).get((*path, key), "?")  # a type decides on the other keys
        errors = list(VALIDATOR.iter_errors(changed(run, (*path, key), kept)))
        for error in errors:
            errors += error.context
        about_keys = {"additionalProperties", "propertyNames"}
        return not any(
            tuple(error.absolute_path) == path and about_keys & set(error.absolute_schema_path)
            for error in errors
        )

    def test_both_take_the_same_values(self):
        for run, path, value in self.tried():
            name = name_of(path)
            for other in [None, *VALUES, *self.words_for(run, path, value)]:
                trial = changed(run, path, other)
                fault = self.fault(trial)
                with self.subTest(name, value=other, fault=fault):
                    if not VALIDATOR.is_valid(trial):
                        self.assertNotEqual(fault, "")
                    elif path[-1] not in ("min_lr", "out"):  # which depend on lr, and on the place
                        self.assertNotRegex(fault, f"^{re.escape(name)}({WRONG_VALUE})")
                        self.assertNotRegex(fault, f"^{re.escape(name)} is required")

    def words_for(self, run, path, value):
        """For a choice: the words that the schema has, and the one that the parser suggests."""
        fault = self.fault(changed(run, path, "zzz")) if isinstance(value, str) else ""
        if "cannot be" not in fault:
            return []
        listed = re.findall(r"\w+", fault.partition("valid: ")[2])
        return listed + [word for word in in_schema("enum") if self.schema_offers(run, path, word)]

    def schema_offers(self, run, path, word):
        errors = VALIDATOR.iter_errors(changed(run, path, word))
        return all(tuple(error.absolute_path) != path for error in errors)

    def test_it_suggests_the_shipped_plugins(self):
        shipped = self.command("plugins", "--json").json["plugins"]
        for kind, key in (
            ("checkpointing", "strategy"),
            ("accumulation", "schedule"),
            ("optimizer", "type"),
        ):
            suggested = set(SCHEMA["properties"][kind]["properties"][key]["examples"]) - {"auto"}
            self.assertEqual(suggested, {each["name"] for each in shipped if each["kind"] == kind})

    def test_the_examples_follow_it(self):
        Draft202012Validator.check_schema(SCHEMA)
        files = [*CHECKOUT.glob("examples/*.json"), CHECKOUT / "examples/plugin_template/run.json"]
        for file in files:
            run = json.loads(re.sub(r"(?m)^\s*//.*", "", file.read_text()))
            VALIDATOR.validate(run)
            self.assertTrue((file.parent / run.get("$schema", ".")).exists())
