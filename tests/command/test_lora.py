"""LoRA, against what tests/reference/make_lora_fixtures.py got from PEFT."""

import json
import math
import struct
import zlib

from folders import PRETRAINED
from support import MIB, NOWHERE, OUT, OVERWRITE, RESUME, CommandTest, measures_memory
from test_pretrained import TOLERANCE, read_tensors

CASES = json.loads((PRETRAINED.parent / "lora.json").read_text())
NO_DROPOUT = {"gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}}


def fingerprint(values):
    total = sum(value * math.sin(i * i % 10007 + 1) for i, value in enumerate(values))
    return total / math.sqrt(len(values))


def values_of(name, count):
    seed = zlib.crc32(name.encode()) % 1000
    return [round(20 * math.sin(i * i % 10007 + seed)) / 64 for i in range(count)]


def packed(values, dtype):
    data = struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values)
    if dtype == "BF16":
        return b"".join(data[at + 2 : at + 4] for at in range(0, len(data), 4))
    return data


def adapter_file(shapes, dtype="F32", alike=False):
    header, body = {}, b""
    for name, shape in shapes.items():
        data = packed(values_of("" if alike else name, math.prod(shape)), dtype)
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        body += data
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body


def run_of(base, **lora):
    text = {"path": str(PRETRAINED / "prose.txt")}
    model = {"type": "transformer", "path": str(PRETRAINED / base), "lora": lora}
    return {
        "threads": 1,
        "model": model | {"config": NO_DROPOUT.get(base, {})},
        "data": {"format": "text", "sequence": 24, "shuffle": False, "validation": text} | text,
        "optimizer": {"lr": 0.02},
        "train": {"steps": 3, "batch": 2},
    }


class LoraTest(CommandTest):
    def start_from(self, name, dtype="F32", shapes=None, **keys):
        case = CASES[name]
        self.write("start/adapter_config.json", case["config"] | keys)
        weights = adapter_file(shapes or case["shapes"], dtype, alike=name == "tied")
        self.write("start/adapter_model.safetensors", weights)
        return run_of(case["base"], path="start")

    def loss(self, run, *settings):
        return self.snug("eval", run, NOWHERE, *settings).json["loss"]

    def config(self, name="out/adapter/adapter_config.json"):
        return json.loads((self.folder / name).read_text())

    def assert_near(self, own, expected, what=None):
        self.assertAlmostEqual(own, expected, delta=TOLERANCE, msg=what)

    def assert_outputs_agree(self, run):
        """The merged model, and the adapter over its base, are the model that was trained."""
        trained = self.last.json["validation_loss"]
        self.assert_near(self.snug("eval", run, OUT).json["loss"], trained)
        self.assert_near(self.loss(run, "model.path=out", "model.lora=null"), trained)
        self.assert_near(self.loss(run, 'model.lora={"path": "out/adapter"}'), trained)


