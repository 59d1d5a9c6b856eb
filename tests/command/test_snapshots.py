"""A run goes on after a kill, or from a damaged file, as if nothing had happened."""

import random
import shutil
import signal
import time
import zlib

from support import (
    MIB,
    OUT,
    RESUME,
    RUN,
    CommandTest,
    gpt2,
    linear,
    measures_memory,
    repeat,
    sequential,
    synthetic_run,
)


class Resuming(CommandTest):
    def test_fifty_kills_change_no_byte(self):
        run = RUN | {
            "model": sequential([4], linear(64), "relu", "dropout", linear(3)),
            "data": {"format": "synthetic", "samples": 200, "validation": 0.1},
            "train": {"steps": 600, "batch": 4, "validate_every": 7},
            "accumulation": {"schedule": "noise_scale", "micro_batch": 3, "scale_lr": "sqrt"},
            "optimizer": {"lr": 0.01, "schedule": "cosine"},
        }
        self.snug("train", run, "output.dir=straight")
        self.assertGreater(len(set(self.metrics("samples", "straight"))), 2)

        moments, kills = random.Random(0), 0
        while kills < 50:
            with self.running(run) as child:
                if moments.random() < 0.8:  # the others land in start-up, recovery and planning
                    self.await_an_update(child)
                time.sleep(moments.random() ** 3 * 0.03)
            kills += child.returncode == -signal.SIGKILL
            if child.returncode != -signal.SIGKILL:
                self.assertEqual(child.returncode, 0)
                self.assert_ends_as("straight")
                shutil.rmtree(self.folder / "out")
        self.snug("train", run, **RESUME)
        self.assert_ends_as("straight")

    @measures_memory
    def test_a_model_with_much_to_remember_resumes_at_its_minimum(self):
        labels = 40_000
        self.write("a.csv", "x,y\n" + "".join(f"{i % 7},label {i}\n" for i in range(labels)))
        run = synthetic_run(sequential([1], linear(labels)), output={"dir": "out"})
        run["data"] = {"format": "csv", "path": "a.csv", "target": "y"}
        budget = self.minimum(run)
        for steps in (2, 4):
            result = self.snug(
                "train", run, f"memory.budget={budget}", f"train.steps={steps}", **RESUME
            )
            self.assertLessEqual(result.peak, budget)

    def test_a_complete_run_stays_as_it_is_until_it_is_extended(self):
        self.assertIn("from the beginning", self.snug("train", RUN, "train.steps=7", **RESUME).err)
        weights = self.weights()
        again = self.snug("train", RUN, "train.steps=7", **RESUME)
        self.assertIn("complete", again.err)
        self.assertEqual((again.json["steps"], self.weights()), (7, weights))
        self.assertNotIn("warning", self.snug("train", RUN, **RESUME).err)
        self.snug("train", RUN, "output.dir=straight")
        self.assert_ends_as("straight")

    @measures_memory
    def test_another_budget_may_take_another_micro_batch_and_ends_the_same(self):
        model = sequential([256], repeat(8, linear(256), "gelu", "dropout"), linear(3))
        run = synthetic_run(model, batch=2048, steps=3)
        self.snug("train", run, "output.dir=straight")
        self.snug("train", run, OUT, "train.steps=1")
        split = self.snug("train", run, OUT, f"memory.budget={self.minimum(run) + MIB}", **RESUME)
        self.assertLess(split.json["micro_batch"], 2048)
        self.assertNotIn("warning", split.err)
        self.assert_ends_as("straight")

    @measures_memory
    def test_another_budget_keeps_the_micro_batch_if_shared_weights_need_it(self):
        shared = repeat(8, linear(256), "gelu", "dropout") | {"share": True}
        run = synthetic_run(sequential([256], shared, linear(3)), batch=2048, steps=3)
        self.snug("train", run, "output.dir=straight")
        self.snug("train", run, OUT, "train.steps=1")
        tight = self.minimum(run, "accumulation.steps=1") + MIB
        kept = self.snug("train", run, OUT, f"memory.budget={tight}", **RESUME)
        self.assertEqual(kept.json["micro_batch"], 2048)
        self.assertGreater(kept.json["recomputed_ops"], 0)
        self.assertLessEqual(kept.peak, tight)
        self.assert_ends_as("straight")

        least = self.minimum(run) + MIB
        split = self.snug("train", run, OUT, f"memory.budget={least}", "train.steps=4", **RESUME)
        self.assertIn("the micro-batch was 2048, and is now", split.err)
        self.assertLessEqual(split.peak, least)

    def test_another_model_is_refused_by_name(self):
        self.snug("train", RUN)
        for change, says in (
            ("model.layers.0.out=16", 'model.layers.0 was "linear out=32"'),
            ("model.layers.2.type=tanh", 'model.layers.2 was "relu", and is now "tanh"'),
            ("model.layers.3.p=0.1", "model.layers.3"),
            ("model.freeze=0.*", "model.freeze was absent"),
            ("optimizer.type=sgd", "optimizer.type"),
        ):
            self.refused(RUN, change, says=says, **RESUME)
        self.assertEqual(len(self.metrics()), 20)
        same = self.snug("train", RUN, "model.layers.0.bias=true", "optimizer.lr=0.5", **RESUME)
        self.assertIn('warning: optimizer.lr was "0.01", and is now "0.5"', same.err)

        small = synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=2, n_positions=4))
        self.snug("train", small, "output.dir=gpt")
        self.refused(small, "output.dir=gpt", "model.config.n_head=1", says="n_head", **RESUME)


