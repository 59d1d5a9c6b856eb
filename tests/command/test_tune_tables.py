"""`snug tune mlp`, from a table with categories and gaps to predictions."""

import csv
import io
import json
import random
import statistics

from support import MIB, CommandTest, measures_memory, read_safetensors

HEADER = ["id", "kind", "soil", "height", "age", "note"]
SHORT = "train.epochs=12"


def trees(count=200, seed=0):
    """The kind follows from the soil and the height, and the age from the height."""
    draw = random.Random(seed)
    for number in range(count):
        soil, is_tall = draw.choice(["clay", "peat", "sand"]), draw.random() < 0.4
        height = round(draw.gauss(30 if is_tall else 10, 2), 1)
        kind = "fir" if soil == "sand" else "oak" if is_tall else "yew"
        age = round(1000 + 7 * height + draw.gauss(0, 2))
        if soil == "sand" and number % 5 == 0:
            height = draw.choice(["", "NA"])
        yield [5000 + 3 * number, kind, soil, height, age, f"seen on day {number}, in rain"]


class TuneTables(CommandTest):
    def setUp(self):
        super().setUp()
        self.rows = list(trees())
        self.write_table("trees.csv", self.rows)

    def write_table(self, name, rows, header=HEADER):
        text = io.StringIO()
        csv.writer(text).writerows([header, *rows])
        self.write(name, text.getvalue())

    def tune(self, *settings, target="kind", flags=(), out="out", **keys):
        words = [word for setting in settings for word in ("--set", setting)]
        words += ["--target", target] if target else []
        return self.command(
            "tune", "mlp", "trees.csv", "--out", out, "--json", *flags, *words, **keys
        )

    def chosen(self, *settings, **keys):
        self.last = self.tune(*settings, flags=["--dry-run"], **keys)
        return json.loads((self.folder / "out/run.json").read_text())

    def test_it_learns_classes_and_predicts_rows_unlike_any_it_saw(self):
        result = self.tune(SHORT)
        for said in ('data.ignore: "id", "note"', 'categories in "soil" (3)', "snug predict out"):
            self.assertIn(said, result.err)
        self.assertIn("160 to train on, 40 held out", result.err)
        self.assertGreater(result.json["validation_accuracy"], 0.95)
        self.assertIn(f"against {100 * result.json['baseline_accuracy']:.1f}%", result.err)
        evaluation = self.command("eval", "out", "--json").json
        self.assertEqual(evaluation["loss"], result.json["validation_loss"])

        (self.folder / "trees.csv").unlink()
        new = [["Sand", "", 1070], ["chalk", 31, 1217], ["clay", 9, ""]]
        self.write_table("new.csv", new, ["soil", "height", "age"])
        result = self.command("predict", "out", "new.csv")
        self.assertEqual(result.out.split(), ["kind", "fir", "oak", "yew"])
        self.assertIn('line 3, column "soil": "chalk" is in no training row', result.err)
        self.assertIn('line 4, column "age": the value is missing', result.err)

    def test_a_quantity_is_scored_in_its_own_units_without_the_rows_that_lack_it(self):
        result = self.tune(SHORT, "data.shuffle=false", target="height")
        heights = [row[3] for row in self.rows if row[3] not in ("", "NA")]
        self.assertIn(f"left out {200 - len(heights)} rows whose target is missing", result.err)
        cut = result.json["samples"]
        mean = statistics.mean(heights[:cut])
        error = statistics.mean((height - mean) ** 2 for height in heights[cut:]) ** 0.5
        self.assertAlmostEqual(result.json["baseline_rmse"], error, places=3)
        self.assertLess(result.json["validation_loss"] ** 0.5, error / 5)

    def test_the_baseline_is_the_commonest_class_of_the_training_rows(self):
        self.write_table("other.csv", self.rows[:7])
        self.chosen(f"data.validation.path={self.folder / 'other.csv'}")
        commonest = statistics.mode(row[1] for row in self.rows)
        hits = sum(row[1] == commonest for row in self.rows[:7])
        self.assertAlmostEqual(self.last.json["baseline_accuracy"], hits / 7)

    def test_held_out_rows_change_no_weight(self):
        settings = ("train.epochs=1", "data.shuffle=false")
        self.tune(*settings)
        self.rows[-1][3] = 1e6
        self.write_table("trees.csv", self.rows)
        self.tune(*settings, out="other")
        (first, weights), (second, others) = (
            read_safetensors(self.folder / out / "model.safetensors") for out in ("out", "other")
        )
        self.assertEqual((first["snug.table"], weights), (second["snug.table"], others))

    def test_its_run_file_is_complete_and_resumes_exactly(self):
        settings = ("optimizer.schedule=constant", "optimizer.warmup_steps=0")
        run = self.chosen("train.epochs=4", *settings)
        self.assertEqual((run["model"]["input"], run["model"]["layers"][-1]["out"]), ([6], 3))
        self.assertEqual((run["data"]["target"], run["loss"]), ("kind", "cross_entropy"))
        self.command("train", "out/run.json")
        self.tune("train.epochs=2", *settings, out="halves")
        self.tune("train.epochs=4", out="halves", flags=["--resume"])
        self.assertEqual(self.weights("halves"), self.weights())
        self.assertIn("--overwrite", self.tune(SHORT, status=2).err)
        self.tune("train.epochs=1", flags=["--overwrite"])

    def test_settings_overrule_its_guesses(self):
        self.assertEqual(self.chosen(target="age")["loss"], "mse")
        run = self.chosen("loss=cross_entropy", target="4")
        self.assertEqual(run["model"]["layers"][-1]["out"], len({row[4] for row in self.rows}))
        self.assertEqual(self.chosen("data.ignore=note")["model"]["input"], [7])
        self.assertIn('data.ignore keeps what looks like ids or free text: "id"', self.last.err)

    def test_a_missing_or_useless_target_is_explained(self):
        self.assertIn('has "id", "kind", "soil"', self.tune(target=None, status=2).err)
        self.assertIn('did you mean "kind"', self.tune(target="kinds", status=2).err)
        self.assertIn("200 different values", self.tune(target="note", status=2).err)
        self.assertFalse((self.folder / "out").exists())

    @measures_memory
    def test_it_keeps_to_the_least_budget(self):
        refusal = self.tune(SHORT, flags=["--budget", "1MiB"], status=3)
        least = refusal.json["minimum_budget_bytes"]
        result = self.tune(SHORT, flags=["--budget", f"{least // MIB}MiB"])
        self.assertLessEqual(result.peak, least)
