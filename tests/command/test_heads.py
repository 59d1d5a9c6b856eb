"""What a model takes from its data: its classes, its head and its sizes."""

import json

from classifiers import FIXTURES, ROWS, ClassifierTest, run_of
from support import OUT, read_safetensors


class Heads(ClassifierTest):
    def labels(self, folder="out"):
        return list(
            json.loads((self.folder / folder / "config.json").read_text())["id2label"].values()
        )

    def head_after(self, labels, *settings):
        self.write_rows(row | {"label": labels[i % len(labels)]} for i, row in enumerate(ROWS))
        settings = ("data.path=rows.jsonl", "optimizer.lr=0", "train.steps=1", *settings)
        return self.learned(run_of("bert"), *settings)["classifier.weight"]

    def test_one_for_the_same_classes_is_kept(self):
        stored = read_safetensors(FIXTURES / "bert/model.safetensors")[1]["classifier.weight"]
        for labels in (["wind", "tide", "boat"], ["wind", "boat"]):
            self.assertEqual(self.head_after(labels), stored)
            self.assertEqual(self.labels(), ["boat", "tide", "wind"])
        self.assertEqual(self.head_after([2, 1, 0]), stored)
        self.assertEqual(self.labels(), ["boat", "tide", "wind"])

    def test_numbers_stand_for_named_classes(self):
        self.head_after([1, 0], 'model.config.id2label={"0": "no", "1": "yes"}')
        self.assertEqual(self.labels(), ["no", "yes"])
        by_number = self.command("eval", "out", "rows.jsonl", "--json").json["loss"]
        self.write_rows(row | {"label": ["yes", "no"][i % 2]} for i, row in enumerate(ROWS))
        self.assertEqual(
            self.command("eval", "out", "rows.jsonl", "--json").json["loss"], by_number
        )

    def test_a_decoders_output_pads_as_its_tokenizer_does(self):
        for name in ("gpt2", "smollm3", "qwen3"):
            folder = FIXTURES.parent / "pretrained" / name
            self.learned(run_of("bert"), f"model.path={folder}", "model.task=classify")
            config, tokenizer = (
                json.loads((self.folder / f"out/{file}.json").read_text())
                for file in ("config", "tokenizer_config")
            )
            pad = self.write("pad.txt", tokenizer["pad_token"])
            self.assertIn(
                config["pad_token_id"], self.command("tokenize", "out", pad, "--json").json["ids"]
            )

    def test_other_classes_get_a_new_one_even_if_they_are_as_many(self):
        stored = read_safetensors(FIXTURES / "bert/model.safetensors")[1]["classifier.weight"]
        for labels in (["a", "b", "c"], ["a", "boat"]):
            self.assertNotEqual(self.head_after(labels)[:24], stored[:24])
            self.assertEqual(self.labels(), labels)
            self.assertIn("a new one", self.last.err)

    def test_one_of_thousands_of_classes_is_replaced(self):
        config = json.loads((self.copy("vit") / "config.json").read_text())
        self.write("m/config.json", config | {"id2label": {i: f"a {i}" for i in range(21_843)}})
        self.learned(run_of("vit"), "model.path=m")
        self.assertIn("21843 other classes", self.last.err)
        self.assertEqual(self.labels(), ["boat", "tide", "wind"])

    def test_any_model_of_text_takes_one(self):
        pretrained = FIXTURES.parent / "pretrained"
        for folder in (FIXTURES / "bert.mean", pretrained / "gpt2", pretrained / "llama3"):
            self.learned(run_of("bert"), f"model.path={folder}", "model.task=classify")
            self.assertEqual(self.labels(), ["boat", "tide", "wind"])
            self.assertFalse((self.folder / "out/modules.json").exists())
            self.assertEqual(len(self.predicted("out", run_of("bert")["data"]["path"])), 6)

    def test_a_model_without_one_does_not_predict(self):
        data = run_of("bert")["data"]["path"]
        words = [FIXTURES / "bert.mean", data, "--set", "model.task=classify"]
        for verb in ("predict", "eval"):
            self.assertIn("has no head", self.command(verb, *words, status=2).err)

    def test_lora_trains_it_and_resumes(self):
        for name in ("bert", "roberta", "vit", "resnet.frozen", "bert.mean"):
            run = run_of(name)
            run["model"]["lora"] = {"rank": 2, "targets": "all-linear"}
            self.snug("train", run, f"output.dir={name}", "train.steps=4")
            self.snug("train", run, OUT, "train.steps=2", flags=["--overwrite"])
            self.snug("train", run, OUT, "train.steps=4", flags=["--resume"])
            self.assert_ends_as(name)
            adapter = read_safetensors(self.folder / "out/adapter/adapter_model.safetensors")[1]
            self.assertEqual(any(".classifier." in key for key in adapter), name != "bert.mean")
            run["data"]["validation"] = {"path": run["data"]["path"]}
            merged = self.snug("eval", run, OUT).json["loss"]
            apart = self.snug("eval", run, "model.lora.path=out/adapter", "output.dir=false")
            self.assertAlmostEqual(apart.json["loss"], merged, delta=1e-4, msg=name)

    def test_an_adapter_brings_its_own_to_a_base_without_one(self):
        task = "model.task=classify"
        self.learned(run_of("bert"), f"model.path={FIXTURES}/bert.mean", task, "model.lora={}")
        base = ["--set", task, "--set", "model.lora.path=out/adapter"]
        data = run_of("bert")["data"]["path"]
        apart = self.command("predict", FIXTURES / "bert.mean", data, *base, "--json").json
        self.assertEqual(apart["rows"], self.predicted("out", data))


