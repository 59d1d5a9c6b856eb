"""bf16: how near it stays to float32, and that the promises hold in it."""

import json
import math
import shutil
from pathlib import Path
from statistics import median

from support import (
    CONV,
    MIB,
    OUT,
    RESUME,
    RUN,
    CommandTest,
    gpt2,
    linear,
    measures_memory,
    sequential,
    synthetic_run,
)
from test_pretrained import FIXTURES, read_weights

BF16 = "precision=bf16"
TILED = gpt2(vocab_size=9000, n_embd=64, n_head=2, n_layer=3, n_positions=96)
FLAGS = set(Path("/proc/cpuinfo").read_text().split())


def values_of(folder):
    return [value for _, tensor in sorted(read_weights(folder).items()) for value in tensor.values]


class Accuracy(CommandTest):
    def error_of_gradient(self, name):
        """From one update of SGD. With a rate of 0 that gives the starting weights."""
        expected = json.loads((FIXTURES / f"{name}.json").read_text())
        model = {"type": "transformer", "path": str(FIXTURES / name), "config": expected["config"]}
        data = {"format": "text", "path": str(FIXTURES / "prose.txt")}
        run = {"model": model, "data": data | {"sequence": expected["sequence"]}}
        ends = []
        for settings in (["optimizer.lr=0"], [], [BF16]):
            self.learned(run | expected["sgd"]["settings"], *settings)
            self.assertAlmostEqual(
                self.metrics("loss")[0], expected["sgd"]["losses"][0], delta=0.01
            )
            ends.append(values_of(self.folder / "out"))
        start, exact, rounded = ends
        return math.dist(rounded, exact) / math.dist(start, exact)

    def test_the_families_gradients_are_nearer_than_autocasts(self):
        theirs = json.loads((FIXTURES / "autocast.json").read_text())
        ratios = [self.error_of_gradient(name) / error for name, error in theirs.items()]
        # A few tokens rule so small a model's gradient, so any one ratio is largely chance.
        self.assertTrue(0.1 < median(ratios) <= 1, ratios)

    def test_every_kind_of_layer_learns_as_in_float32(self):
        branch = {"type": "residual", "layers": [linear(40), {"type": "gelu"}, linear(40)]}
        layers = [
            CONV,
            "batch_norm",
            "relu",
            "flatten",
            linear(40),
            "layer_norm",
            branch,
            "dropout",
        ]
        run = synthetic_run(sequential([2, 5, 5], *layers, linear(3)), steps=12)
        self.learned(run)
        exact = self.metrics("loss")
        self.learned(run, BF16)
        self.assertNotEqual(self.metrics("loss"), exact)
        for rounded, loss in zip(self.metrics("loss"), exact, strict=True):
            self.assertAlmostEqual(rounded, loss, delta=0.01)


class Choice(CommandTest):
    def test_float32_is_the_default_and_auto_follows_the_processor(self):
        self.assertEqual(self.snug("plan", RUN).json["precision"], "float32")
        native = "bf16" if "avx512_bf16" in FLAGS else "float32"
        self.assertEqual(self.snug("plan", RUN, "precision=auto").json["precision"], native)
        without = self.snug("plan", RUN, "precision=auto", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
        self.assertEqual(without.json["precision"], "float32")

    def test_the_plan_says_what_multiplies(self):
        plan = self.snug("plan", RUN, BF16).json
        self.assertEqual(plan["precision"], "bf16")
        self.assertIn(plan["arithmetic"], self.command("plan", "run.json", "--set", BF16).out)

    def test_another_word_is_refused(self):
        self.refused(RUN, "precision=fp16", says="valid: float32, bf16, auto")

    def test_a_snapshot_moves_between_the_precisions(self):
        self.snug("train", RUN, "train.steps=5")
        there = self.snug("train", RUN, "train.steps=10", BF16, **RESUME)
        self.assertIn('the precision was "float32", and is now "bf16', there.err)
        back = self.snug("train", RUN, **RESUME)
        self.assertRegex(back.err, 'the precision was "bf16.*", and is now "float32"')
        self.snug("train", RUN, "output.dir=straight")
        for moved, loss in zip(self.metrics("loss"), self.metrics("loss", "straight"), strict=True):
            self.assertAlmostEqual(moved, loss, delta=0.03)

    def test_a_resumed_run_ends_as_a_straight_one(self):
        self.snug("train", RUN, BF16, "train.steps=5")
        self.assertNotIn("warning", self.snug("train", RUN, BF16, **RESUME).err)
        self.snug("train", RUN, BF16, "output.dir=straight")
        self.assert_ends_as("straight")


class Memory(CommandTest):
    def test_kept_activations_take_little_over_half(self):
        model = gpt2(n_embd=128, n_head=2, n_layer=12, n_positions=64, resid_pdrop=0)
        run = synthetic_run(model, checkpointing={"strategy": "none"})
        wide, narrow = (self.snug("plan", run, *more).json for more in ([], [BF16]))
        kept = [plan["peak_bytes_by_kind"]["activations"] for plan in (wide, narrow)]
        self.assertLess(kept[1], 0.6 * kept[0])

    @measures_memory
    def test_every_budget_holds_and_gives_the_same_weights(self):
        for precision, more in (("float32", {}), ("bf16", {}), ("bf16", {"lora": {"rank": 2}})):
            with self.subTest(precision=precision, **more):
                run = synthetic_run(TILED | more, precision=precision, steps=2)
                run["accumulation"] = {"micro_batch": 4}
                offload = f"memory.offload.dir={self.disk()}"
                shutil.rmtree(self.folder / "out", ignore_errors=True)
                least, least_with_disk = self.minimum(run, OUT), self.minimum(run, OUT, offload)
                results = set()
                for budget in (least, least + 6 * MIB, least + 100 * MIB):
                    self.train_within(run, budget, OUT)
                    results.add(self.weights())
                self.train_within(run, least_with_disk, OUT, offload)
                self.assertEqual(len(results | {self.weights()}), 1)

    @measures_memory
    def test_logits_are_kept_only_where_there_is_room(self):
        run = synthetic_run(TILED, accumulation={"micro_batch": 8})
        logits = 8 * 96 * 9000 * 4
        roomy = self.snug("plan", run, "memory.budget=1GiB").json
        self.assertGreater(roomy["peak_bytes_by_kind"]["activations"], logits)
        tight = self.snug("plan", run, f"memory.budget={self.minimum(run) + 4 * MIB}").json
        self.assertLess(tight["peak_bytes_by_kind"]["activations"], logits / 2)
        self.assertLess(roomy["predicted_step_seconds"], tight["predicted_step_seconds"])
