"""`snug tune` and `snug predict` on labelled texts, pairs and pictures."""

import json

from classifiers import FIXTURES, ROWS, ClassifierTest


class Tune(ClassifierTest):
    def tune(self, model, data, *flags):
        words = ["tune", FIXTURES / model, data, "--out", "out", "--set", "train.steps=3"]
        return self.command(*words, "--json", *flags).json

    def test_texts(self):
        lines = [f'{i},"{row["text"]}",{row["label"]}\n' for i, row in enumerate(ROWS * 4)]
        data = self.write("tickets.csv", "id,message,topic\n" + "".join(lines))
        report = self.tune("bert.mean", data, "--target", "topic")
        self.assertLessEqual({"validation_accuracy", "baseline_accuracy"}, report.keys())
        data.unlink()
        new = self.write("new.csv", "note,message\nsomething else entirely,Oars\n")
        self.assertEqual(self.command("predict", "out", new).out.split()[0], "topic")
        self.assertEqual(self.predicted("out", new), self.predicted("out", self.write("t", "Oars")))

    def test_pairs(self):
        self.write_rows({"anchor": f"a {i}", "positive": f"b {i}"} for i in range(40))
        report = self.tune("bert", "rows.jsonl")
        self.assertEqual((report["form"], report["baseline_accuracy"]), ("pairs", 1 / 6))
        self.assertEqual(len(self.predicted("out", self.write("t.txt", "a 1\n"))[0]), 12)
        self.assertIn("Pooling", (self.folder / "out/modules.json").read_text())

    def write_tickets(self, name, count, separator=","):
        rows = [("subject", "body", "topic")]
        rows += [(f"s {i}", f"the body of number {i}", "ab"[i % 3 == 0]) for i in range(count)]
        return self.write(name, "".join(separator.join(row) + "\n" for row in rows))

    def test_again_keeps_the_columns_and_reports_the_split_that_it_uses(self):
        pair = ["--set", 'data.text=["subject", "body"]']
        first = self.tune("bert", self.write_tickets("t.csv", 40), *pair)
        (self.folder / "out").rename(self.folder / "first")
        again = self.tune(self.folder / "first", self.write_tickets("t.csv", 200))
        self.assertEqual((again["samples"], again["held_out"]), (194, 6))
        self.assertEqual(again["baseline_accuracy"], first["baseline_accuracy"])
        lone = self.write("n.csv", "body\nwords\n")
        self.assertIn('no column "subject"', self.command("predict", "out", lone, status=2).err)

    def test_rows_are_known_whatever_their_file_is_called(self):
        self.write_tickets("folder/t.csv", 20)
        self.tune("bert", "folder", "--target", "topic")
        tabs = self.write_tickets("t.txt", 20, "\t")
        self.assertEqual(self.predicted("out", tabs), self.predicted("out", "folder/t.csv"))
        self.write("long.csv", "body,topic\n" + "a " * 99 + ",a\n")
        for data in (tabs, "long.csv"):
            self.command("eval", "out", data)
        words = ["tune", FIXTURES / "bert", self.write("p.txt", "Prose.\n"), "--out", "other"]
        self.assertIn("is plain text", self.command(*words, status=2).err)

    def test_a_folders_held_out_split_is_never_trained_on(self):
        for number, names in enumerate(
            [
                ("train.csv", "test.csv"),
                ("Training/a.csv", "dev/a.csv"),
                ("train-00000-of-00001.csv", "validation-00000-of-00001.csv"),
            ]
        ):
            for count, name in enumerate(names, 20):
                self.write_tickets(f"{number}/{name}", count)
            words = ["tune", FIXTURES / "bert", number, "--out", "out", "--target", "topic"]
            self.assertIn("holds the splits", self.command(*words, status=2).err)
        named = f"data.validation.path={self.folder}/0/test.csv"
        self.assertEqual(self.tune("bert", "0", "--target", "topic", "--set", named)["samples"], 20)

    def test_a_last_row_of_totals_is_no_class(self):
        rows = "text,label\n" + "".join(f"words {i},{i % 2}\n" for i in range(20))
        for last in ("Total,10", "TOTAL ,20 rows", "20,Grand total"):
            words = ["tune", FIXTURES / "bert", self.write("t.csv", rows + last), "--out", "out"]
            self.assertRegex(self.command(*words, status=2).err, "line 22.*row of totals")
        self.assertEqual(self.tune("bert", self.write("t.csv", rows + "Total,1"))["steps"], 3)

    def test_a_second_text_counts_however_late_it_first_comes(self):
        rows = [{"text": "a", "label": i % 2} for i in range(300)]
        self.write_rows(rows)
        alone = self.tune("bert", "rows.jsonl", "--dry-run")["tokens"]
        counts = set()
        for place in (0, 299):
            self.write_rows(
                r | {"text_pair": "b c"} if i == place else r for i, r in enumerate(rows)
            )
            counts.add(self.tune("bert", "rows.jsonl", "--dry-run")["tokens"])
        self.assertEqual(len(counts), 1)
        self.assertGreater(counts.pop(), alone)

    def test_no_column_of_a_pair_is_passed_over_in_silence(self):
        for column in ("label", "score", "negative_1", "negatives"):
            self.write_rows({"anchor": "a", "positive": "b", column: "0"} for _ in range(4))
            words = ["tune", FIXTURES / "bert.mean", "rows.jsonl", "--out", "out"]
            self.assertIn(f'"{column}"', self.command(*words, status=2).err)
        words = ["predict", FIXTURES / "bert.mean", FIXTURES / "triplets.jsonl"]
        self.assertIn("data.text=anchor", self.command(*words, status=2).err)
        self.assertEqual(self.command(*words, "--set", "data.text=anchor").out.count("\n"), 7)
        words[2] = self.write_tickets("t.csv", 3)
        self.assertIn('the column "body"', self.command(*words).err)

    def test_pictures(self):
        for copy in ("a", "b"):
            for picture in FIXTURES.glob("pictures/*/*.png"):
                self.write(
                    f"photos/{picture.parent.name}s/{copy}{picture.name}", picture.read_bytes()
                )
        self.assertIn("baseline_accuracy", self.tune("resnet", "photos"))
        self.assertTrue(
            json.loads((self.folder / "out/run.json").read_text())["model"]["freeze_statistics"]
        )
        ((file, label),) = self.predicted("out", "photos/boats/a0.png")
        self.assertEqual(file, "photos/boats/a0.png")
        self.assertIn(label, ["boats", "tides", "winds"])
        self.write("photos/winds/cut.png", picture.read_bytes()[:60])
        words = ["tune", FIXTURES / "vit", "photos", "--out", "other"]
        self.assertIn("cut.png", self.command(*words, status=2).err)
