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
