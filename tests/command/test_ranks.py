"""Any number of ranks learns what one does."""

import json
import math
import struct

from ranks import RanksTest
from support import (
    MIB,
    OUT,
    PLUGINS,
    gpt2,
    linear,
    measures_memory,
    npy,
    repeat,
    sequential,
    synthetic_run,
)

SGD = {"type": "sgd", "lr": 0.1, "momentum": 0.9}  # Adam would hide a wrong scale
# Batches of 8, 8 and 1, so that shares are uneven and a rank may have none.
MLP = synthetic_run(
    sequential([5], linear(33), "relu", "dropout", linear(700), "tanh", linear(301), linear(3)),
    steps=7,
    threads=1,
    optimizer=SGD,
)
GPT = synthetic_run(gpt2(n_layer=2, n_embd=32, n_head=2, vocab_size=2100), 5, 4, threads=1)
GPT["data"]["sequence"] = 12


class OneWeight(RanksTest):
    """One step of SGD at rate 1 takes the gradient from the weight. Items are dealt in turn."""

    def gradient(self, ranks, items, *settings):
        """With logits (w x, 0) at w = 0, an item of class 1 has the gradient x / 2."""
        header = json.dumps({"0.weight": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]}})
        self.write("w.safetensors", struct.pack("<Q", len(header)) + header.encode() + bytes(8))
        self.write("x.npy", npy([2 * (item or 0) for item in items], (len(items), 1)))
        self.write("y.npy", npy([-100 if item is None else 1 for item in items], (len(items),)))
        run = {
            "threads": 1,
            "model": sequential([1], linear(2) | {"bias": False}) | {"weights": "w.safetensors"},
            "data": {"format": "npy", "inputs": "x.npy", "targets": "y.npy", "shuffle": False},
            "optimizer": {"type": "sgd", "lr": 1},
            "train": {"steps": 1, "batch": len(items)},
            "accumulation": {"micro_batch": 1},
        }
        return -self.trained(ranks, run, *settings)["0.weight"][0]

    def test_the_mean_is_not_one_of_means(self):
        self.assertEqual(self.gradient(2, [0, 8, 0, None, 0]), 2)
        self.assertAlmostEqual(self.last.json["loss"], math.log(2), places=6)

    def test_one_rank_has_nothing_to_count(self):
        self.assertEqual(self.gradient(2, [None, 2, None, 4]), 3)

    def test_no_rank_has_anything_to_count(self):
        self.assertEqual(self.gradient(2, [None, None, None]), 0)
        self.assertEqual(self.last.err.count("changed nothing"), 1)

    def test_ranks_reduce_once_after_their_last_micro_batch(self):
        self.assertEqual(self.gradient(2, [1, 5, 3, 7]), 4)
        self.assertEqual(self.last.json["sent_bytes_per_update"], 8)

    def test_clipping_follows_the_sum(self):
        gradient = self.gradient(2, [10, -9], "optimizer.clip_norm=1")
        self.assertAlmostEqual(gradient, 0.5, places=6)


