"""`snug tune`, from a model and a file to a run file and its results."""

import fnmatch
import json
import shutil

from chats import ChatTest, turns
from folders import PRETRAINED
from support import MIB, gpt2, measures_memory, read_safetensors, synthetic_run

ROWS = [{"messages": turns(f"the {number}", "of the")} for number in range(40)]
SHORT = "train.epochs=2"


class Tune(ChatTest):
    def setUp(self):
        super().setUp()
        self.write_rows(ROWS)

    def tune(self, *settings, flags=(), data="rows.jsonl", model="m", out="out", **keys):
        words = [word for setting in settings for word in ("--set", setting)]
        return self.command("tune", model, data, "--out", out, "--json", *flags, *words, **keys)

    def chosen(self, *settings, flags=(), **keys):
        self.last = self.tune(*settings, flags=["--dry-run", *flags], **keys)
        return self.read("out/run.json")

    def test_it_teaches_the_answer_and_says_what_it_did(self):
        result = self.tune("optimizer.lr=0.05", flags=["--full"])
        for shown in (
            "⟦of the<|im_end|>⟧",
            "36 to train on, 4 held out",
            "Maths:",
            "Time:",
            "predicted peak",
        ):
            self.assertIn(shown, result.err.partition("step 1/")[0])
        report = result.json
        self.assertLess(report["validation_loss"], report["validation_loss_before"] / 10)
        self.assertEqual(report["answer_after"], "of the")
        self.assertNotEqual(report["answer_before"], "of the")
        shutil.rmtree(self.folder / "m")
        (self.folder / "rows.jsonl").rename(self.folder / "other.jsonl")
        (self.folder / "out").rename(self.folder / "moved")
        self.assertLess(self.command("eval", "moved", "other.jsonl", "--json").json["loss"], 1)
        self.assertEqual(self.command("chat", "moved", "--prompt", "the 77").out, "of the\n")
        self.assertEqual(
            self.command("generate", "moved", "--prompt", "the 7").out, "the 7\nof the\n"
        )

    def test_its_run_file_trains_to_the_same_weights(self):
        tuned = self.tune(SHORT).json
        weights = self.weights()
        self.assertTrue((self.folder / "out/adapter/adapter_config.json").exists())
        trained = self.command("train", "out/run.json", "--overwrite", "--json").json
        self.assertEqual(self.weights(), weights)
        self.assertLess(set(trained), set(tuned))

    def test_eval_repeats_its_losses(self):
        # In bf16 a merged weight is rounded as one, and a base and its adapter each by itself.
        tuned = self.tune(SHORT, "precision=float32").json
        after = self.command("eval", "out", "--json").json
        self.assertAlmostEqual(after["loss"], tuned["validation_loss"], places=5)
        before = self.command("eval", "out", "--weights", "m", "--json").json
        self.assertAlmostEqual(before["loss"], tuned["validation_loss_before"], places=5)

    def test_choices(self):
        lora = self.chosen(flags=["--budget", "1GiB"])
        self.assertEqual([file.name for file in (self.folder / "out").iterdir()], ["run.json"])
        self.assertEqual(lora["model"]["lora"]["targets"], "all-linear")
        self.assertEqual(lora["memory"], {"budget": "1GiB"})
        self.assertEqual(lora["precision"], "auto")
        self.assertEqual((lora["train"]["keep"], lora["data"]["validation"]), ("best", 0.1))
        full = self.chosen(flags=["--full"])
        self.assertNotIn("lora", full["model"])
        self.assertLess(5 * full["optimizer"]["lr"], lora["optimizer"]["lr"])
        self.assertEqual(self.chosen("model.lora=null"), full)
        self.write_rows(ROWS * 100)
        many = self.chosen()
        self.assertEqual(self.last.json["held_out"], 200)
        self.assertLess(many["train"]["epochs"], lora["train"]["epochs"])
        self.write_rows(ROWS[:3])
        self.assertEqual(set(self.chosen()["train"]), {"batch", "epochs"})

    def test_every_norm_and_bias_of_every_family_is_spared_decay(self):
        for folder in filter(lambda path: (path / "config.json").exists(), PRETRAINED.iterdir()):
            with self.subTest(folder.name):
                shutil.rmtree(self.folder / "out", ignore_errors=True)
                prose = PRETRAINED / "prose.txt"
                self.tune("train.steps=1", flags=["--full"], model=folder, data=prose)
                patterns = self.read("out/run.json")["optimizer"]["no_decay"]
                data = self.weights()
                header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
                del header["__metadata__"]
                for name, entry in header.items():
                    spared = any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
                    self.assertEqual(spared, len(entry["shape"]) == 1, name)

    def test_the_other_choices_follow_what_is_set(self):
        run = self.chosen("train.steps=7", "data.validation=null", "optimizer.clip_norm=null")
        self.assertEqual(set(run["train"]), {"steps", "batch"})
        self.assertNotIn("clip_norm", run["optimizer"])
        self.assertEqual(self.chosen("train.patience=9")["train"]["patience"], 9)
        self.assertEqual(self.chosen("accumulation.micro_batch=16")["train"]["batch"], 16)
        self.assertEqual(self.chosen("accumulation.steps=2")["train"]["batch"], 4)
        self.tune(SHORT, out="first")
        lora = self.chosen("model.lora.path=../first/adapter")["model"]["lora"]
        self.assertEqual(list(lora), ["path"])

    def test_the_format_is_detected(self):
        files = {
            "rows.json": (json.dumps(ROWS, indent=1), "jsonl"),
            "sheet.csv": ("prompt,completion\n" + "a,b\n" * 12, "csv"),
            "no extension": (json.dumps(ROWS[0]), "jsonl"),
            "story.txt": ("Once upon a time. " * 200, "text"),
            "note.txt": ("Once upon a time. " * 3, "text"),
        }
        for name, (content, expected) in files.items():
            self.assertEqual(
                self.chosen(data=self.write(name, content))["data"]["format"], expected
            )

    def test_a_folder_of_data_may_hold_the_model_and_the_outputs(self):
        for out, flags in (("first", []), ("out", ["--dry-run"]), ("out", [])):
            result = self.tune("train.steps=1", flags=flags, data=".", out=out)
            self.assertEqual(result.json["samples"], 36)

    def test_only_rows_past_the_model_are_cut(self):
        self.assertNotIn("truncate", self.chosen()["data"])
        self.write_rows([*ROWS, {"messages": turns("a", "b " * 600)}])
        self.assertEqual(self.chosen()["data"]["sequence"], 512)
        self.assertIn("1 rows are truncated", self.last.err)

    def test_nothing_is_lost(self):
        self.tune(SHORT)
        run, weights = self.read("out/run.json"), self.weights()
        for flags in ([], ["--dry-run"]):
            self.assertIn("--overwrite", self.tune(flags=flags, status=2).json["error"])
        self.assertEqual((self.read("out/run.json"), self.weights()), (run, weights))
        loss = self.command("eval", "out", "--json").json["loss"]
        other = self.write("other.jsonl", '{"text": "a b"}\n' * 20)
        self.tune(flags=["--overwrite", "--dry-run", "--full"], data=other)
        self.assertEqual(self.read("out/run.old-1.json"), run)
        self.assertEqual(self.command("eval", "out", "--json").json["loss"], loss)
        self.assertEqual(self.tune("train.epochs=3", flags=["--resume"]).json["steps"], 27)
        refusal = self.tune(flags=["--resume", "--new-data"], data=other, status=2).json["error"]
        self.assertIn("is complete", refusal)
        self.tune(SHORT, flags=["--overwrite", "--full"])
        self.assertFalse((self.folder / "out/adapter").exists())

    def test_resuming_keeps_the_first_choices(self):
        first = self.tune(SHORT, "train.patience=null", "model.lora.rank=2").json
        run = self.read("out/run.json")
        second = self.tune("train.epochs=3", flags=["--resume"]).json
        self.assertEqual(self.read("out/run.json"), run | {"train": run["train"] | {"epochs": 3}})
        self.assertEqual(second["steps"], 27)
        self.assertEqual(second["validation_loss_before"], first["validation_loss_before"])

    def test_a_refusal_names_its_cause_and_leaves_no_folder(self):
        self.write("pairs.jsonl", json.dumps({"prompt": "a", "chosen": "b", "rejected": "c"}))
        for keys, says in (
            ({"data": "absent.jsonl"}, "absent.jsonl"),
            ({"data": "pairs.jsonl"}, "chosen"),
            ({"data": "m/model.safetensors"}, "binary"),
            ({"data": "pairs.jsonl", "out": "out/of/sight"}, "chosen"),
            ({"model": "./absent"}, "absent"),
            ({"out": "rows.jsonl"}, "no folder"),
            ({"out": "m"}, "holds the model to start from"),
            ({"flags": ["--budget", "lots"]}, "lots"),
            ({"flags": ["--budget", ""]}, "memory.budget"),
            ({"flags": ["--set", "output.dir=x"]}, "--out"),
            ({"flags": ["--set", "trian.steps=1"]}, '"train"'),
        ):
            self.assertIn(says, self.tune(status=2, **keys).json["error"])
            self.assertFalse(
                (self.folder / "out").exists() or (self.folder / "m/run.json").exists()
            )

    @measures_memory
    def test_the_budget_holds_where_reading_the_tokenizer_is_the_peak(self):
        tokenizer = self.read("m/tokenizer.json")
        vocab = tokenizer["model"]["vocab"]
        vocab |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
        vocab |= {f"{number:040}": number for number in range(len(vocab), 400_000)}
        self.write("m/tokenizer.json", tokenizer)
        out = self.disk()
        flags = ["--budget", "1MiB"]
        least = self.tune(flags=flags, out=out, status=3).json["minimum_budget_bytes"]
        result = self.tune("train.steps=2", flags=["--budget", least], out=out)
        self.assertLessEqual(result.peak, least)

    @measures_memory
    def test_it_offloads_only_if_the_budget_needs_it(self):
        model = gpt2(n_layer=8, n_embd=256, n_head=4, n_positions=32)
        self.snug("train", synthetic_run(model, batch=1, steps=1), "output.dir=base")
        self.write_rows([{"prompt": "a", "completion": "b"}] * 12)

        def tune(budget, **keys):
            flags = ["--full", "--overwrite", "--budget", budget]
            return self.tune("train.steps=2", flags=flags, model="base", out=out, **keys)

        out = self.disk()
        least = tune("1MiB", status=3).json["minimum_budget_bytes"]
        learned = []
        for budget, offloads in ((least, True), (256 * MIB, False)):
            result = tune(budget)
            self.assertLessEqual(result.peak, budget)
            self.assertEqual(result.json["offload_bytes"] > 0, offloads)
            self.assertIn("answer_after", result.json)
            self.assertLessEqual(self.command("generate", out, "--prompt", "a").peak, budget)
            learned.append(read_safetensors(out / "model.safetensors")[1]["transformer.ln_f.bias"])
        for tight, ample in zip(*learned, strict=True):
            self.assertAlmostEqual(tight, ample, places=5)
