"""No signal, failure or second run loses what a run has learned."""

import math
import resource
import shutil
import signal
import time

from folders import FolderTest
from support import (
    NOWHERE,
    OVERWRITE,
    RESUME,
    RUN,
    CommandTest,
    linear,
    npy,
    sequential,
    synthetic_run,
)

ENDLESS = RUN | {"train": {"steps": 10**9, "batch": 8}, "output": {"dir": "out"}}
WILD = 'optimizer={"type": "sgd", "lr": 1e30}'


def hangups(action):
    return {"preexec_fn": lambda: signal.signal(signal.SIGHUP, action)}


class Signals(CommandTest):
    def test_each_saves_and_stops_also_when_it_is_repeated(self):
        for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "XCPU", "ALRM", "PWR"):
            number = getattr(signal, "SIG" + name)
            with self.running(ENDLESS, **hangups(signal.SIG_DFL)) as child:
                self.await_an_update(child)
                for _ in range(3):
                    child.send_signal(number)
                self.assertIn("Stopped after", child.stderr.read())
                self.assertEqual(child.wait(), 128 + number)
            self.assertEqual(
                self.snapshots()[-1].name, f"step-{len(self.metrics()):08}.safetensors"
            )
        steps = f"train.steps={len(self.metrics()) + 3}"
        self.snug("train", ENDLESS, steps, **RESUME)
        self.snug("train", ENDLESS, steps, "output.dir=straight")
        self.assert_ends_as("straight")

    def test_a_run_under_nohup_goes_on(self):
        with self.running(ENDLESS, **hangups(signal.SIG_IGN)) as child:
            self.await_an_update(child)
            child.send_signal(signal.SIGHUP)
            child.send_signal(signal.SIGTERM)
            child.stderr.read()
            self.assertEqual(child.wait(), 128 + signal.SIGTERM)

    def test_one_saves_when_nothing_reads_the_progress(self):
        with self.running(ENDLESS) as child:
            self.await_an_update(child)
            child.stderr.close()
            child.send_signal(signal.SIGINT)
            self.assertEqual(child.wait(), 128 + signal.SIGINT)
        self.assertTrue(self.weights())

    def test_one_ends_a_validation_which_then_gives_no_score(self):
        run = RUN | {"data": {"format": "synthetic", "samples": 10**9, "validation": 0.9}}
        with self.running(run) as child:
            self.await_an_update(child)
            while len(self.snapshots()) < 3:
                time.sleep(0.01)
            time.sleep(0.2)
            child.terminate()
            self.assertNotIn("validation", child.stderr.read())
            self.assertEqual(child.wait(), 128 + signal.SIGTERM)
        self.assertTrue(self.weights())
        self.assertNotIn("validation_loss", self.metrics()[-1])


class Failures(CommandTest):
    def arrays(self, inputs, **data):
        self.write("x.npy", npy(inputs, (len(inputs), 1)))
        self.write("y.npy", npy([1] * len(inputs), (len(inputs), 1)))
        data |= {"format": "npy", "inputs": "x.npy", "targets": "y.npy", "shuffle": False}
        model = sequential([1], linear(1))
        return synthetic_run(model, 2, 20, data=data, loss="mse", output={"dir": "out"})

    def test_a_bad_row_is_found_before_the_first_update(self):
        for data in ({}, {"validation": 0.1}):
            self.refused(self.arrays([0.5] * 39 + [math.nan], **data), says="row 39")
            self.assertFalse((self.folder / "out").exists())

    def test_a_batch_that_overflows_leaves_the_update_before_it(self):
        run = self.arrays([0.5] * 14 + [1e30] * 2)
        self.refused(run, says="at update 8", status=1)
        self.assertEqual([file.name for file in self.snapshots()], ["step-00000007.safetensors"])
        self.snug("train", run, "train.steps=7", **RESUME)
        self.snug("train", run, "train.steps=7", "output.dir=straight")
        self.assert_ends_as("straight")

    def test_weights_that_have_diverged_are_not_saved(self):
        self.refused(self.arrays([0.5] * 16), WILD, says="at update 2", status=1)
        self.assertEqual(self.snapshots(), [])

    def test_data_that_is_cut_short_meanwhile_leaves_a_snapshot(self):
        run = self.arrays([0.5] * 40) | {"train": ENDLESS["train"]}
        with self.running(run) as child:
            self.await_an_update(child)
            self.write("x.npy", b"")
            self.assertIn("--resume goes on from it", child.stderr.read())
            self.assertIn(child.wait(), (1, 2))
        self.assertEqual(self.snapshots()[-1].name, f"step-{len(self.metrics()):08}.safetensors")

    def test_files_that_could_not_be_written_are_refused_at_the_start(self):
        # The OpenMP runtime needs a file of 1 KiB to start.
        self.refused(RUN, says="ulimit -f", limits={resource.RLIMIT_FSIZE: 1024})
        self.assertEqual(list(self.folder.glob("out/*")), [])
        self.write("t.csv", "1,2,3,4,0\n" * 9000)
        run = RUN | {"data": {"format": "csv", "path": "t.csv", "target": 4}}
        self.refused(run, says="too large", status=1, limits={resource.RLIMIT_FSIZE: 1024})

    def test_a_disk_that_fills_leaves_the_last_snapshot_whole(self):
        self.snug("train", RUN, "output.dir=straight")
        self.snug("train", RUN, "train.steps=5")
        (last,) = self.snapshots()
        whole = last.read_bytes()
        limits = {resource.RLIMIT_FSIZE: len(whole) - 100}
        rarely = "output.snapshot_every=20"
        self.refused(RUN, rarely, says="step-00000020", status=1, limits=limits, **RESUME)
        self.assertEqual((self.snapshots(), last.read_bytes()), ([last], whole))
        self.snug("train", RUN, **RESUME)
        self.assert_ends_as("straight")