class SameResult(RanksTest):
    def test_on_one_two_and_three_ranks(self):
        validated = ["data.samples=22", "data.validation=0.22", "optimizer.clip_norm=0.5"]
        for run, settings in ((MLP, validated), (GPT | {"optimizer": SGD}, [])):
            expected = self.trained(1, run, *settings)
            metrics = self.metrics()
            for ranks in (2, 3):
                self.assert_close(self.trained(ranks, run, *settings), expected)
                self.assertEqual(self.last.err.count("Trained for"), 1)
                for ours, theirs in zip(self.metrics(), metrics, strict=True):
                    for key in theirs.keys() - {"seconds"}:
                        self.assertAlmostEqual(ours[key], theirs[key], delta=1e-5, msg=key)

    def test_neither_plans_nor_sharding_change_a_bit(self):
        run = GPT | {"optimizer": {"clip_norm": 0.5}, "accumulation": {"micro_batch": 1}}
        self.on(3, run, "output.dir=plain")
        own = [["checkpointing.strategy=all"], [], ["memory.reuse=none"]]
        for shard in ("false", "true"):
            result = self.on(own, run, OUT, f"memory.shard={shard}")
            self.assertEqual(result.json["sharded"], shard == "true")
            self.assert_ends_as("plain")
            self.assertEqual(
                *(
                    (self.folder / out / "snapshots/step-00000004.safetensors").read_bytes()
                    for out in ("out", "plain")
                )
            )

    def test_every_kind_of_state_is_sharded_and_resumes(self):
        # Its biases and its token table have several slices, as do the matrices' sums.
        model = gpt2(n_layer=1, n_embd=10, n_inner=4500, n_head=2, vocab_size=2700)
        plugins = [str(PLUGINS / "optimizers/descent.so")]
        for kind in ("adamw8bit", "adafactor", "descent"):
            with self.subTest(kind):
                run = GPT | {"model": model, "optimizer": {"type": kind}, "plugins": plugins}
                self.on(3, run, "output.dir=plain", "memory.shard=false")
                self.on(3, run, OUT, "memory.shard=true", "train.steps=2")
                result = self.on(3, run, OUT, "memory.shard=true", flags=["--resume"])
                self.assertTrue(result.json["sharded"])
                self.assert_ends_as("plain")
        self.assert_close(self.trained(1, run), self.values("plain"))

    def test_a_schedule_decides_on_the_gradient_of_all(self):
        schedule = 'accumulation={"schedule": "noise_scale", "options": {"window": 3, "probe": 2}}'
        settings = [schedule, "data.samples=400", "train.steps=12", "optimizer.lr=0.01"]
        expected, batches = self.trained(1, MLP, *settings), self.metrics("samples")
        norms = self.metrics("gradient_norm")
        self.assertGreater(batches[-1], batches[0])
        self.assert_close(self.trained(3, MLP, *settings, "memory.shard=true"), expected)
        self.assertEqual(self.metrics("samples"), batches)
        self.assert_close({"norms": self.metrics("gradient_norm")}, {"norms": norms}, 1e-5)

    @measures_memory
    def test_ranks_exchange_large_tensors_whether_or_not_they_offload_them(self):
        model = sequential([5], repeat(12, linear(701), "tanh"), linear(3))
        schedule = {"schedule": "noise_scale", "options": {"probe": 2}, "micro_batch": 1}
        run = MLP | {"model": model, "accumulation": schedule, "memory": {"shard": True}}
        self.on(2, run, "train.steps=2", "output.dir=plain")
        offload = f"memory.offload.dir={self.disk()}"
        least = self.on(2, run, offload, "memory.budget=1MiB", status=3).json
        tight = [offload, f"memory.budget={least['minimum_budget_bytes']}"]
        result = self.on([tight, []], run, "train.steps=2", OUT)
        self.assertGreater(result.json["offload_bytes"], 0)
        self.assertEqual(
            *(
                (self.folder / out / "snapshots/step-00000002.safetensors").read_bytes()
                for out in ("out", "plain")
            )
        )

    def test_each_rank_pads_to_its_own_length(self):
        self.write_rows({"text": "ab" * (1 + row * 7 % 30)} for row in range(11))
        run = GPT | {"data": {"format": "jsonl", "path": "rows.jsonl", "sequence": 64}}
        settings = [f"optimizer={json.dumps(SGD)}", "accumulation.micro_batch=2"]
        self.assert_close(self.trained(2, run, *settings), self.trained(1, run, *settings))

    def test_batch_norm_needs_a_pinned_split_and_validates_what_is_saved(self):
        run = synthetic_run(sequential([4], linear(8), "batch_norm", linear(3)), threads=1)
        run["data"] = {"format": "synthetic", "samples": 40, "validation": 0.2}
        for unpinned in ([], ["accumulation.micro_batch=8"]):
            refusal = self.on(2, run, *unpinned, status=2).err
            self.assertIn("set accumulation.micro_batch to 4 or less", refusal)
        result = self.on(2, run, OUT, "accumulation.micro_batch=4")
        self.assertEqual(result.err.count("will see micro-batches of 4, not batches of 8"), 1)
        probe = [
            "accumulation.schedule=noise_scale",
            "accumulation.options.probe=5",
            "accumulation.micro_batch=4",
        ]
        self.assertIn("multiple of the 2 ranks", self.on(2, run, *probe, status=2).err)
        alone = self.snug("eval", run, OUT).json["loss"]
        self.assertAlmostEqual(result.json["validation_loss"], alone, places=6)


