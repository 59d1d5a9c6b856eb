"""The budget holds for many models, and for a long time. SNUG_SWEEP=FIRST:END picks other seeds."""

import os
from collections import Counter
from random import Random

from random_runs import random_run, wide_run
from recordings import RecordingTest
from support import MIB, OUT, OVERWRITE, gpt2, measures_memory, synthetic_run

SEEDS = range(*map(int, os.environ.get("SNUG_SWEEP", "0:16").split(":")))


@measures_memory
class Endurance(RecordingTest):
    def test_random_models_fit_their_minimum_and_a_random_budget(self):
        disk, spare, actions = self.disk(), [], Counter()
        for seed in SEEDS:
            random = Random(seed)
            run = (wide_run if seed % 5 == 4 else random_run)(random, disk)
            with self.subTest(seed=seed, run=run):
                refusal = self.snug("plan", run, OUT, "memory.budget=1", status=3).json
                least = refusal["minimum_budget_bytes"]
                most = max(refusal["plain_peak_bytes"], least) + 4 * MIB
                learned = set()
                for budget in (least, random.randint(least, most)):
                    result = self.snug("train", run, OUT, f"memory.budget={budget}", **OVERWRITE)
                    learned.add(self.weights())
                    self.assertLessEqual(result.peak, budget)
                    spare.append(budget - result.peak)
                    actions.update(key for key in ("tiled_ops", "layer_major") if result.json[key])
                if not any(layer.get("share") for layer in run["model"].get("layers", [])):
                    self.assertEqual(len(learned), 1)
        print(f"{len(spare)} runs; the closest had {min(spare) / MIB:.2f} MiB to spare")
        print(f"{actions['tiled_ops']} had tiles, and {actions['layer_major']} layer-major order")
        self.assertEqual(actions.keys(), {"tiled_ops", "layer_major"})

    def test_ten_thousand_updates_keep_memory_flat(self):
        """With all that recurs: changing lengths and batches, epochs, validation and snapshots."""
        self.write_rows({"text": "snug " * (1 + row % 12)} for row in range(100))
        run = synthetic_run(
            gpt2(n_layer=2, n_embd=16, n_head=2, n_positions=64), 2, 10_000, threads=1
        )
        run["data"] = {"format": "jsonl", "path": "rows.jsonl", "validation": 0.1}
        rules = [{"every": 7, "batch": 3}]
        run["accumulation"] = {"schedule": "rules", "options": {"rules": rules}, "micro_batch": 2}
        settings = [OUT, "output.snapshot_every=250", "train.validate_every=100"]
        settings += ["checkpointing.strategy=all", "optimizer.clip_norm=1"]
        budget = self.minimum(run, *settings)
        result = self.record("train", run, *settings, f"memory.budget={budget}")
        self.assertEqual(result["steps"], 10_000)
        self.assertLessEqual(result["measured_peak_bytes"], budget)
        settled = [size for step, size in self.part("history")["resident"] if step > 500]
        print(f"from update 500 on, it grew by {(max(settled) - settled[0]) / 1024:.0f} KiB")
        self.assertLess(max(settled) - settled[0], MIB / 4)