class FromPeft(LoraTest):
    def assert_saved(self, shapes, fingerprints):
        saved = read_tensors(self.folder / "out/adapter")
        for (name, shape), value in zip(shapes.items(), fingerprints, strict=True):
            if ".modules_to_save." not in name and ".original_module." not in name:  # never loaded
                self.assertEqual(saved[name].shape, shape)
                self.assert_near(fingerprint(saved.pop(name).values), value, name)
        # With "lora_only", PEFT trains and loads these, but fails to save them.
        self.assertEqual([name for name in saved if not name.endswith(".base_layer.bias")], [])

    def test_loss_gradients_and_updates(self):
        for name, case in CASES.items():
            run = self.start_from(name)
            with self.subTest(name):
                self.assert_near(self.loss(run), case["loss"])
                for expected in (case["sgd"], case["adamw"]):
                    self.last = self.snug("train", run | expected["settings"], OUT, **OVERWRITE)
                    for pair in zip(self.metrics("loss"), expected["losses"], strict=True):
                        self.assert_near(*pair)
                    self.assert_saved(case["shapes"], expected["weights"])
                self.assert_outputs_agree(run)

    def test_every_dtype_gives_the_same_model(self):
        expected = self.learned(self.start_from("all_linear"), "model.freeze=*.0.*lora*")
        for dtype in ("F16", "BF16"):
            run = self.start_from("all_linear", dtype)
            self.assert_near(self.loss(run), CASES["all_linear"]["loss"])
            self.assertEqual(self.learned(run, "model.freeze=*.0.*lora*"), expected)

    def test_generation_uses_it(self):
        run = self.start_from("all_linear")
        self.learned(run, "optimizer.lr=0")

        def tokens(*settings):
            flags = ["--prompt", "The ferry", "--tokens", 6]
            return self.snug("generate", run, NOWHERE, *settings, flags=flags).json["token_ids"]

        self.assertEqual(tokens(), tokens("model.path=out", "model.lora=null"))
        self.assertNotEqual(tokens(), tokens("model.lora=null"))

    def test_what_is_not_implemented_is_refused_by_name(self):
        for key, value in {
            "use_dora": True,
            "lora_bias": True,
            "peft_type": "IA3",
            "task_type": "SEQ_CLS",
            "init_lora_weights": "pissa_niter_4",
            "layer_replication": [[0, 2]],
            "trainable_token_indices": [1],
            "alora_invocation_tokens": [1],
            "target_parameters": ["mlp.up_proj.weight"],
            "use_next_years_variant": True,
            "target_modules": ["q_proj", "lm_head"],
            "exclude_modules": "(",
            "rank_pattern": {"(.*)*(.*)*(.*)*[xyz]": 1},
        }.items():
            self.refused(self.start_from("all_linear", **{key: value}), says=f"json: {key} ")

    def test_its_two_files_and_the_model_must_agree(self):
        shapes = CASES["all_linear"]["shapes"]
        self.refused(self.start_from("all_linear", r=3), says="adapter_model.safetensors gives")
        self.refused(self.start_from("all_linear", target_modules=["q_proj"]), says="holds")
        fewer = dict(list(shapes.items())[1:])
        self.refused(self.start_from("all_linear", shapes=fewer), says="lacks")
        run = self.start_from("all_linear")
        self.refused(run, f"model.path={PRETRAINED / 'gpt2'}", says="names no layer")
        (self.folder / "start/adapter_model.safetensors").unlink()
        self.refused(run, says="no folder with an adapter_model.safetensors")

    def test_the_run_may_repeat_it_but_not_contradict_it(self):
        run = self.start_from("all_linear")
        same = ["rank=2", "alpha=3", "targets=all-linear", 'train=["*norm*", "lm_head"]']
        loss = self.loss(run, *(f"model.lora.{key}" for key in same))
        self.assert_near(loss, CASES["all_linear"]["loss"])
        for key in ("rank=4", "alpha=1", "targets=q_proj", "train=lm_head", "train=*"):
            name = "model.lora." + key.partition("=")[0]
            self.refused(run, f"model.lora.{key}", says=f"{name} conflicts with the adapter")

    def test_a_resumed_run_ends_as_a_straight_one(self):
        run = self.start_from("untied", lora_dropout=0.25)
        self.snug("train", run, "output.dir=straight")
        self.snug("train", run, OUT, "train.steps=1")
        self.snug("train", run, OUT, **RESUME)
        self.assert_ends_as("straight")
        self.assertEqual(self.config()["lora_dropout"], 0.25)
        self.assertFalse(self.config("out/config.json")["tie_word_embeddings"])
        self.refused(run, OUT, "model.lora.path=out/adapter", says="to start from", **OVERWRITE)
        other = adapter_file(CASES["untied"]["shapes"], alike=True)
        self.write("start/adapter_model.safetensors", other)
        self.refused(run, OUT, says="model.lora.path back", **RESUME)