class Files(CommandTest):
    def test_the_last_few_are_kept(self):
        self.snug("train", RUN, "train.steps=22")
        names = [f"step-000000{step}.safetensors" for step in (15, 20, 22)]
        self.assertEqual([file.name for file in self.snapshots()], names)
        timed = 'output={"dir": "out", "snapshot_minutes": 1e-12, "keep_snapshots": 5}'
        self.snug("train", RUN, timed, "train.steps=4", flags=["--overwrite"])
        self.assertEqual(len(self.snapshots()), 4)

    def test_any_damage_falls_back_to_the_one_before(self):
        self.snug("train", RUN, "output.dir=straight")
        self.snug("train", RUN)
        newest = self.snapshots()[-1]
        whole = newest.read_bytes()
        places = [0, 9, len(whole) - 1, *random.Random(0).sample(range(len(whole)), 5)]
        flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
        for damaged in (*flipped, b"", bytes(4), whole[:-1], whole + b"\0"):
            newest.write_bytes(damaged)
            said = self.snug("train", RUN, **RESUME).err
            self.assertRegex(said, f"warning: .*{newest.name}.*\n.*resuming after update 15")
            self.assert_ends_as("straight")
            self.assertEqual(newest.read_bytes(), whole)

    def test_results_with_no_whole_snapshot_are_not_lost_unasked(self):
        self.snug("train", RUN)
        for file in self.snapshots():
            file.write_bytes(b"junk")
        self.refused(RUN, says="no whole snapshot", **RESUME)
        self.assertEqual(len(self.metrics()), 20)
        self.snug("train", RUN, flags=["--resume", "--overwrite"])
        self.refused(RUN, "output=null", says="needs output.dir", **RESUME)

    def test_a_newer_format_is_refused_and_left_alone(self):
        self.snug("train", RUN)
        newest = self.snapshots()[-1]
        body = newest.read_bytes()[:-4].replace(b'"snug.snapshot":"1"', b'"snug.snapshot":"3"')
        newest.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
        self.refused(RUN, says="from a newer Snug", **RESUME)
        self.assertTrue(newest.exists())

    def test_a_config_json_is_not_lost_unasked(self):
        run = synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=2, n_positions=4), output={"dir": "."})
        file = self.write("config.json", run)
        self.refused(file, says="would replace the run file", flags=["--overwrite"])
        self.refused(run, says="config.json would be replaced")
        self.snug("train", run, flags=["--overwrite"])

    def test_two_runs_cannot_share_a_folder(self):
        with self.running(RUN | {"train": {"steps": 10**9, "batch": 8}}) as child:
            self.await_an_update(child)
            for flags in ([], ["--resume"], ["--overwrite"]):
                self.refused(RUN, says="in use by another run", flags=flags)
        self.snug("train", RUN, flags=["--overwrite"])
