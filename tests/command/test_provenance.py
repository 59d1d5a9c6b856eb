"""Weights know their step, their base and their data, and so which rows they have not seen."""

import os
import random
import shutil

from folders import FolderTest
from support import NOWHERE, OUT, RESUME, CommandTest, linear, sequential, synthetic_run


def noise(count, seed=0):
    """No model can tell these labels, unless it has seen the rows."""
    draw = random.Random(seed)
    return [
        ",".join([*(f"{draw.gauss(0, 1):.3f}" for _ in range(12)), draw.choice("ab")]) + "\n"
        for _ in range(count)
    ]


class TableTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.rows = noise(100)
        self.save(self.rows)
        data = {"format": "csv", "path": "t.csv", "target": "y", "validation": 0.25}
        model = sequential([12], linear(16), "relu", linear(2))
        self.job = synthetic_run(model, steps=10, data=data, output={"dir": "out"})
        self.trained = self.snug("train", self.job).json

    def save(self, rows, name="t.csv", encoding="utf-8"):
        header = ",".join([*(f"x{i}" for i in range(12)), "y"]) + "\n"
        self.write(name, (header + "".join(rows)).encode(encoding))

    def score(self, *settings, **keys):
        return self.snug("eval", self.job, *settings, **keys).json


class HeldOut(TableTest):
    def test_the_same_rows_whatever_the_config_says_later(self):
        expected = self.score()
        self.assertEqual(expected["loss"], self.trained["validation_loss"])
        for change in (
            "seed=1",
            "data.validation=0.9",
            "data.validation=0.1",
            "data.shuffle=false",
        ):
            self.assertEqual(self.score(change)["loss"], expected["loss"], change)

    def test_they_go_with_the_weights_into_another_run(self):
        shutil.copy(self.folder / "out/model.safetensors", self.folder / "w")
        more = [NOWHERE, "model.weights=w", "seed=5", "optimizer.lr=1e-12", "train.steps=1"]
        loss = self.snug("train", self.job, *more).json["validation_loss"]
        self.assertAlmostEqual(loss, self.trained["validation_loss"], places=6)

    def test_a_resumed_run_keeps_them(self):
        more = ["seed=3", "data.validation=0.5", "optimizer.lr=1e-12", "train.steps=11"]
        loss = self.snug("train", self.job, *more, **RESUME).json["validation_loss"]
        self.assertAlmostEqual(loss, self.trained["validation_loss"], places=6)

    def test_rows_may_be_appended(self):
        self.save(self.rows + noise(40, seed=1))
        self.assertEqual(self.score()["loss"], self.trained["validation_loss"])

    def test_any_other_change_of_the_file_is_refused(self):
        shutil.copy(self.folder / "out/model.safetensors", self.folder / "w")
        few = noise(50, seed=1) + self.rows[:1]
        for rows in (self.rows[::-1], self.rows[1:], noise(1, seed=1) + self.rows, few):
            self.save(rows)
            for flags in ([], ["--weights", "w"]):
                self.refused(self.job, says="cannot hold out", verb="eval", flags=flags)

    def test_data_is_remembered_past_the_next_run(self):
        self.save(noise(20, seed=1), "other.csv")
        start = "model.weights=out/model.safetensors"
        self.snug("train", self.job, start, "data.path=other.csv", "output.dir=next")
        back = self.snug("train", self.job, "model.weights=next/model.safetensors", NOWHERE)
        self.assertIn("without validation", back.err)

    def test_weights_that_saw_every_row_have_none(self):
        self.snug("train", self.job, "data.validation=null", "output.dir=all")
        self.refused(self.job, "output.dir=all", says="none of it held out", verb="eval")

    def test_a_class_that_is_only_held_out_is_refused(self):
        self.save(sorted(self.rows, key=lambda row: row[-2]))
        unshuffled = ["data.shuffle=false", "data.validation=0.7", NOWHERE]
        self.refused(self.job, *unshuffled, says="would never be learned")


