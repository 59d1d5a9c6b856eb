"""Ranks stop, fail and resume together."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from ranks import ENVIRONMENT, RanksTest, mpirun
from support import OUT, RESUME, SNUG, linear, npy, sequential, synthetic_run

RUN = synthetic_run(
    sequential([4], linear(37), "relu", "dropout", linear(3)),
    steps=12,
    threads=1,
    optimizer={"type": "sgd", "lr": 0.1, "momentum": 0.9},
    output={"dir": "out", "snapshot_every": 4},
)
ENDLESS = ["train.steps=100000000", "output.snapshot_every=20", "memory.shard=true"]


def ranks_under(parent):
    tasks = Path(f"/proc/{parent.pid}/task").glob("*/children")
    return sorted(int(pid) for task in tasks for pid in task.read_text().split())


class Resuming(RanksTest):
    def test_at_the_same_count_exactly_and_at_any_other(self):
        self.on(2, RUN, "output.dir=straight")
        self.on(2, RUN, "train.steps=5", "memory.shard=true")
        self.on(2, RUN, **RESUME)
        self.assert_ends_as("straight")

        self.on(3, RUN, "train.steps=4", "memory.shard=true")
        self.assertEqual(self.on(1, RUN, "train.steps=8", **RESUME).json["micro_batch"], 8)
        result = self.on(2, RUN, "memory.shard=true", **RESUME)
        self.assertEqual(result.err.count('ranks was "1", and is now "2"'), 1)
        self.assert_close(self.values(), self.values("straight"))

    def test_a_signal_stops_all_after_one_update(self):
        for target, number in ((-1, signal.SIGTERM), (None, signal.SIGUSR1)):
            with self.running_on(2, RUN, *ENDLESS) as job:
                os.kill(ranks_under(job)[target] if target else job.pid, number)
                self.assertIn("Stopped after", job.stderr.read())
                self.assertEqual(job.wait(), 128 + number)
            self.assertIn(f"{self.metrics('step')[-1]:08}", self.snapshots()[-1].name)

    def test_a_dead_rank_ends_the_job_and_leaves_a_whole_snapshot(self):
        for victim in (0, 1):
            with self.running_on(2, RUN, *ENDLESS) as job:
                while len(self.metrics()) < 50:
                    time.sleep(0.01)
                ranks = ranks_under(job)
                os.kill(ranks[victim], signal.SIGKILL)
                Path(f"/dev/shm/__KMP_REGISTERED_LIB_{ranks[victim]}_{os.getuid()}").unlink(True)
                self.assertRegex(job.communicate(timeout=60)[1], r"(?s)rank \d.*signal 9")
            self.assertFalse(any(Path(f"/proc/{rank}/exe").exists() for rank in ranks))
            result = self.on(2, RUN, "train.steps=1", **RESUME)
            self.assertIn("resuming after update", result.err)
            self.assertNotIn("passing over", result.err)


class Refusals(RanksTest):
    def refused_on(self, ranks, run, *settings, says, status=2):
        result = self.on(ranks, run, *settings, status=status)
        self.assertRegex(result.json["error"], says)
        self.assertEqual(result.err.count(result.json["error"]), 1)

    def with_files(self, *values):
        for name, value in zip("xz", values, strict=False):
            self.write(f"{name}.npy", npy([1] * 63 + [value], (16, 4)))
        self.write("y.npy", npy([0] * 16, (16, 1)))
        data = {"format": "npy", "inputs": "x.npy", "targets": "y.npy", "shuffle": False}
        return RUN | {"data": data, "loss": "mse", "model": sequential([4], linear(1))}

    def test_ranks_that_differ(self):
        for setting, key in (
            ("optimizer.lr=0.2", 'optimizer.lr is "0.2" here, but "0.1" on rank 0'),
            ("train.steps=13", "train.steps"),
            ("data.samples=18", "the number of samples"),
        ):
            self.refused_on([[], [setting]], RUN, says=f"rank 1: the ranks differ: {key}")
        self.assertFalse((self.folder / "out").exists())

    def test_data_and_weights_that_differ_under_one_name(self):
        run = self.with_files(1, 2)
        (self.folder / "other").mkdir()
        (self.folder / "z.npy").rename(self.folder / "other/x.npy")
        self.refused_on([[], ["data.inputs=other/x.npy"]], run, says="training data's checksum")
        for out, seed in (("a", 1), ("b", 2)):
            self.snug("train", run, f"output.dir={out}", f"seed={seed}")
        own = [[f"model.weights={out}/model.safetensors"] for out in "ab"]
        self.refused_on(own, run, says="starting weights' checksum")

    def test_a_fault_of_all_or_of_one_is_said_once(self):
        self.refused_on(3, RUN, "trian.steps=1", says="^(?!rank).*trian")
        self.refused_on([[], [], ["plugins=absent"]], RUN, says="^rank 2: .*absent")

    def test_the_greatest_minimum_is_the_one_to_paste_back(self):
        own = [["memory.budget=1MiB"], ["memory.budget=1MiB", "threads=64"]]
        minimums = [
            self.on(ranks, RUN, status=3).json["minimum_budget_bytes"]
            for ranks in (own, own[:1] * 2)
        ]
        self.assertGreater(minimums[0], minimums[1] + 2**20)

    def test_a_loss_that_overflows_on_one_rank(self):
        says = "^rank 1: .*at update 2"
        self.refused_on(2, self.with_files(1e30), "output.snapshot_every=1", says=says, status=1)
        self.assertEqual([path.name for path in self.snapshots()], ["step-00000001.safetensors"])

    def test_a_snapshot_that_cannot_be_written(self):
        for shard in ("false", "true"):
            with self.running_on(
                2, RUN, *ENDLESS, f"memory.shard={shard}", f"output.dir=to/{shard}"
            ) as job:
                snapshots = self.folder / "to" / shard / "snapshots"
                while not snapshots.is_file():  # the run may make the folder again first
                    snapshots.rename(tempfile.mkdtemp(dir=self.folder))
                    with contextlib.suppress(FileExistsError):
                        snapshots.touch(exist_ok=False)
                self.assertRegex(job.communicate(timeout=60)[1], "snug: rank 0: .*snapshots")
                self.assertNotEqual(job.returncode, 0)


class WithoutMpirun(RanksTest):
    def test_no_mpi_is_loaded(self):
        loaded = self.snug("train", RUN, OUT, env={"LD_DEBUG": "files"}).err
        self.assertIn("none.so", loaded)
        self.assertNotIn("libmpi", loaded)


class Embedding(RanksTest):
    def test_a_host_passes_its_own_communicators(self):
        host = [Path(SNUG).with_name("ranks_host"), self.folder]
        child = subprocess.run(
            mpirun([host] * 3), capture_output=True, text=True, env=ENVIRONMENT, timeout=120
        )
        self.assertEqual(child.returncode, 0, child.stdout + child.stderr)
