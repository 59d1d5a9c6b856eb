"""Training with the disk as a tier: the budget, the result, and what is left behind."""

import json
import math
import os
import resource
import shutil
import signal
import struct
import unittest
from array import array
from pathlib import Path

from support import (
    MIB,
    OUT,
    CommandTest,
    gpt2,
    linear,
    measures_memory,
    repeat,
    sequential,
    synthetic_run,
)

# 5.7 million weights, so 65 MiB with AdamW's state.
GPT = gpt2(n_layer=4, n_embd=256, n_head=4, n_positions=32, vocab_size=10_000)


class OffloadTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.tier = self.disk()
        self.offload = f"memory.offload.dir={self.tier}"
        self.gpt = synthetic_run(GPT, batch=4, steps=2)


@measures_memory
class Fitting(OffloadTest):
    def bf16_weights(self):
        """The upper halves of the model's starting weights."""
        self.snug("train", self.gpt, "train.steps=1", "output.dir=start")
        data = self.weights("start")
        (size,) = struct.unpack_from("<Q", data)
        header = json.loads(data[8 : 8 + size])
        del header["__metadata__"]
        for entry in header.values():
            entry |= {"dtype": "BF16", "data_offsets": [at // 2 for at in entry["data_offsets"]]}
        text, halves = json.dumps(header).encode(), array("H", data[8 + size :])[1::2]
        return self.write(
            "bf16.safetensors", struct.pack("<Q", len(text)) + text + halves.tobytes()
        )

    def test_any_budget_gives_the_same_weights(self):
        mlp = sequential([700], repeat(6, linear(700), "batch_norm", "dropout"), linear(4))
        whole, lora = "accumulation.steps=1", 'model.lora={"targets": ["c_fc", "c_proj"]}'
        for name, run, *settings in (
            ("gpt", self.gpt, whole),
            ("split", self.gpt, "accumulation.micro_batch=3", "optimizer.clip_norm=0.1"),
            ("lora", self.gpt, whole, lora, f"model.weights={self.bf16_weights()}", "threads=3"),
            ("mlp", synthetic_run(mlp, batch=512, steps=2), whole, "optimizer.type=sgd"),
        ):
            settings.append("data.validation=0.3")
            plain = self.snug("train", run, *settings, f"output.dir={name}").json
            in_memory = self.minimum(run, *settings, "output.dir=tight")
            settings += [self.offload, f"output.dir={name}-tight"]
            least = self.minimum(run, *settings)
            for budget in (least, (least + in_memory) // 2 - 2 * MIB):
                with self.subTest(name, budget=budget):
                    tight = self.train_within(run, max(budget, least), *settings)
                    self.assertGreater(tight["offload_bytes"] + tight["model_file_bytes"], 0)
                    self.assertEqual(self.weights(f"{name}-tight"), self.weights(name))
                    self.assertEqual(tight["validation_loss"], plain["validation_loss"])

    def test_tiles_and_layer_major_order_give_the_default_weights(self):
        wide = gpt2(n_layer=2, n_embd=288, n_inner=8192, n_head=4, n_positions=256)
        run = synthetic_run(wide, batch=6, steps=2, optimizer={"clip_norm": 0.1})
        self.snug("train", run, "output.dir=plain", "threads=1")
        least = self.minimum(run, self.offload, OUT)
        self.assertLess(least, 4 * 4 * 288 * 8192, "a matrix with its gradient and state")
        seen = set()
        for budget in (least, least + 12 * MIB, least + 50 * MIB):
            plan = self.train_within(run, budget, self.offload, OUT)
            self.assertEqual(self.weights(), self.weights("plain"))
            seen |= {key for key in ("tiled_ops", "layer_major") if plan[key]}
        self.assertEqual(seen, {"tiled_ops", "layer_major"})

    def test_layer_major_order_takes_rows_of_mixed_lengths(self):
        self.write_rows({"text": "ab" * (3 + 7 * row % 60)} for row in range(24))
        model = gpt2(n_layer=6, n_embd=256, n_head=4, n_positions=128)
        run = synthetic_run(
            model, batch=12, steps=2, data={"format": "jsonl", "path": "rows.jsonl"}
        )
        self.snug("train", run, "output.dir=plain")
        settings = [self.offload, OUT, "accumulation.micro_batch=4"]
        plan = self.train_within(run, self.minimum(run, *settings) + 24 * MIB, *settings)
        self.assertTrue(plan["layer_major"])
        self.assertEqual(self.weights(), self.weights("plain"))

    def test_more_budget_is_never_much_slower(self):
        run = synthetic_run(GPT | {"config": GPT["config"] | {"n_positions": 256}}, batch=8)
        least, fastest = self.minimum(run, self.offload), math.inf
        for step in range(16):
            budget = f"memory.budget={least + int(1.45**step * MIB)}"
            seconds = self.snug("plan", run, self.offload, budget).json["predicted_step_seconds"]
            self.assertLess(seconds, 1.05 * fastest, budget)
            fastest = min(fastest, seconds)

    def test_the_estimate_takes_the_disk_as_measured_unless_its_speed_is_given(self):
        def plan(*settings):
            result = self.snug("plan", self.gpt, self.offload, "memory.budget=40MiB", *settings)
            return result.json["predicted_step_seconds"], result.json["estimated_step_seconds"]

        self.assertNotEqual(*plan())
        self.assertEqual(*plan("memory.offload.speed=1GB"))
        self.assertEqual(list(self.tier.iterdir()), [])

    def test_less_than_the_weights_is_enough_to_resume_evaluate_and_generate(self):
        run = synthetic_run(gpt2(n_layer=6, n_embd=512, n_head=8, n_positions=8), batch=2, steps=1)
        settings = [self.offload, "data.validation=0.3", "output.dir=out"]
        least = self.minimum(run, *settings)
        self.train_within(run, least, *settings)
        self.assertLess(least, len(self.weights()))
        self.train_within(run, least, *settings, "train.steps=2", flag="--resume")
        for verb, *flags in (["eval"], ["generate", "--prompt", "abc", "--tokens", 3]):
            roomy = self.snug(verb, run, *settings, flags=flags).json
            tight = self.snug(verb, run, *settings, f"memory.budget={least}", flags=flags)
            self.assertLessEqual(tight.peak, least)
            for key in {"loss", "token_ids"} & roomy.keys():
                self.assertEqual(tight.json[key], roomy[key])

    def test_the_minimum_covers_planning_and_a_larger_evaluation(self):
        deep = synthetic_run(sequential([64], repeat(300, linear(64), "tanh")), steps=1)
        short = synthetic_run(GPT | {"config": GPT["config"] | {"n_positions": 4096, "n_layer": 1}})
        short["data"] |= {"sequence": 4, "validation": {"samples": 1, "sequence": 4096}}
        for run in (deep, short):
            least = self.minimum(run, self.offload)
            for budget in (least, least + 3 * MIB):
                result = self.snug("train", run, self.offload, f"memory.budget={budget}")
                self.assertLessEqual(result.peak, budget)

    def test_a_tie_goes_to_the_plainest_strategy(self):
        for budget in ("64MiB", "80MiB", "96MiB"):
            plan = self.snug("plan", self.gpt, self.offload, f"memory.budget={budget}").json
            self.assertEqual(plan["strategy"] == "none", plan["recomputed_ops"] == 0)

    def test_the_plan_states_the_wear(self):
        settings = [self.offload, "memory.budget=64MiB", "train.steps=1000"]
        plan = self.snug("plan", self.gpt, *settings).json
        self.assertGreater(plan["written_bytes_per_update"], 20 * MIB)
        self.assertEqual(plan["written_bytes_over_run"], 1000 * plan["written_bytes_per_update"])
        words = [word for setting in settings for word in ("--set", setting)]
        self.assertIn("wears an SSD", self.command("plan", "run.json", *words).out)

    def test_the_disk_is_left_alone_when_the_run_fits(self):
        unused = self.tier / "unused"
        result = self.snug("train", self.gpt, f"memory.offload.dir={unused}").json
        self.assertEqual((result["offload_bytes"], result["written_bytes_per_update"]), (0, 0))
        self.assertFalse(unused.exists())

    def test_a_refusal_suggests_offload(self):
        self.refused(self.gpt, "memory.budget=64MiB", says="memory.offload.dir", status=3)


@measures_memory
class TheFile(OffloadTest):
    def setUp(self):
        super().setUp()
        self.endless = self.gpt | {
            "train": {"steps": 10**6, "batch": 4},
            "memory": {"budget": "64MiB", "offload": {"dir": str(self.tier)}},
            "accumulation": {"micro_batch": 4},
        }

    def test_it_is_private_uncached_and_gone_after_a_kill(self):
        with self.running(self.endless | {"output": {"dir": "out"}}) as child:
            self.assertTrue(self.await_an_update(child))
            descriptors = Path(f"/proc/{child.pid}/fd").iterdir()
            (file,) = (fd for fd in descriptors if str(self.tier) in os.readlink(fd))
            status = file.stat()
            self.assertEqual((status.st_mode & 0o777, status.st_nlink), (0o600, 0))
            self.assertGreaterEqual(status.st_blocks * 512, status.st_size)
            facts = (file.parent.parent / "fdinfo" / file.name).read_text().split()
            self.assertTrue(int(facts[facts.index("flags:") + 1], 8) & os.O_DIRECT)
            child.send_signal(signal.SIGKILL)
        self.assertEqual(list(self.tier.iterdir()), [])

    def test_a_failed_write_stops_the_run_and_spares_the_snapshot(self):
        run = self.endless | {"output": {"dir": "out"}}
        self.snug("train", run, "train.steps=1")
        (last,) = self.snapshots()
        whole = last.read_bytes()
        with self.running(run) as child:
            self.assertTrue(self.await_an_update(child))
            resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
            self.assertIn(f"cannot write the offload file in {self.tier}", child.stderr.read())
            self.assertEqual(child.wait(), 1)
        self.assertEqual((self.snapshots(), last.read_bytes()), ([last], whole))
        self.snug("train", run, "train.steps=3", flags=["--resume"])
        self.snug("train", run, "train.steps=3", "memory={}", "output.dir=straight")
        self.assert_ends_as("straight")


@measures_memory
class FrozenWeights(OffloadTest):
    def setUp(self):
        super().setUp()
        self.snug("train", self.gpt, "train.steps=1", "output.dir=base")
        self.base = self.folder / "base/model.safetensors"
        self.lora = self.gpt | {"model": {"type": "transformer", "path": "./base", "lora": {}}}
        self.tight = [self.offload, OUT]

    def as_halves(self):
        data = self.base.read_bytes()
        (size,) = struct.unpack_from("<Q", data)
        header, values = json.loads(data[8 : 8 + size]), array("f", data[8 + size :])
        del header["__metadata__"]
        for entry in header.values():
            entry |= {"dtype": "F16", "data_offsets": [at // 2 for at in entry["data_offsets"]]}
        text = json.dumps(header).encode()
        halves = struct.pack(f"<{len(values)}e", *values)
        self.base.write_bytes(struct.pack("<Q", len(text)) + text + halves)

    def test_they_stay_in_their_file_whatever_its_dtype(self):
        weights = self.base.stat().st_size
        least = self.minimum(self.lora, *self.tight)
        for convert in (lambda: None, self.as_halves):
            convert()
            self.snug("train", self.lora, "output.dir=plain", flags=["--overwrite"])
            plan = self.train_within(self.lora, least, *self.tight)
            self.assertGreater(plan["model_file_bytes"], 0.95 * weights)
            self.assertLess(plan["offload_bytes"], weights / 4)
            self.assertEqual(self.weights(), self.weights("plain"))

    def test_a_run_stops_if_the_file_is_written_to(self):
        memory = {
            "budget": self.minimum(self.lora, *self.tight),
            "offload": {"dir": str(self.tier)},
        }
        run = self.lora | {"memory": memory, "train": {"steps": 10**6, "batch": 4}}
        whole = self.base.read_bytes()
        for damage in (lambda file: file.write(whole[:8]), lambda file: file.truncate(MIB)):
            self.base.write_bytes(whole)
            with self.running(run | {"output": {"dir": "out"}}, "--overwrite") as child:
                self.assertTrue(self.await_an_update(child))
                with self.base.open("r+b") as file:
                    damage(file)
                self.assertIn("model.safetensors has changed during the run", child.stderr.read())
                self.assertEqual(child.wait(), 1)


class Folders(OffloadTest):
    @unittest.skipUnless(" /dev/shm tmpfs " in Path("/proc/mounts").read_text(), "needs a tmpfs")
    def test_tmpfs_is_refused(self):
        for verb in ("plan", "train"):
            self.refused(self.gpt, "memory.offload.dir=/dev/shm/a/b", says="tmpfs", verb=verb)

    def test_a_file_is_refused(self):
        self.refused(self.gpt, "memory.offload.dir=run.json", says="Not a directory")

    def test_too_little_space_is_refused_before_anything_is_written(self):
        width = 8192
        blocks = shutil.disk_usage(self.tier).free // (12 * 12 * width**2) + 2
        if blocks > 100:
            self.skipTest("the disk is too large to outgrow quickly")
        run = synthetic_run(gpt2(n_layer=blocks, n_embd=width, n_head=64, n_positions=2), batch=1)
        settings = [self.offload, "memory.budget=6GiB", "checkpointing.strategy=none"]
        self.refused(run, *settings, "output.dir=out", says="is free")
        self.assertFalse((self.folder / "out").exists())