class Folders(CommandTest):
    def files(self, folder="out"):
        root = self.folder / folder
        found = (file for file in root.rglob("*") if file.is_file())
        return {str(file.relative_to(root)): file.read_bytes() for file in found}

    def test_a_run_on_real_data_has_one_by_default(self):
        self.write("t.csv", "1,2,3,4,0\n4,3,2,1,1\n")
        run = self.write(
            "in/job.json", synthetic_run(data={"format": "csv", "path": "../t.csv", "target": 4})
        )
        self.snug("train", run, NOWHERE)
        self.snug("train", synthetic_run())
        self.assertEqual(list(self.folder.rglob("*.out")), [])
        self.snug("train", run)
        self.assertTrue(self.weights("in/job.out"))
        self.refused(run, says="pass --resume")

    def test_old_results_outlast_a_new_run_that_fails_or_is_stopped(self):
        self.snug("train", RUN)
        old = self.files()
        self.snug("train", RUN, WILD, status=1, **OVERWRITE)
        self.assertLessEqual(old.items(), self.files().items())
        for number in (signal.SIGKILL, signal.SIGINT):
            with self.running(ENDLESS, "--overwrite") as child:
                self.await_an_update(child)
                child.send_signal(number)
                child.stderr.read()
            self.assertLessEqual(old.items(), self.files().items())
        (stopped,) = self.folder.glob("out/new-run.partial/snapshots/*")
        steps = f"train.steps={int(stopped.stem[5:])}"
        self.snug("train", ENDLESS, steps, **RESUME)
        self.snug("train", ENDLESS, steps, "output.dir=straight")
        self.assert_ends_as("straight")

    def test_they_outlast_one_that_diverges_in_its_last_update(self):
        self.snug("train", RUN)
        old = self.files()
        last = [WILD, "train.steps=1", "data.validation=0.2"]
        self.refused(RUN, *last, says="overflow", status=1, **OVERWRITE)
        self.assertLessEqual(old.items(), self.files().items())

    def test_one_that_is_moved_away_is_made_again(self):
        with self.running(ENDLESS) as child:
            self.await_an_update(child)
            (self.folder / "out").rename(self.folder / "away")
            child.terminate()
            child.stderr.read()
        self.assertTrue(self.weights() and self.snapshots())

    def test_a_new_run_that_ends_leaves_nothing_of_the_old(self):
        self.snug("train", RUN)
        self.write("out/notes.txt", "mine")
        self.snug("train", RUN, "train.steps=7", **OVERWRITE)
        self.snug("train", RUN, "train.steps=7", "output.dir=straight")
        self.assertEqual(self.files().keys(), {*self.files("straight"), "notes.txt"})
        self.assert_ends_as("straight")

    def test_a_new_run_that_was_killed_can_be_resumed(self):
        self.snug("train", RUN, "seed=1")
        run = ENDLESS | {"output": {"dir": "out", "snapshot_every": 5}}
        with self.running(run, "--overwrite") as child:
            self.await_an_update(child)
            while not any(self.folder.glob("out/*.partial/snapshots/*.safetensors")):
                time.sleep(0.01)
        lines = (self.folder / "out/new-run.partial/metrics.jsonl").read_text().count("\n")
        self.snug("train", run, f"train.steps={lines + 2}", **RESUME)
        self.snug("train", run, f"train.steps={lines + 2}", "output.dir=straight")
        self.assert_ends_as("straight")


class Bases(FolderTest):
    def test_the_output_is_whole_though_its_base_is_gone(self):
        extras = ["chat_template.jinja", "additional_chat_templates/tools.jinja", "merges.txt"]
        for name in extras:
            self.write(f"m/{name}", name)
        wanted = {
            name: (self.folder / "m" / name).read_bytes() for name in [*extras, "tokenizer.json"]
        }
        with self.running(
            self.job | {"train": ENDLESS["train"], "output": {"dir": "out"}}
        ) as child:
            self.await_an_update(child)
            shutil.rmtree(self.folder / "m")
            child.terminate()
            child.stderr.read()
        self.assertEqual(
            {name: (self.folder / "out" / name).read_bytes() for name in wanted}, wanted
        )
        self.snug("train", self.job, "model.path=out", NOWHERE)
