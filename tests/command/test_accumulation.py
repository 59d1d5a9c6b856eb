"""Accumulation equals the big batch, and a schedule changes the batch between updates."""

import json
import math
import random

from support import (
    NOWHERE,
    OUT,
    OVERWRITE,
    CommandTest,
    gpt2,
    linear,
    npy,
    sequential,
    synthetic_run,
)

# Adam would hide a wrong scale.
SGD = {"type": "sgd", "lr": 0.1, "momentum": 0.9}


def schedule(name, **options):
    return [f"accumulation.schedule={name}", f"accumulation.options={json.dumps(options)}"]


class EqualsTheBigBatch(CommandTest):
    def assert_any_split_learns_the_same(self, run):
        whole = self.learned(run, "accumulation.micro_batch=12")
        for micro_batch in (1, 2, 5, 7, 11):
            self.assertEqual(self.learned(run, f"accumulation.micro_batch={micro_batch}"), whole)

    def test_a_cnn_with_dropout(self):
        conv = {"type": "conv2d", "out": 4, "kernel": 3}
        norm = {"type": "group_norm", "groups": 2}
        model = sequential([2, 6, 6], conv, norm, "gelu", "dropout", "flatten", linear(3))
        for mode in ("mean", "sum"):
            optimizer = SGD | {"clip_norm": 0.5}
            self.assert_any_split_learns_the_same(
                synthetic_run(model, 12, 4, optimizer=optimizer, accumulation={"mode": mode})
            )

    def test_a_transformer_with_dropout_on_rows_of_any_length(self):
        draw = random.Random(0)

        def words():
            return "".join(draw.choices("abc ", k=int(2 ** draw.uniform(0, 6))))

        self.write_rows({"prompt": words(), "completion": words()} for _ in range(30))
        model = gpt2(n_layer=2, n_embd=16, n_head=2, n_positions=128)
        data = {"format": "jsonl", "path": "rows.jsonl"}
        self.assert_any_split_learns_the_same(synthetic_run(model, 12, 4, optimizer=SGD, data=data))

    def test_targets_are_counted_after_the_shift(self):
        model = gpt2(n_layer=1, n_embd=8, n_head=1, vocab_size=8, initializer_range=0)
        self.write("text", "\1\2\3\4\5")
        self.write_rows([{"text": "\1\2\3\4\5"}])
        for data in (
            {"format": "text", "path": "text", "sequence": 4},
            {"format": "jsonl", "path": "rows.jsonl", "sequence": 16},
        ):
            loss = self.snug("train", synthetic_run(model, steps=1, data=data), NOWHERE).json[
                "loss"
            ]
            self.assertAlmostEqual(loss, math.log(8), places=6)


class Schedules(CommandTest):
    def train(self, *settings, batch=4, steps=8):
        run = synthetic_run(batch=batch, steps=steps, optimizer={"lr": 0.5})
        self.snug("train", run, OUT, "data.samples=10000", *settings, **OVERWRITE)
        return self.metrics("samples")

    def test_rules_count_samples_or_micro_batches(self):
        rules = schedule("rules", rules=[{"after": 5, "micro_batches": 4}, {"micro_batches": 2}])
        self.assertEqual(self.train(*rules, "accumulation.micro_batch=3"), [6] * 5 + [12] * 3)
        self.refused(synthetic_run(), *rules, says="accumulation.micro_batch")

    def test_the_rate_can_follow_the_batch(self):
        ramp = schedule("ramp", target=64, updates=2, growth="geometric")
        for scale, rates in (("none", [0.5] * 3), ("linear", [0.5, 2, 8]), ("sqrt", [0.5, 1, 2])):
            batches = self.train(*ramp, f"accumulation.scale_lr={scale}", steps=3)
            self.assertEqual((batches, self.metrics("lr")), ([4, 16, 64], rates))

    def test_a_run_of_epochs_decays_by_the_data_seen(self):
        epochs = ["data.samples=16", 'train={"epochs": 2, "batch": 4}', "optimizer.schedule=linear"]
        batches = self.train(*schedule("rules", rules=[{"after": 2, "batch": 12}]), *epochs)
        self.assertEqual(batches, [4, 4, 8, 12, 4])
        self.assertEqual(self.metrics("lr"), [left / 64 for left in (32, 28, 24, 16, 4)])

    def test_the_micro_batch_does_not_change_what_noise_scale_decides(self):
        draw = random.Random(0)
        targets = [draw.gauss(0, 1) for _ in range(4096)]
        self.write("x.npy", npy([1] * 4096, (4096, 1)))
        self.write("y.npy", npy([3 + y for y in targets], (4096, 1)))
        run = synthetic_run(sequential([1], linear(1)), batch=8, steps=100, loss="mse")
        run["data"] = {"format": "npy", "inputs": "x.npy", "targets": "y.npy"}
        settings = [*schedule("noise_scale", window=10, max_batch=64), "optimizer.lr=0.05", OUT]
        decisions = []
        for micro_batch in ("auto", 1, 3, 8):
            self.snug(
                "train", run, *settings, f"accumulation.micro_batch={micro_batch}", **OVERWRITE
            )
            decisions.append(self.metrics("samples"))
        self.assertEqual(decisions[1:], decisions[:1] * 3)
        self.assertEqual((decisions[0][15], max(decisions[0])), (8, 64))

    def test_a_probe_does_not_split_batch_norm_unasked(self):
        run = synthetic_run(sequential([4], linear(4), "batch_norm"))
        noise = schedule("noise_scale", probe=4)
        self.refused(run, *noise, says="a divisor of 4")
        self.assertIn(
            "batch norm", self.snug("train", run, *noise, "accumulation.micro_batch=4").err
        )
