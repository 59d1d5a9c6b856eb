"""`train.keep` and `train.patience`."""

import shutil
import signal

from ranks import RanksTest
from support import NOWHERE, OVERWRITE, RESUME
from support import OVERFITTING as RUN

LAST = "train.keep=last"


class Best(RanksTest):
    def losses(self):
        lines = [line for line in self.metrics() if "validation_loss" in line]
        return {line["step"]: line["validation_loss"] for line in lines}

    def assert_best_is_kept(self, result):
        losses = self.losses()
        best = min(losses, key=losses.get)
        self.assertTrue(2 < best < max(losses), losses)
        self.assertEqual((result["best_step"], result["validation_step"]), (best, best))
        self.assertEqual(result["validation_loss"], losses[best])
        for name in ("run.json", "out"):
            scored = self.command("eval", name, "--json").json
            self.assertEqual(scored["step"], best)
            self.assertAlmostEqual(scored["loss"], losses[best], places=5)
        return best

    def test_the_output_is_that_of_a_run_that_ends_at_the_best_update(self):
        best = self.assert_best_is_kept(self.snug("train", RUN).json)
        self.assertEqual([int(file.stem[5:]) for file in self.snapshots()], [best, 60])
        self.snug("train", RUN, LAST, f"train.steps={best}", "output.dir=short")
        self.assertEqual(self.weights(), self.weights("short"))

    def test_patience_ends_the_run_and_more_of_it_goes_on(self):
        result = self.snug("train", RUN, "train.patience=3").json
        self.assertEqual(result["steps"], self.assert_best_is_kept(result) + 6)
        self.assertTrue(result["ended_early"])
        again = self.snug("train", RUN, "train.patience=3", **RESUME)
        self.assertIn("raise train.patience", again.err)
        self.assertEqual(again.json["steps"], result["steps"])
        self.assert_best_is_kept(again.json)
        longer = self.snug("train", RUN, "train.patience=4", **RESUME).json
        self.assertEqual(longer["steps"], result["steps"] + 2)

    def test_patience_alone_keeps_the_last_and_needs_no_folder(self):
        result = self.snug("train", RUN, LAST, "train.patience=2").json
        self.assertEqual(result["steps"], result["best_step"] + 4)
        self.assertEqual(self.snug("eval", RUN, LAST).json["step"], result["steps"])
        nowhere = self.snug("train", RUN, NOWHERE, "train.patience=2").json
        self.assertEqual(nowhere["steps"], result["steps"])

    def test_a_run_resumed_anywhere_ends_the_same(self):
        patient = "train.patience=5"
        straight = self.snug("train", RUN, patient, "output.dir=straight").json
        for steps in range(1, straight["steps"], 3):
            self.snug("train", RUN, patient, f"train.steps={steps}", **OVERWRITE)
            self.assertEqual(
                self.snug("train", RUN, patient, **RESUME).json["steps"], straight["steps"]
            )
            self.assert_ends_as("straight")

    def test_a_last_validation_off_the_schedule_may_be_the_best(self):
        for options in ({}, RESUME):
            result = self.snug("train", RUN, "train.steps=3", **options).json
            self.assertEqual(result["best_step"], 3)
            self.assertEqual(self.command("eval", "out", "--json").json["step"], 3)

    def test_a_signal_or_a_kill_leaves_the_best_so_far(self):
        endless = RUN | {"train": RUN["train"] | {"steps": 10**9}}
        best = self.snug("train", RUN).json["best_step"]
        for number in (signal.SIGTERM, signal.SIGKILL):
            shutil.rmtree(self.folder / "out")
            with self.running(endless) as child:
                next(line for line in child.stderr if line.startswith("validation at step 60"))
                child.send_signal(number)
                child.communicate()
            self.assertEqual(self.command("eval", "out", "--json").json["step"], best)

    def test_a_best_that_cannot_be_had_or_compared_is_forgotten(self):
        best = self.snug("train", RUN).json["best_step"]
        other = self.snug("train", RUN, "data.validation.samples=41", **RESUME).json
        self.assertEqual(other["best_step"], 60)
        self.snug("train", RUN, LAST, **OVERWRITE)
        result = self.snug("train", RUN, **RESUME)
        self.assertIn(f"update {best} was the best so far, but has no snapshot", result.err)
        self.assertEqual(self.snug("eval", RUN).json["step"], 60)

    def test_ranks_agree(self):
        result = self.on(2, RUN, "train.patience=3", "memory.shard=true").json
        self.assertEqual(result["steps"], self.assert_best_is_kept(result) + 6)

    def test_they_need_validations_to_compare(self):
        self.snug("train", RUN, "train.validate_every=null")
        self.assertEqual(list(self.losses()), list(range(6, 61, 6)))
        bare = ["data.validation=null", "train.validate_every=null"]
        self.refused(RUN, *bare, says="train.keep needs data.validation")
        self.refused(RUN, *bare, LAST, "train.patience=1", says="train.patience needs data.val")
