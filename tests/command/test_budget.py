"""The budget is real bytes, and is known before step one."""

import os
import unittest

from support import (
    CHECKOUT,
    CONV,
    MIB,
    NOWHERE,
    CommandTest,
    gpt2,
    linear,
    measures_memory,
    npy,
    repeat,
    sequential,
    synthetic_run,
)

GROUPED = {"type": "conv2d", "out": 18, "kernel": 3, "groups": 3}
RUNS = {
    "tiny": synthetic_run(),
    "mlp": synthetic_run(sequential([600], repeat(6, linear(600), "gelu"), linear(10)), batch=1024),
    "cnn": synthetic_run(
        sequential(
            [3, 32, 32],
            GROUPED,
            repeat(6, CONV, "batch_norm", "relu", "dropout"),
            "global_avg_pool",
        ),
        batch=48,
    ),
    "gpt": synthetic_run(gpt2(n_layer=4, n_embd=96, n_head=3, n_positions=200), batch=12),
    "deep": synthetic_run(sequential([16], repeat(400, linear(16), "tanh")), batch=64),
}


@measures_memory
class Budget(CommandTest):
    def test_the_minimum_works_for_a_whole_run(self):
        for name, run in RUNS.items():
            for pins in (
                [],
                ["accumulation.steps=1"],
                ["threads=8", "checkpointing.strategy=sqrt"],
            ):
                with self.subTest(name, pins=pins):
                    settings = [*pins, "data.validation=0.2", f"output.dir={name}{len(pins)}"]
                    minimum = self.minimum(run, *settings)
                    self.assertFalse((self.folder / f"{name}{len(pins)}").exists())
                    self.train_within(run, minimum, *settings)
                    self.train_within(run, minimum, *settings, "train.steps=4", flag="--resume")
                    load = f"model.weights={name}{len(pins)}/model.safetensors"
                    self.train_within(run, minimum, *settings, load, "train.steps=1")
                    result = self.snug("eval", run, *settings, f"memory.budget={minimum}")
                    self.assertLessEqual(result.peak, minimum)

    def test_every_budget_gives_the_same_bytes(self):
        for name in ("cnn", "gpt"):
            settings = ["accumulation.steps=1", "output.dir=out"]
            least = self.minimum(RUNS[name], *settings, verb="plan")
            # The runtime's share can be 2 MiB more at another start, so Snug itself advises 3.
            most = self.snug("plan", RUNS[name], *settings).json["predicted_peak_bytes"] + 3 * MIB
            files, recomputed = set(), []
            for budget in (least, (least + most) // 2, most):
                recomputed.append(
                    self.train_within(RUNS[name], budget, *settings)["recomputed_ops"]
                )
                files.add((self.folder / "out/model.safetensors").read_bytes())
            self.assertEqual(len(files), 1)
            self.assertGreater(recomputed[0], 0)
            self.assertEqual(recomputed[-1], 0)

    def test_checkpointing_really_saves_memory(self):
        run = synthetic_run(sequential([64], repeat(64, linear(64))), batch=8192, steps=1)
        plain = self.snug("train", run, "checkpointing.strategy=none")
        saving = self.snug(
            "train", run, 'checkpointing={"strategy": "uniform", "options": {"every": 8}}'
        )
        activations = plain.json["activation_peak_bytes"]
        self.assertLess(saving.peak - (plain.peak - activations), activations / 2)

    def test_measuring_costs_stays_inside_the_budget(self):
        settings = ["accumulation.steps=1", "checkpointing.costs=measured"]
        self.train_within(RUNS["gpt"], self.minimum(RUNS["gpt"], *settings) + 8 * MIB, *settings)

    def test_planning_allocates_no_model(self):
        run = synthetic_run(gpt2(n_layer=48, n_embd=1600, n_head=25, vocab_size=50257), batch=2)
        result = self.snug("plan", run, "memory.budget=64GiB")
        self.assertGreater(result.json["predicted_peak_bytes"], 16 * 1024 * MIB)
        self.assertLess(result.peak, 64 * MIB)

    def test_accumulating_costs_no_memory(self):
        settings = ["accumulation.micro_batch=64", "data.samples=4096", "train.steps=1"]
        few, many = (
            self.snug("train", RUNS["mlp"], *settings, f"train.batch={64 * n}") for n in (2, 64)
        )
        self.assertEqual(few.json["arena_bytes"], many.json["arena_bytes"])
        self.assertAlmostEqual(few.peak, many.peak, delta=MIB)

    def test_a_growing_batch_stays_inside_the_budget(self):
        ramp = 'accumulation={"schedule": "ramp", "options": {"target": 1024, "updates": 2}}'
        for schedule in (ramp, "accumulation.schedule=noise_scale"):
            settings = [schedule, "train.batch=64"]
            self.train_within(
                RUNS["mlp"], self.minimum(RUNS["mlp"], *settings) + 4 * MIB, *settings
            )

    def test_data_ten_times_the_budget_streams_through_it(self):
        budget, width = 32 * MIB, 1024
        rows = 10 * budget // (4 * width)
        header = self.write("x.npy", npy([], (rows, width)))
        os.truncate(header, header.stat().st_size + 10 * budget)
        self.write("y.npy", npy([0] * rows, (rows,)))
        run = synthetic_run(sequential([width], linear(2)), train={"epochs": 1, "batch": 256})
        run["data"] = {"format": "npy", "inputs": "x.npy", "targets": "y.npy"}
        self.assertEqual(self.train_within(run, budget)["steps"], rows / 256)

    def test_changing_lengths_keep_memory_flat(self):
        self.write_rows({"text": "x" * length} for length in (17, 512, 63, 511))
        run = synthetic_run(gpt2(n_layer=1, n_embd=16, n_head=1, n_positions=512), batch=1)
        run["data"] = {"format": "jsonl", "path": "rows.jsonl", "shuffle": False}
        budget = self.minimum(run)
        short, long = (self.train_within(run, budget, f"train.steps={n}") for n in (4, 1000))
        self.assertLess(long["measured_peak_bytes"], short["measured_peak_bytes"] + MIB)

        self.write_rows({"text": "x" * length} for length in [16] * 999 + [512])
        self.train_within(run, budget, "train.steps=1000")
        self.refused(run, "data.sequence=256", NOWHERE, says="line 1000")

    def test_recording_a_run_stays_inside_the_budget(self):
        flags = ["--report", "page.html", "--trace", "trace.json"]
        for name in ("tiny", "deep"):
            budget = f"memory.budget={self.minimum(RUNS[name])}"
            for verb, steps in (("plan", 1), ("train", 3000 if name == "tiny" else 12)):
                result = self.snug(verb, RUNS[name], budget, f"train.steps={steps}", flags=flags)
                self.assertLessEqual(result.peak, result.json["predicted_peak_bytes"])

    def test_the_shared_workloads_fit(self):
        folder = CHECKOUT.parent / "shared/workloads"
        if not folder.is_dir():
            raise unittest.SkipTest(f"{folder} is absent")
        for name, budget in (("mlp", 256), ("resnet", 128), ("gpt", 192)):
            self.train_within(folder / f"{name}.json", budget * MIB, "train.steps=2")
        self.train_within(folder / "gpt.json", 320 * MIB, "train.steps=2", "accumulation.steps=1")
