"""Classifiers and embedding models, against what Transformers computes for tiny ones."""

import json

from classifiers import CLASSIFIERS, EMBEDDERS, FIXTURES, ROWS, ClassifierTest, expected_of, run_of
from support import MIB, OUT, measures_memory, read_safetensors


class AsInTransformers(ClassifierTest):
    def assert_near(self, found, expected, name):
        largest = max(map(abs, expected))
        error = max(abs(a - b) for a, b in zip(found, expected, strict=True))
        self.assertLessEqual(error, 1e-4 * largest, name)

    def test_ids(self):
        for name in ("bert", "distilbert", "roberta", "llama"):
            rows = self.snug("inspect", run_of(name), flags=["--rows", 6]).json["rows"]
            self.assertEqual([row["ids"] for row in rows], expected_of(name)["ids"], name)
            self.assertEqual([row["label"] for row in rows], [row["label"] for row in ROWS])

    def test_every_gradient(self):
        rate = 1024  # so that a weight's own rounding is nothing beside its step
        for name in CLASSIFIERS + EMBEDDERS:
            run = run_of(name) | {"optimizer": {"type": "sgd", "lr": rate}}
            start = read_safetensors(FIXTURES / run["model"]["path"] / "model.safetensors")[1]
            # One sample at a time, unless batch norm must see them all.
            split = [] if name in ("resnet", "resnet.basic") else ["accumulation.micro_batch=1"]
            moved = self.learned(run, "train.steps=1", "train.batch=6", *split)
            expected = read_safetensors(FIXTURES / f"{name}.gradients.safetensors")[1]
            largest = max(max(map(abs, each)) for each in expected.values())
            for key, gradient in expected.items():
                found = [(a - b) / rate for a, b in zip(start[key], moved[key], strict=True)]
                if max(map(abs, gradient)) > 1e-9:
                    self.assert_near(found, gradient, f"{name}: {key}")
                else:  # a bias of the keys has none
                    self.assertLess(max(map(abs, found)), 1e-6 * largest, f"{name}: {key}")

    def test_ten_updates(self):
        for name in CLASSIFIERS + EMBEDDERS:
            weights = self.learned(run_of(name))
            self.assert_near(self.metrics("loss"), expected_of(name)["losses"], name)
            expected = read_safetensors(FIXTURES / f"{name}.trained.safetensors")[1]
            self.assertEqual(weights.keys(), expected.keys(), name)
            for key, values in expected.items():
                self.assert_near(weights[key], values, f"{name}: {key}")

    def test_predictions_of_a_folder(self):
        for name in CLASSIFIERS[:-1]:
            data = run_of(name)["data"]["path"]
            table = self.command("predict", FIXTURES / name, data, "--probabilities", "--json").json
            self.assertEqual(table["columns"][-1], "probability_wind")
            for row, expected in zip(
                table["rows"], expected_of(name)["probabilities"], strict=True
            ):
                self.assert_near(row[-3:], expected, name)
                self.assertEqual(row[-4], ROWS[2 * expected.index(max(expected))]["label"])

    def test_a_folder_with_only_a_vocabulary(self):
        tokenizer = self.copy("bert") / "tokenizer.json"
        self.write("m/vocab.txt", "\n".join(json.loads(tokenizer.read_text())["model"]["vocab"]))
        tokenizer.unlink()
        self.assertEqual(self.learned(run_of("bert"), "model.path=m"), self.learned(run_of("bert")))

    def test_vectors_of_a_folder(self):
        texts = self.write("texts.txt", "".join(row["text"] + "\n" for row in ROWS))
        for name in EMBEDDERS:
            table = self.command("predict", FIXTURES / name, texts, "--json").json
            self.assertEqual(table["columns"][:2], ["embedding_0", "embedding_1"])
            for row, expected in zip(table["rows"], expected_of(name)["vectors"], strict=True):
                self.assert_near(row, expected, name)


class SameResults(ClassifierTest):
    DROPOUT = (
        "model.config.hidden_dropout_prob=0.2",
        "model.config.attention_probs_dropout_prob=0.2",
        "train.batch=6",
        "train.steps=2",
    )

    def test_micro_batches_give_the_whole_batchs_update(self):
        for name in ("bert.mean", "bert", "vit", "resnet.frozen"):
            settings = self.DROPOUT[2:] if name == "resnet.frozen" else self.DROPOUT
            whole = self.learned(run_of(name), *settings)
            for size in (1, 4):
                split = f"accumulation.micro_batch={size}"
                self.assertEqual(self.learned(run_of(name), *settings, split, "threads=3"), whole)

    def test_both_passes_of_an_embedding_model_drop_the_same(self):
        """Only then does a small step lower that update's own loss by its rate times |g|²."""
        run = run_of("bert.mean") | {"optimizer": {"type": "sgd", "lr": 1e-4, "clip_norm": 1e9}}
        self.learned(run, *self.DROPOUT, "train.steps=1")
        (first,) = self.metrics()
        moved = ["model.path=out", "output.dir=next"]
        self.snug("train", run, *self.DROPOUT, "train.steps=1", *moved)
        fall = first["loss"] - self.metrics("loss", "next")[0]
        self.assertAlmostEqual(fall / (1e-4 * first["gradient_norm"] ** 2), 1, delta=0.03)

    def test_resuming_repeats_the_flips_and_crops(self):
        run = run_of("resnet.frozen") | {"train": {"steps": 6, "batch": 4}}
        run["data"] |= {"shuffle": True, "augment": ["flip", "crop"]}
        self.snug("train", run, "output.dir=straight", "data.prefetch=0")
        self.snug("train", run, OUT, "train.steps=3")
        self.snug("train", run, OUT, flags=["--resume"])
        self.assert_ends_as("straight")
        self.assertNotEqual(self.learned(run), self.learned(run, "data.augment=[]"))

    @measures_memory
    def test_in_the_least_budget_with_and_without_a_disk(self):
        config = {"model_type": "bert", "vocab_size": 4200, "hidden_size": 192}
        config |= {"num_hidden_layers": 2, "intermediate_size": 768}
        for task, batch in (("classify", 6), ("embed", 700)):
            length = 4 if task == "embed" else 200
            run = {
                "threads": 2,
                "model": {"type": "transformer", "task": task, "config": config},
                "data": {"format": "synthetic", "samples": batch, "sequence": length},
                "train": {"steps": 1, "batch": batch},
            }
            self.snug("train", run, f"output.dir={task}")
            for more in ([], [f"memory.offload.dir={self.disk()}"]):
                least = self.minimum(run, *more, OUT, verb="plan")
                self.train_within(run, least + MIB, *more, OUT)
                self.assertEqual(self.weights(), self.weights(task))
