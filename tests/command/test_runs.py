"""What a run writes and says, when it goes well and when it does not."""

import gzip
import json
import math
import os
import pty
import struct
import subprocess

from support import (
    CHECKOUT,
    NOWHERE,
    OUT,
    SNUG,
    CommandTest,
    gpt2,
    linear,
    npy,
    sequential,
    synthetic_run,
)


class Output(CommandTest):
    def test_metrics_have_a_line_for_each_update(self):
        run = synthetic_run(batch=4, accumulation={"micro_batch": 1})
        schedule = 'optimizer={"lr": 1, "warmup_steps": 2, "schedule": "linear"}'
        self.snug(
            "train", run, OUT, schedule, "data.samples=10", "train.steps=null", "train.epochs=2"
        )
        lines = self.metrics()
        self.assertEqual([line["step"] for line in lines], [1, 2, 3, 4, 5, 6])
        self.assertEqual([line["samples"] for line in lines], [4, 4, 2, 4, 4, 2])
        self.assertEqual([line["lr"] for line in lines], [0.5, 1, 1, 0.75, 0.5, 0.25])

    def test_results_are_not_overwritten_unasked(self):
        self.assertIn("nothing will be written", self.snug("train", synthetic_run()).err)
        self.snug("train", synthetic_run(), OUT)
        weights = (self.folder / "out/model.safetensors").read_bytes()
        self.refused(synthetic_run(), OUT, "seed=1", says="--overwrite")
        self.assertEqual((self.folder / "out/model.safetensors").read_bytes(), weights)
        self.snug("train", synthetic_run(), OUT, "seed=1", flags=["--overwrite"])
        self.assertNotEqual((self.folder / "out/model.safetensors").read_bytes(), weights)

    def test_a_text_is_learned_and_evaluated(self):
        self.write("text", "the quick brown fox " * 200)
        run = synthetic_run(gpt2(n_layer=1, n_embd=32, n_head=2, n_positions=16), steps=60)
        run["data"] = {"format": "text", "path": "text", "validation": 0.1}
        before = self.snug("eval", run, OUT)
        self.assertIn("starting weights", before.err)
        self.assertAlmostEqual(before.json["loss"], math.log(256), delta=0.1)
        trained = self.snug("train", run, OUT, "optimizer.lr=0.01").json
        after = self.snug("eval", run, flags=["--weights", "out/model.safetensors"]).json
        self.assertLess(after["perplexity"], 2)
        self.assertAlmostEqual(after["loss"], trained["validation_loss"], places=5)
        config = run["model"]["config"] | {"bos_token_id": None, "eos_token_id": None}
        config["snug_tokenizer"] = "bytes"
        self.assertEqual(json.loads((self.folder / "out/config.json").read_text()), config)

    def test_validating_changes_no_weight(self):
        run = synthetic_run(sequential([4], linear(8), "batch_norm", "dropout", linear(3)), steps=6)
        validation = 'data.validation={"samples": 9}'
        for micro_batch in (8, 4):
            split = f"accumulation.micro_batch={micro_batch}"
            self.snug("train", run, split, f"output.dir=plain{micro_batch}")
            often = [validation, "train.validate_every=1", f"output.dir=often{micro_batch}"]
            self.snug("train", run, split, *often)
            self.assertEqual(
                self.weights(f"often{micro_batch}"), self.weights(f"plain{micro_batch}")
            )

    def test_gzipped_idx_is_learned(self):
        labels = bytes(i % 2 for i in range(40))
        images = gzip.compress(
            struct.pack(">4I", 0x803, 40, 1, 2) + b"".join(b"\0\xff"[:: 1 - 2 * y] for y in labels)
        )
        self.write("x.gz", images)
        self.write("y", struct.pack(">2I", 0x801, 40) + labels)
        run = synthetic_run(sequential([2], linear(2)), steps=30, optimizer={"lr": 0.1})
        run["data"] = {
            "format": "idx",
            "inputs": "x.gz",
            "targets": "y",
            "scale": 0.004,
            "validation": 0.25,
        }
        self.assertEqual(self.snug("train", run).json["validation_accuracy"], 1)
        self.write("x.gz", images[:-9])
        self.refused(run, NOWHERE, says="x.gz is truncated")

    def test_batch_norm_is_split_only_when_asked(self):
        run = synthetic_run(sequential([4], linear(4), "batch_norm"))
        refusal = self.snug("plan", run, "memory.budget=1", status=3)
        self.assertEqual(refusal.json["micro_batch"], 8)
        self.assertIn("warning: batch norm", self.snug("train", run, "accumulation.steps=2").err)
        self.refused(run, "train.batch=1", says="more than one value per channel")

    def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(self):
        piped = self.snug("train", synthetic_run()).err
        self.assertNotIn("\r", piped)
        self.assertRegex(piped.splitlines()[-1], "^Measured peak .* of a budget of")
        screen, terminal = pty.openpty()
        subprocess.run([SNUG, "train", self.folder / "run.json"], stderr=terminal, check=True)
        shown = b""
        while b"Measured peak" not in shown:
            shown += os.read(screen, 4096)
        os.close(screen)
        os.close(terminal)
        self.assertRegex(shown.decode(), r"\[=+\] 3/3  loss .* samples/s .* left  peak ")

    def test_the_examples_are_valid(self):
        self.snug("plan", CHECKOUT / "examples/demo.json", "memory=null")
        data = 'data={"format": "synthetic", "samples": 256}'
        self.snug("plan", CHECKOUT / "examples/fashion_mnist.json", "memory=null", data)


