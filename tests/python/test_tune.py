"""snug.tune."""

import contextlib
import csv
import io
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace
from unittest import mock

import numpy as np
import snug
from folders import PRETRAINED
from PIL import Image
from support import CHECKOUT, HOSTILE, MIB, SNUG, CommandTest, read_safetensors

MODEL = PRETRAINED / "llama"
CLASSIFIERS = CHECKOUT / "tests/fixtures/classifiers"
ROWS = [{"prompt": f"the {number}", "completion": "of the"} for number in range(20)]
NAMES = ["plain", 'with "quotes", a comma\nand a line', HOSTILE.replace("\r", "")]
TABLE = [{"x": n % 3 + n / 100, "colour": "rgb"[n % 2], "kind": NAMES[n % 3]} for n in range(60)]
SHORT = {"train.epochs": 2}


class Split(list):
    """Like a Hugging Face data set, whose classes are numbers that its features name."""

    features = {"kind": SimpleNamespace(names=NAMES), "x": SimpleNamespace()}


class Tune(CommandTest):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))

    def tune(self, data=ROWS, model=MODEL, **keys):
        return snug.tune(model, data, **{"out": "out", "settings": SHORT, "quiet": True} | keys)

    def weights(self, out="out"):
        return read_safetensors(self.folder / out / "model.safetensors")[1]

    def test_rows_and_paths_learn_what_the_command_does(self):
        self.write_rows(ROWS)
        words = ["tune", MODEL, "rows.jsonl", "--out", "cli", "--set", "train.epochs=2", "--json"]
        printed = self.command(*words).json
        untidy = (row | {"id": np.int64(1), "system": None} for row in ROWS)
        for out, data in {"a": "rows.jsonl", "b": self.folder / "rows.jsonl", "c": untidy}.items():
            updates = []
            result = self.tune(data, out=out, budget=64 * MIB, on_update=updates.append)
            self.assertEqual(self.weights(out), self.weights("cli"))
            self.assertEqual(result.validation_loss, printed["validation_loss"])
            self.assertEqual(result.figures.keys(), printed.keys())
            self.assertLess(result.measured_peak_bytes, 64 * MIB)
            self.assertEqual([each.step for each in updates], list(range(1, result.steps + 1)))
            self.assertEqual(updates[-1].loss, result.loss)
        self.assertLess(self.command("eval", "c", "--json").json["loss"], 100)
        for file in (self.folder / "c").rglob("*.*"):
            self.assertNotIn(b"the 17", file.read_bytes(), "the folder to publish has no row")

    def test_a_table_is_as_its_csv_file(self):
        with open("table.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, ["x", "colour", "kind"])
            writer.writeheader()
            writer.writerows([*TABLE, {"colour": "r", "kind": "plain"}])
        self.tune("table.csv", "mlp", target="kind", out="file")
        rows = [*TABLE, {"kind": "plain", "colour": "r", "x": np.float32("nan")}]
        numbered = Split(row | {"kind": NAMES.index(row["kind"])} for row in rows)
        for out, data in {"rows": rows, "split": numbered}.items():
            result = self.tune(data, "mlp", target="kind", out=out)
            self.assertEqual(self.weights(out), self.weights("file"))
            self.assertIsNotNone(result.validation_accuracy)
        printed = self.command("predict", "split", "table.csv", "--probabilities").out
        header = "".join(next(csv.reader(io.StringIO(printed))))
        self.assertTrue(all(name in header for name in NAMES), header)

    def test_pictures_are_as_their_folder(self):
        rows = []
        for number in range(12):
            pixels = np.random.default_rng(number).integers(0, 256, (9, 7, 3), np.uint8)
            rows.append({"image": Image.fromarray(pixels), "label": "ab"[number % 2]})
            (self.folder / "photos" / rows[-1]["label"]).mkdir(parents=True, exist_ok=True)
            rows[-1]["image"].save(f"photos/{rows[-1]['label']}/{number:02}.png")
        self.tune("photos", CLASSIFIERS / "vit", out="folder")
        self.tune(rows, CLASSIFIERS / "vit")
        self.assertEqual(self.weights(), self.weights("folder"))
        for says, change in {
            "cannot name a folder": {"label": "../a"},
            "whole number": {"label": 0.5},
            r"not \[0, 2\]": {"label": [0, 2]},
            "8 bits": {"image": Image.new("F", (4, 4))},
        }.items():
            with self.assertRaisesRegex(snug.InputError, says):
                self.tune([rows[0] | change], CLASSIFIERS / "vit")

    def test_classes_keep_their_numbers(self):
        numbers = [str(number) for number in range(12)]
        for model, inputs in {"vit": Image.new("RGB", (4, 4)), "bert": "words"}.items():
            rows = [{"text": inputs, "kind": number % 12} for number in range(36)]
            named = Split(row | {"kind": row["kind"] % 3} for row in rows)
            named.features = {"kind": SimpleNamespace(names=["z", "b", "a"])}
            for data, classes in ((rows, numbers), (named, ["z", "b", "a"])):
                keys = {"target": "kind", "overwrite": True, "settings": {"train.steps": 1}}
                self.tune(data, CLASSIFIERS / model, **keys)
                saved = json.loads((self.folder / "out/config.json").read_text())["id2label"]
                self.assertEqual([saved[str(each)] for each in range(len(saved))], classes)

    def test_a_target_is_a_key_even_if_it_is_a_number(self):
        def learned(names, target):
            rows = [dict(zip(names, (n % 7, n * 0.5, n % 5 / 3), strict=True)) for n in range(40)]
            self.tune(rows, "mlp", target=target, overwrite=True)
            return self.weights()

        expected = learned("abc", "c")
        for names in (["3", "2", "1"], [2020, 2021, 2022], [0, 1, 2]):
            self.assertEqual(learned(names, names[-1]), expected)

    def test_every_kind_of_gap_is_left_out_and_told_of(self):
        pandas_gaps = [type(name, (), {})() for name in ("NAType", "NaTType")]
        gaps = [None, np.nan, Decimal("nan"), np.datetime64("NaT"), *pandas_gaps]
        rows = [*TABLE, *(TABLE[0] | {"kind": gap} for gap in gaps)]
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            self.tune(rows, "mlp", target="kind", dry_run=True)
        self.assertIn("left out 6 rows", shown.getvalue())

    def test_a_tilde_is_the_home_folder(self):
        self.enterContext(mock.patch.dict(os.environ, HOME=str(self.folder / "home")))
        self.assertEqual(self.tune(["a text"] * 4, out="~/out").out, self.folder / "home/out")
        self.assertEqual([path.name for path in self.folder.iterdir()], ["home"])

    def test_a_refusal_names_its_cause_and_leaves_nothing(self):
        def failing():
            yield ROWS[0]
            raise snug.InputError("the caller's own")

        for says, keys in {
            "no rows": {"data": iter([])},
            "one split": {"data": {"train": ROWS}},
            "row 1 is a list": {"data": [ROWS[0], ["text"]]},
            "^row 3: ": {"data": [*ROWS[:3], {"prompt": "a", "completion": None}]},
            "row 0: .* bytes": {"data": [{"text": b"a"}]},
            "caller's own": {"data": failing()},
            "absent.jsonl": {"data": "-absent.jsonl"},
            "epoch": {"settings": {"train.epoch": 1}},
            "first row lacks": {"data": [{"a": 1}, {"b": 2}], "model": "mlp"},
            'a list in "a"': {"data": [{"a": [1, 2]}], "model": "mlp"},
        }.items():
            with self.subTest(says), self.assertRaisesRegex(snug.InputError, says):
                self.tune(**keys)
        with self.assertRaises(snug.BudgetError) as refused:
            self.tune(budget="1MiB")
        self.assertEqual(list(self.folder.iterdir()), [])
        least = refused.exception.minimum
        self.assertLessEqual(self.tune(budget=least).measured_peak_bytes, least)

    def test_other_rows_replace_nothing_unasked(self):
        self.tune()
        before = {file: file.read_bytes() for file in self.folder.rglob("*") if file.is_file()}
        with self.assertRaisesRegex(snug.InputError, "overwrite"):
            self.tune(ROWS[:15])
        after = {file: file.read_bytes() for file in self.folder.rglob("*") if file.is_file()}
        self.assertEqual(after, before)
        self.assertEqual(self.tune(ROWS[:15], overwrite=True, dry_run=True).steps, 0)

    def test_progress_goes_to_sys_stderr_unless_it_is_quiet(self):
        for quiet in (False, True):
            with contextlib.redirect_stderr(io.StringIO()) as shown:
                self.tune(quiet=quiet, overwrite=True)
            self.assertEqual("predicted peak" in shown.getvalue(), not quiet)

    def test_any_exception_comes_after_a_snapshot_that_resumes_exactly(self):
        """The run has more updates than a pipe holds, so it cannot end before the callback."""
        keys = {"data": TABLE, "model": "mlp", "target": "kind"}
        keys["settings"] = {"train.epochs": 30, "train.batch": 1, "train.patience": None}
        whole = self.tune(**keys, out="whole")
        for raised, on_update in {
            KeyboardInterrupt: lambda update: signal.raise_signal(signal.SIGINT),
            ZeroDivisionError: lambda update: 1 / 0,
        }.items():
            out, rest = raised.__name__, []
            with self.assertRaises(raised):
                self.tune(**keys, out=out, on_update=on_update)
            self.tune(**keys, out=out, resume=True, on_update=rest.append)
            self.assertTrue(1 < rest[0].step <= rest[-1].step == whole.steps)
            self.assertEqual(self.weights(out), self.weights("whole"))

    def test_a_run_saves_and_ends_when_its_reader_has_gone(self):
        self.tune(TABLE, "mlp", target="kind", dry_run=True)
        words = [SNUG, "train", "out/run.json", "--updates", "--set", "train.epochs=1000000"]
        words += ["--set", "train.patience=null"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
            self.assertEqual(json.loads(command.stdout.readline())["step"], 1)
        self.assertEqual(command.returncode, 1)
        self.assertTrue(self.weights())

    def test_the_launcher_is_the_command(self):
        launch = "import _snug_command, sys; assert 'snug' not in sys.modules; _snug_command.main()"
        ended = subprocess.run([sys.executable, "-Bc", launch, "trian"], capture_output=True)
        self.assertEqual(ended.returncode, 2)
        self.assertIn(b'"trian" is no command', ended.stderr)