class Keys(LoraTest):
    def test_all_linear_is_what_peft_takes(self):
        run = run_of("llama", rank=2, targets="all-linear", train="*norm*")
        self.learned(run)
        saved, peft = read_tensors(self.folder / "out/adapter"), CASES["all_linear"]
        self.assertEqual({name: saved[name].shape for name in saved}, peft["shapes"])
        kinds = {name.rpartition(".")[2] for name in peft["config"]["target_modules"]}
        self.assertCountEqual(self.config()["target_modules"], kinds)

    def test_weights_that_train_in_full_reach_both_outputs(self):
        for base, train, changes in [
            ("llama", "lm_head", "model.embed_tokens.weight"),
            ("llama3", "lm_head.weight", "lm_head.weight"),
            ("llama3", "*.0.*q_proj.bias", "model.layers.0.self_attn.q_proj.bias"),
            ("llama3", "*.1.mlp.up_proj.bias", "model.layers.1.mlp.up_proj.bias"),
            ("llama3", "*.1.*q_proj.weight", "model.layers.1.self_attn.q_proj.weight"),
            ("gpt2", "ln_f.weight", "transformer.ln_f.weight"),
        ]:
            with self.subTest(train):
                run = run_of(base, rank=2, train=train)
                before = self.learned(run, "optimizer.lr=0")
                after = self.learned(run)
                changed = [name for name in after if after[name] != before[name]]
                self.assertIn(changes, changed)
                self.assertEqual(len(changed), 3 if base == "gpt2" else 5 - ("q_proj.w" in train))
                self.assert_outputs_agree(run)

    def test_bad_patterns_are_refused(self):
        self.refused(run_of("llama", train="*.bias"), says='train: "*.bias" matches no weight')
        self.refused(run_of("llama", train="*"), says="no adapter is left")
        self.refused(run_of("llama", targets="all"), says="all-linear")

    def test_dropout_acts_on_the_adapters_and_only_in_training(self):
        run = run_of("llama", targets="all-linear")
        plain, losses = self.learned(run), self.metrics("loss")
        self.assertNotEqual(self.learned(run, "model.lora.dropout=0.5"), plain)
        self.assertEqual(self.metrics("loss")[0], losses[0])  # B starts at zero
        self.assert_outputs_agree(run)

    @measures_memory
    def test_dropout_gives_the_same_bits_under_any_plan(self):
        run = run_of("gpt2", targets="all-linear", dropout=0.3, train="*ln_*")
        del run["model"]["config"]
        run["accumulation"] = {"micro_batch": 1}
        expected = self.learned(run)
        for plan in (
            ["checkpointing.strategy=sqrt", "memory.reuse=none"],
            [f"memory.budget={self.minimum(run) // MIB}MiB"],
        ):
            self.assertEqual(self.learned(run, *plan), expected)


class Plans(LoraTest):
    def test_layers_count_weights_as_they_are_held(self):
        for run in (run_of("llama"), run_of("llama", train="lm_head"), run_of("llama3")):
            plan = self.snug("plan", run).json
            in_layers = sum(layer["parameter_bytes"] for layer in plan["layers"])
            self.assertEqual(in_layers, plan["peak_bytes_by_kind"]["parameters"])

    @measures_memory
    def test_the_advice_suits_the_run(self):
        config = {"model_type": "llama", "vocab_size": 256, "hidden_size": 512}
        config |= {"intermediate_size": 2048, "num_hidden_layers": 4, "num_attention_heads": 4}
        run = run_of("llama") | {"model": {"type": "transformer", "config": config}}
        for settings, says in [
            ([], "freeze weights"),
            (["model.lora={}"], "memory.offload.dir"),
            (["model.lora={}", f"memory.offload.dir={self.disk()}"], "more goes to disk"),
            (['model.lora={"rank": 512, "targets": "all-linear"}'], "lower model.lora.rank"),
            (['model.lora={"train": "*mlp*"}'], "model.lora.train"),
        ]:
            advice = self.snug("plan", run, "memory.budget=2GiB", *settings).json["advice"]
            self.assertIn(says, advice)
            self.assertEqual("freeze" in advice, not settings)