class Faults(CommandTest):
    def arrays(self, inputs, targets):
        self.write("x.npy", npy(inputs, (len(targets), 4)))
        self.write("y.npy", npy(targets, (len(targets),)))
        return synthetic_run(data={"format": "npy", "inputs": "x.npy", "targets": "y.npy"})

    def test_a_bad_command_or_config(self):
        self.assertIn("--frobnicate", self.command("train", "x", "--frobnicate", status=2).err)
        self.assertIn("train", self.command(status=2).err)
        self.assertIn('did you mean "train"?', self.command("trian", "x", status=2).err)
        self.assertIn("RUN.json is required; see snug plan", self.command("plan", status=2).err)
        self.refused(self.folder / "absent.json", says="absent.json: No such file")
        self.refused(synthetic_run(), "optimiser.lr=1", says='did you mean "optimizer"?')
        self.refused(synthetic_run(), says="set data.validation", verb="eval")

    def test_bad_data(self):
        run = self.arrays([0] * 8, [0, 1])
        self.refused(
            run,
            "model.input=[5]",
            says="x.npy has shape [2, 4], but the model needs inputs of shape [2, 5]",
        )
        self.refused(run, "data.targets=none.npy", says="none.npy: No such file")
        self.refused(self.arrays([0] * 8, [0, 3]), says="y.npy: row 1 (from 0) holds 3")
        self.refused(self.arrays([0] * 7 + [math.nan], [0, 1]), says="x.npy: row 1 (from 0)")
        self.refused(self.arrays([0] * 7, [0, 1]), says="x.npy is truncated")

    def test_bad_weights(self):
        self.snug("train", synthetic_run(), OUT)
        load = "model.weights=out/model.safetensors"
        self.refused(
            synthetic_run(),
            load,
            "model.layers.0.out=9",
            says='"0.weight" the shape [8, 4], but the model needs [9, 4]',
        )
        self.refused(synthetic_run(), load, "model.layers.0.bias=false", says='holds "0.bias"')
        self.refused(
            synthetic_run(),
            load,
            "model.layers.1.type=layer_norm",
            says='lacks the weight "1.weight"',
        )

    def test_a_loss_that_is_not_finite(self):
        wild = 'optimizer={"type": "sgd", "lr": 1e30}'
        self.refused(
            synthetic_run(loss="mse"),
            OUT,
            wild,
            says="at update 2; try a lower optimizer.lr",
            status=1,
        )
        self.assertEqual(len(self.metrics()), 1)
        self.assertFalse((self.folder / "out/model.safetensors").exists())

    def test_a_batch_with_nothing_to_count(self):
        run = self.arrays([1] * 8, [-100, -100])
        self.assertIn("changed nothing", self.snug("train", run, OUT).err)
        self.assertIsNone(self.metrics()[0]["loss"])

    def test_sizes_past_any_machine(self):
        wide = sequential([2**31 - 1], linear(2**31 - 1), linear(2))
        refusal = self.snug("train", synthetic_run(wide), status=2)
        self.assertIn("overflows", refusal.json["error"])
        self.assertLess(refusal.peak, 2**30)
        self.snug("train", synthetic_run(sequential([10**6], linear(10**6), linear(2))), status=3)