class Steps(TableTest):
    def test_a_score_names_its_update(self):
        self.assertEqual((self.trained["validation_step"], self.score()["step"]), (10, 10))
        self.snug("train", self.job, "train.steps=12", **RESUME)
        self.assertEqual(self.score(flags=["--weights", self.snapshots()[0]])["step"], 10)

    def test_the_furthest_weights_count_whatever_their_times(self):
        earlier = self.weights()
        self.snug("train", self.job, "train.steps=12", **RESUME)
        os.utime(self.folder / "out/model.safetensors", (0, 0))
        self.assertNotIn("step-", self.snug("eval", self.job).err)
        self.write("out/model.safetensors", earlier)
        self.assertEqual(self.score()["step"], 12)
        (self.folder / "out/model.safetensors").unlink()
        self.assertEqual(self.score()["step"], 12)

    def test_weights_are_used_only_as_they_were_trained(self):
        for change in ("model.layers.1.type=tanh", "data.scale=2"):
            for flags in (["t.csv"], ["t.csv", "--weights", self.snapshots()[0]]):
                self.refused(self.job, change, says=change[:10], verb="predict", flags=flags)
        meant = ["model.layers.1.type=tanh", "model.weights=out/model.safetensors", NOWHERE]
        self.assertNotEqual(self.score(*meant)["loss"], self.score()["loss"])

    def test_nothing_is_predicted_before_training(self):
        self.refused(
            self.job, "output.dir=new", says="train first", verb="predict", flags=["t.csv"]
        )


class Data(TableTest):
    def test_the_same_samples_resume_under_any_name_and_in_any_form(self):
        self.save([row.replace("\n", "\r\n") for row in self.rows], "moved.csv", "utf-16")
        resumed = self.snug("train", self.job, "data.path=moved.csv", "train.steps=15", **RESUME)
        self.assertNotIn("warning", resumed.err)
        self.snug("train", self.job, "train.steps=15", "output.dir=straight")
        self.assert_ends_as("straight")

    def test_other_samples_need_a_flag(self):
        edited = ["9" + self.rows[0].lstrip("-"), *self.rows[1:]]
        for rows in (edited, self.rows[::-1], self.rows + noise(5, seed=1)):
            self.save(rows)
            self.refused(self.job, "train.steps=12", says="pass --new-data", **RESUME)
        self.assertEqual(len(self.metrics()), 10)
        result = self.snug("train", self.job, "train.steps=12", flags=["--resume", "--new-data"])
        self.assertEqual(result.json["validation_step"], 12)
        self.snug("train", self.job, "train.steps=13", **RESUME)

    def test_new_data_that_hides_the_held_out_rows_gets_no_score(self):
        self.save(self.rows[::-1])
        result = self.snug("train", self.job, "train.steps=12", flags=["--resume", "--new-data"])
        self.assertIn("without validation", result.err)
        self.refused(self.job, says="cannot hold out", verb="eval")


class Bases(FolderTest):
    def test_a_base_is_known_by_its_content(self):
        for lora in ("model.lora={}", "model.lora=null"):
            self.copy("llama3")
            self.train(lora)
            more = [OUT, lora, "model.path=moved", "train.steps=2"]
            shutil.copytree(self.folder / "m", self.folder / "moved", dirs_exist_ok=True)
            self.assertNotIn("warning", self.snug("train", self.job, *more, **RESUME).err)

            weights = min((self.folder / "m").glob("*.safetensors"))
            weights.write_bytes(weights.read_bytes()[:-16] + bytes(16))
            self.refused(self.job, OUT, lora, says="on another base", **RESUME)

    def test_settings_that_were_only_given_for_training_are_missed(self):
        for key, value, says in (("rope_theta", 2.5, "rope"), ("eos_token_id", 7, "eos_token_id")):
            self.train(f"model.config.{key}={value}")
            self.refused(self.job, OUT, says=says, verb="generate", flags=["--prompt", "a"])
            self.generate("a", OUT, f"model.config.{key}={value}")
            self.generate("a", "model.path=out")

    def test_an_adapter_keeps_its_scale(self):
        self.train('model.lora={"alpha": 4}')
        flags = ["--prompt", "a", "--weights", self.snapshots()[0]]
        self.refused(
            self.job, 'model.lora={"alpha": 9}', says="alpha", verb="generate", flags=flags
        )