@measures_memory
class Budgets(RanksTest):
    RUN = synthetic_run(
        sequential([512], repeat(16, linear(512), "relu"), linear(4)), 512, 2, threads=1
    )
    STATE = 2 * 16 * 512 * 512 * 4

    def least(self, ranks, *settings):
        refusal = self.on(ranks, self.RUN, "memory.budget=1MiB", *settings, status=3)
        self.assertEqual(refusal.err.count("does not fit"), 1)
        return refusal.json["minimum_budget_bytes"]

    def within(self, budgets, *settings, **keys):
        own = [[f"memory.budget={budget}"] for budget in budgets]
        result = self.on(own, self.RUN, *settings, **keys)
        for peak, reported, budget in zip(
            result.peaks, result.json["rank_peak_bytes"], budgets, strict=True
        ):
            self.assertLessEqual(peak, budget)
            self.assertAlmostEqual(reported, peak, delta=2 * MIB)
        return result.json

    def test_it_shards_when_it_must_and_fits_its_minimum(self):
        whole, sharded = self.least(2, OUT, "memory.shard=false"), self.least(2, OUT)
        self.assertGreater(whole - sharded, self.STATE // 2 - 3 * MIB)
        self.assertFalse(self.within([whole, whole], OUT)["sharded"])
        self.assertTrue(self.within([256 * MIB, sharded], OUT)["sharded"])
        self.within([self.least(3, OUT)] * 3, OUT, "train.steps=4", flags=["--resume"])

    def test_a_rank_that_offloads_changes_no_bit(self):
        offload = f"memory.offload.dir={self.disk()}"
        probe = ["schedule=noise_scale", "micro_batch=100", "options.max_batch=512"]
        for settings in (
            ["accumulation.micro_batch=256", "memory.shard=false"],
            ["accumulation.micro_batch=100", "optimizer.clip_norm=0.1", "memory.shard=true"],
            [f"accumulation.{setting}" for setting in probe],
        ):
            self.on(2, self.RUN, "output.dir=plain", *settings)
            least = self.least(2, OUT, offload, *settings)
            report = self.within([least + 4 * MIB, 256 * MIB], OUT, offload, *settings)
            self.assertGreater(report["offload_bytes"], 0)
            self.assert_ends_as("plain")

    def test_it_shards_only_if_that_offloads_less(self):
        settings = [f"memory.offload.dir={self.disk()}", "accumulation.micro_batch=128"]
        budget = self.least(2, *settings, "memory.shard=false") + 2 * MIB
        for optimizer in ("sgd", "adamw"):
            own = [*settings, f"memory.budget={budget}", f"optimizer.type={optimizer}"]
            whole, auto = (
                self.on(2, self.RUN, *own, f"memory.shard={shard}", verb="plan").json
                for shard in ("false", "auto")
            )
            whole, auto = (
                plan["read_bytes_per_update"] + plan["written_bytes_per_update"]
                for plan in (whole, auto)
            )
            self.assertLessEqual(auto, 1.1 * whole)

    def test_ranks_on_a_host_share_its_memory_and_cores(self):
        run = {key: value for key, value in self.RUN.items() if key != "threads"}
        alone, shared = (self.on(ranks, run, verb="plan").json for ranks in (1, 2))
        self.assertAlmostEqual(shared["budget_bytes"] / alone["budget_bytes"], 0.5, delta=0.1)
        self.assertEqual(shared["threads"], max(alone["threads"] // 2, 1))
