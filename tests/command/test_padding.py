"""Rows of mixed lengths are sorted and split, which saves padding and changes no bit."""

import random
import struct

from folders import PRETRAINED
from support import NOWHERE, OUT, RESUME, CommandTest, gpt2, measures_memory, synthetic_run

LENGTHS = {
    "log-normal": lambda draw, row: min(int(draw.lognormvariate(3, 1)) + 1, 300),
    "uniform": lambda draw, row: draw.randint(1, 120),
    "bimodal": lambda draw, row: draw.randint(*draw.choice([(2, 9), (90, 110)])),
    "one outlier": lambda draw, row: 500 if row == 7 else draw.randint(10, 14),
}


class Padding(CommandTest):
    def job(self, lengths, model=None, batch=8):
        """Each row has so many positions."""
        draw = random.Random(1)
        self.write_rows({"text": "".join(draw.choices("abc ", k=n + 1))} for n in lengths)
        data = {"format": "jsonl", "path": "rows.jsonl", "validation": {"path": "rows.jsonl"}}
        model = model or gpt2(n_layer=1, n_embd=8, n_head=1, n_positions=512)
        return synthetic_run(model, data=data, threads=1, train={"epochs": 1, "batch": batch})

    def test_at_most_a_quarter_of_the_positions_is_padding(self):
        for name, length in LENGTHS.items():
            draw = random.Random(name)
            lengths = [length(draw, row) for row in range(48)]
            for batch, micro in ((1, "auto"), (2, "auto"), (8, "auto"), (8, 8), (16, 5), (48, 48)):
                with self.subTest(name, batch=batch, micro=micro):
                    job = self.job(lengths, batch=batch)
                    pin = f"accumulation.micro_batch={micro}"
                    result = self.snug("train", job, NOWHERE, pin).json
                    for prefix in ("", "validation_"):
                        computed = result[f"{prefix}computed_positions"]
                        padded = result[f"{prefix}padded_positions"]
                        self.assertEqual(computed - padded, sum(lengths))
                        self.assertLessEqual(4 * padded, computed)

    def test_each_family_learns_what_it_would_from_padded_arrays(self):
        """With dropout too, whose masks follow a row wherever it is sorted to."""
        lengths = [3, 14, 1, 9, 13, 2, 12, 5] * 2
        for folder in sorted(path.parent for path in PRETRAINED.glob("*/config.json")):
            with self.subTest(folder.name):
                drop = "attn_pdrop" if folder.name == "gpt2" else "attention_dropout"
                config = {"snug_tokenizer": "bytes", "eos_token_id": None, drop: 0.3}
                job = self.job(
                    lengths, {"type": "transformer", "path": str(folder), "config": config}
                )
                job["optimizer"] = {"type": "sgd", "lr": 0.5}
                rows = self.learned(job, "accumulation.micro_batch=3")
                self.write_arrays(14)
                arrays = self.learned(job, 'data={"format": "npy", "inputs": "x", "targets": "y"}')
                for name, values in rows.items():
                    gap = max(abs(a - b) for a, b in zip(values, arrays[name], strict=True))
                    self.assertLess(gap, 1e-4, name)

    def test_micro_batches_and_threads_change_no_bit(self):
        draw = random.Random(2)
        lengths = [LENGTHS["log-normal"](draw, row) for row in range(24)]
        job = self.job(lengths, gpt2(n_layer=2, n_embd=32, n_head=2, n_positions=300), batch=12)
        job["optimizer"] = {"clip_norm": 0.1}

        def result(*settings):
            weights = self.learned(job, *settings)
            updates = [(line.get("loss"), line.get("gradient_norm")) for line in self.metrics()]
            return weights, updates, self.last.json["validation_loss"]

        for precision in ("precision=float32", "precision=bf16"):
            expected = result(precision)
            for micro, threads in ((1, 2), (5, 3), (12, 2)):
                cut = f"accumulation.micro_batch={micro}", f"threads={threads}"
                self.assertEqual(result(precision, *cut), expected, (precision, cut))

    def write_arrays(self, width):
        lines = (self.folder / "rows.jsonl").read_bytes().splitlines()
        texts = [list(line.split(b'"')[3]) for line in lines]
        header = f"{{'descr': '<i4', 'fortran_order': False, 'shape': {len(texts), width}}}\n"
        for name, part, padding in (("x", slice(-1), 0), ("y", slice(1, None), -100)):
            ids = [id for text in texts for id in (text[part] + [padding] * width)[:width]]
            body = struct.pack(f"<H{len(header)}s{len(ids)}i", len(header), header.encode(), *ids)
            self.write(name, b"\x93NUMPY\1\0" + body)

    def test_the_bits_depend_on_neither_prefetch_nor_strategy_nor_resuming(self):
        job = self.job(list(range(1, 41))) | {"accumulation": {"micro_batch": 8}}
        expected = self.learned(job)
        for setting in ("data.prefetch=0", "data.prefetch=1", "checkpointing.strategy=sqrt"):
            self.assertEqual(self.learned(job, setting), expected, setting)
        straight = self.weights()
        self.learned(job | {"train": {"steps": 2, "batch": 8}})
        self.snug("train", job, OUT, **RESUME)
        self.assertEqual(self.weights(), straight)

    @measures_memory
    def test_a_budget_without_room_for_the_gradients_still_trains(self):
        job = self.job([2, 8], gpt2(n_layer=8, n_embd=256, n_head=1, n_positions=8), batch=2)
        roomy = self.snug("train", job, NOWHERE)
        self.assertEqual(roomy.json["padded_positions"], 0)
        least = self.minimum(job, NOWHERE)
        self.assertLess(least, roomy.json["predicted_peak_bytes"])
        offload = f"memory.offload.dir={self.disk()}"
        pinned = job | {"accumulation": {"micro_batch": 2}}
        self.assertEqual(
            self.learned(pinned, f"memory.budget={least}", offload), self.learned(pinned)
        )
        tight = self.snug("train", job, NOWHERE, f"memory.budget={least}")
        self.assertEqual(tight.json["padded_positions"], 6)
        self.assertIn("padded to the longest", tight.err)
