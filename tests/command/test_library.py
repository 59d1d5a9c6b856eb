"""The command and a host of the library are clients of one trainer, so they give the same bits."""

import subprocess
from pathlib import Path

from folders import PRETRAINED, TEXT
from support import CONV, SNUG, CommandTest, linear, sequential, synthetic_run

HOST = Path(SNUG).with_name("run_file_host")
TUNED = {"type": "transformer", "path": str(PRETRAINED / "llama"), "lora": {"rank": 2}}


class SameBits(CommandTest):
    def assert_same_folder(self, run, **data):
        run = run | {"data": run["data"] | {"validation": 0.2} | data}
        trained = self.snug("train", run).json
        words = [HOST, self.folder / "run.json", self.folder / "host"]
        loss = subprocess.run(words, text=True, stdout=subprocess.PIPE, check=True).stdout
        self.assertEqual(float(loss), trained["validation_loss"])

        def files(name):
            found = [path for path in (self.folder / name).rglob("*") if path.is_file()]
            return {str(path.relative_to(self.folder / name)): path.read_bytes() for path in found}

        own = ("metrics.jsonl", "snug_run.json", "snapshots/")
        expected = {name: data for name, data in files("out").items() if not name.startswith(own)}
        self.assertEqual(files("host"), expected)

    def job(self, model, **more):
        return synthetic_run(model, batch=4, steps=7, output={"dir": "out"}) | more

    def test_a_cnn_with_dropout_a_decaying_rate_and_clipping(self):
        model = sequential([3, 6, 6], CONV, "batch_norm", "relu", "dropout", "flatten", linear(3))
        optimizer = {"schedule": "cosine", "warmup_steps": 2, "clip_norm": 0.5}
        self.assert_same_folder(self.job(model, optimizer=optimizer), samples=23)

    def test_a_standardised_table_over_epochs_with_a_growing_batch(self):
        self.write("t.csv", "a,b,y\n" + "".join(f"{i},{i * i % 7},{90 * i}\n" for i in range(40)))
        rules = {"schedule": "rules", "options": {"rules": [{"after": 3, "batch": 9}]}}
        run = self.job(
            sequential([2], linear(8), "tanh", linear(1)),
            data={"format": "csv", "path": "t.csv", "target": "y"},
            loss="mse",
            train={"epochs": 3, "batch": 4},
            accumulation=rules | {"scale_lr": "sqrt"},
        )
        self.assert_same_folder(run)

    def test_lora_on_a_bf16_base_with_rows_of_several_lengths(self):
        self.write_rows({"prompt": f"{i}:", "completion": " the" * (1 + 3 * i)} for i in range(20))
        data = {"format": "jsonl", "path": "rows.jsonl"}
        self.assert_same_folder(self.job(TUNED, data=data))

    def test_a_whole_model_on_text(self):
        model = {"type": "transformer", "path": str(PRETRAINED / "gpt2")}
        self.assert_same_folder(self.job(model, data=TEXT))
