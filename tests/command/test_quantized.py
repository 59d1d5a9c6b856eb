"""Frozen matrices in 8 or 4 bits: what is computed with them, and what is saved of them."""

import shutil
import signal

from folders import PRETRAINED, TEXT, FolderTest
from ranks import RanksTest
from support import (
    MIB,
    NOWHERE,
    OUT,
    OVERWRITE,
    RESUME,
    gpt2,
    linear,
    measures_memory,
    sequential,
    synthetic_run,
)
from test_lora import run_of
from test_pretrained import read_tensors

INT8, INT4, NONE = (f"model.quantize={each}" for each in ("int8", "int4", "none"))
# No width is a whole number of blocks. Between them they have [in, out] matrices, both kinds of
# head, shards, and F32, BF16 and F16.
BASES = ("gpt2", "llama", "llama3")


class QuantizedTest(FolderTest, RanksTest):
    def setUp(self):
        super().setUp()
        self.copy("llama")
        self.job["model"] |= {"lora": {"targets": "all-linear"}, "quantize": "int4"}
        self.job["data"] = TEXT | {"validation": {"path": TEXT["path"]}}
        self.job["train"] = {"steps": 2, "batch": 2}
        self.job["optimizer"] = {"lr": 0.02}

    def loss(self, run, *settings):
        return self.snug("eval", run, *settings).json["loss"]

    def tensors(self, folder):
        found = read_tensors(self.folder / folder)
        return {name: (each.dtype, list(each.values)) for name, each in found.items()}


class Computing(QuantizedTest):
    def test_the_loss_is_near_the_original_models_and_falls(self):
        for base in BASES:
            run = run_of(base)
            exact = self.loss(run, NOWHERE)
            for bits, most in ((INT8, 0.002), (INT4, 0.02)):
                with self.subTest(base=base, bits=bits):
                    before = self.loss(run, NOWHERE, bits)
                    self.assertNotEqual(before, exact)
                    self.assertAlmostEqual(before, exact, delta=most * exact)
                    self.assertEqual(self.loss(run, NOWHERE, bits, "model.lora=null"), before)
                    after = self.snug("train", run, NOWHERE, bits).json["validation_loss"]
                    self.assertLess(after, before)

    def test_an_output_folder_is_applied_as_it_was_trained(self):
        for settings in ([], ["precision=bf16"], ["model.lora=null", "model.freeze=*mlp*"]):
            trained = self.snug("train", self.job, OUT, *settings, **OVERWRITE).json
            self.assertEqual(self.loss("out"), trained["validation_loss"])
            self.assertNotEqual(self.loss("out", NONE), trained["validation_loss"])

    def test_generating_and_predicting_keep_the_adapter_apart(self):
        self.train("optimizer.lr=0.1")
        apart, merged = (["--weights", file] for file in (self.snapshots()[-1], "out"))
        self.write_ids("ids.npy", [5, 9, 200])

        def outputs(*flags):
            logits = self.command("predict", "out", "ids.npy", *flags).out
            words = ["--prompt", "The", "--tokens", 24, *flags]
            ids = self.snug("generate", "out", flags=words).json["token_ids"]
            return logits, ids

        self.assertTrue(outputs() == outputs(*apart))
        self.assertNotEqual(outputs()[0], outputs(*merged)[0])
        shutil.rmtree(self.folder / "out/snapshots")
        self.assertIn("the merged weights are quantised", self.snug("eval", "out").err)

    def test_tune_takes_it(self):
        words = ["--set", INT4, "--set", "train.steps=2", "--json"]
        result = self.command("tune", "m", TEXT["path"], "--out", "out", *words)
        self.assertNotIn("warning", result.err)
        self.assertEqual(self.read("out/run.json")["model"]["quantize"], "int4")
        self.assertEqual(self.loss("out"), result.json["validation_loss"])

    def test_ranks_agree(self):
        self.on(2, self.job, OUT)
        self.assertEqual(
            *(self.tensors(each)["model.embed_tokens.weight"] for each in ("m", "out"))
        )


class Memory(QuantizedTest):
    @measures_memory
    def test_every_budget_tiling_and_split_gives_the_same_weights(self):
        offload = f"memory.offload.dir={self.disk()}"
        gpt = gpt2(n_layer=1, n_embd=256, n_inner=49_152, n_head=4, n_positions=16) | {"lora": {}}
        # Its blocks run on from one row into the next.
        mlp = sequential([1040], linear(20_000), "relu", linear(3)) | {"freeze": "0.*"}
        for model, bits, precision in ((gpt, INT4, "bf16"), (mlp, INT8, "float32")):
            run = synthetic_run(model, batch=2, steps=2, precision=precision)
            self.snug("train", run, "output.dir=plain", bits, "threads=1", **OVERWRITE)
            self.train_within(run, self.minimum(run, OUT, bits, verb="plan"), OUT, bits)
            self.assertEqual(self.weights(), self.weights("plain"))
            settings = [OUT, bits, offload, "accumulation.micro_batch=1"]
            plan = self.train_within(run, self.minimum(run, *settings, verb="plan"), *settings)
            self.assertGreater(plan["tiled_ops"], 0)
            self.assertEqual(self.weights(), self.weights("plain"))

    @measures_memory
    def test_the_least_budget_falls_with_the_bits(self):
        model = gpt2(n_layer=4, n_embd=1024, n_head=4, n_positions=8) | {"lora": {}}
        run, count = synthetic_run(model, batch=1), 4 * 12 * 1024**2
        wide, eight, four = (self.minimum(run, bits, verb="plan") for bits in (NONE, INT8, INT4))
        self.assertAlmostEqual(wide - eight, count * (32 - 8.5) / 8, delta=4 * MIB)
        self.assertAlmostEqual(eight - four, count * (8.5 - 4.75) / 8, delta=4 * MIB)