class Refusals(ClassifierTest):
    def test_name_their_cause(self):
        for name, setting, says in [
            ("bert", "model.task=language", 'is for "classify" or "embed"'),
            ("vit", "model.task=embed", 'is for "classify"'),
            ("vit", "data.format=jsonl", "not for a model of images"),
            ("bert", "data.format=images", "not for a model of text"),
            ("bert", "data.format=text", 'is for model.task "language"'),
            ("bert", "model.freeze_statistics=true", "has none"),
            ("bert", "model.config.num_labels=5", "the data has 3 classes"),
            ("bert", "model.config.is_decoder=true", "not implemented"),
            ("bert", "data.sequence=8", "data.truncate"),
            ("bert.mean", "data.text=anchor", "must name 2 or 3"),
            ("bert.mean", "accumulation.schedule=noise_scale", "has no parts"),
        ]:
            self.refused(run_of(name), setting, OUT, says=says)

    def test_a_pooling_that_snug_lacks(self):
        folder = self.copy("bert.mean")
        self.write("m/1_Pooling/config.json", {"pooling_mode_max_tokens": True})
        self.refused(run_of("bert.mean"), f"model.path={folder}", says='pools by "max"')
        self.write("m/modules.json", '[{"type": "sentence_transformers.models.Dense"}]')
        self.refused(run_of("bert.mean"), f"model.path={folder}", says="Dense")


class SizesFromTheData(ClassifierTest):
    LAYERS = ({"type": "linear", "out": 4}, {"type": "linear"})

    def test_of_a_table_outlive_it(self):
        table = self.write("t.csv", "size,kind,y\n1,a,u\n2,b,v\n3,c,w\n4,a,u\n")
        run = {
            "model": {"type": "sequential", "layers": self.LAYERS},
            "data": {"format": "csv", "path": "t.csv", "target": "y"},
            "train": {"steps": 2},
        }
        weights = self.learned(run)
        self.assertEqual((len(weights["0.weight"]), len(weights["1.bias"])), (4 * 4, 3))
        table.unlink()
        self.assertIn(self.predicted("out", self.write("n.csv", "kind,size\nb,2\n"))[0][0], "uvw")
        run["data"] = {"format": "synthetic", "samples": 4}
        self.refused(run, says="model.input is required")
        self.refused(run, "model.input=[3]", says="model.layers[1].out is required")

    def test_of_pictures(self):
        layers = [{"type": "flatten"}, *self.LAYERS]
        run = run_of("vit") | {
            "model": {"type": "sequential", "input": [1, 5, 4], "layers": layers}
        }
        self.assertEqual(len(self.learned(run)["2.bias"]), 3)
        for _, label in self.predicted("out", FIXTURES / "pictures/tide"):
            self.assertIn(label, ["boat", "tide", "wind"])

    def test_a_regression_is_scored_in_its_targets_units(self):
        self.write("t.csv", "x,y\n" + "".join(f"{i},{1000 * i}\n" for i in range(8)))
        data = {"format": "csv", "path": "t.csv", "target": "y", "validation": {"path": "t.csv"}}
        run = {"model": {"type": "sequential", "layers": self.LAYERS}, "data": data, "loss": "mse"}
        report = self.snug("train", run, OUT, "train.steps=5").json
        errors = [(y - 1000 * i) ** 2 for i, (y,) in enumerate(self.predicted("out", "t.csv"))]
        self.assertAlmostEqual(report["validation_rmse"], (sum(errors) / 8) ** 0.5, delta=0.1)
        self.assertAlmostEqual(report["validation_r2"], 1 - sum(errors) / 42e6, delta=1e-4)