class Saving(QuantizedTest):
    def test_the_merged_model_is_the_adapter_over_the_original_base(self):
        for base in BASES:
            run = run_of(base, targets="all-linear")
            self.snug("train", run, OUT, INT4, **OVERWRITE)
            adapter = 'model.lora={"path": "out/adapter"}'
            merging = ["output.dir=merged", adapter, "optimizer.lr=0"]
            self.snug("train", run, *merging, **OVERWRITE)
            self.assertEqual(self.tensors("out"), self.tensors("merged"), base)

    def test_frozen_weights_are_saved_as_they_came(self):
        random = sequential([5], linear(7), "relu", linear(3)) | {"freeze": "0.*"}
        self.job["model"] |= {"lora": None, "freeze": ["*mlp*", "lm_head.weight"]}
        for run, name in (
            (synthetic_run(random), "0.weight"),
            (self.job, "model.embed_tokens.weight"),
        ):
            self.snug("train", run, "output.dir=wide", NONE, **OVERWRITE)
            self.snug("train", run, OUT, INT8, **OVERWRITE)
            self.assertNotEqual(self.tensors("out"), self.tensors("wide"))
            for folder in ("out", "out/snapshots"):
                self.assertEqual(self.tensors(folder)[name], self.tensors("wide")[name])

    def test_a_run_resumes_exactly(self):
        best = ["train.keep=best", "train.validate_every=1", "output.keep_snapshots=1"]
        for settings in ([], ["model.lora=null", "model.freeze=*mlp*", *best]):
            longer = [*settings, "train.steps=5"]
            self.snug("train", self.job, "output.dir=straight", *longer, **OVERWRITE)
            self.train(*settings)
            self.snug("train", self.job, OUT, *longer, **RESUME)
            self.assert_ends_as("straight")

    def test_a_snapshot_refuses_other_bits(self):
        self.train()
        says = 'model.quantize was "int4", and is now '
        self.refused(self.job, OUT, INT8, says=says + '"int8"', **RESUME)
        self.refused(self.job, OUT, NONE, says=says + "absent", **RESUME)
        self.train(NONE)
        self.refused(self.job, OUT, says='model.quantize was absent, and is now "int4"', **RESUME)

    def stop_after(self, disturb):
        run = self.job | {"train": {"steps": 10**9, "batch": 2}, "output": {"dir": "out"}}
        with self.running(run) as child:
            self.assertTrue(self.await_an_update(child))
            disturb()
            child.send_signal(signal.SIGINT)
            return child.communicate()[1]

    def test_the_base_may_be_removed_during_the_run(self):
        table = self.tensors("m")["model.embed_tokens.weight"]
        self.stop_after(lambda: shutil.rmtree(self.folder / "m"))
        for folder in ("out", "out/snapshots"):
            self.assertEqual(self.tensors(folder)["model.embed_tokens.weight"], table)

    def test_a_base_that_is_written_over_costs_no_update(self):
        shard = min((self.folder / "m").glob("*.safetensors"))
        self.assertIn("has changed during the run", self.stop_after(lambda: shard.write_bytes(b"")))
        self.assertFalse((self.folder / "out/model.safetensors").exists())
        self.copy("llama")
        steps = self.metrics("step")[-1] + 1
        result = self.snug("train", self.job, OUT, f"train.steps={steps}", **RESUME)
        self.assertIn(f"resuming after update {steps - 1}", result.err)


class Refusing(QuantizedTest):
    def test_an_unknown_value(self):
        self.refused(self.job, "model.quantize=nf4", says="model.quantize")
        self.refused(self.job, "model.quantize=4", says="model.quantize")

    def test_a_model_with_no_frozen_matrix(self):
        says = "model.quantize is for frozen matrices, and the model has none"
        self.refused(self.job, "model.lora=null", says=says)
        self.refused(self.job, "model.lora=null", "model.freeze=*norm*", says=says)

    def test_a_weight_that_is_not_finite(self):
        self.copy("gpt2")
        start, _ = read_tensors(PRETRAINED / "gpt2")["wte.weight"].data_offsets
        data = bytearray((self.folder / "m/model.safetensors").read_bytes())
        start += 8 + int.from_bytes(data[:8], "little")
        data[start : start + 4] = b"\0\0\x80\x7f"
        self.write("m/model.safetensors", bytes(data))
        self.refused(self.job, says='"transformer.wte.weight" holds a value that is not finite')
