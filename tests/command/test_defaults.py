"""A run file that says little still trains well."""

import random

from folders import FolderTest
from support import NOWHERE, OUT, CommandTest, gpt2, linear, npy, sequential, synthetic_run


class Rates(FolderTest):
    def rate(self, *settings):
        self.train(*settings)
        return self.metrics("lr")[0]

    def test_only_a_full_fine_tune_gets_the_lower_one(self):
        self.assertEqual(self.rate(), 5e-5)
        self.assertEqual(self.rate("optimizer.lr=0.002"), 0.002)
        self.assertEqual(self.rate("model.lora={}"), 0.001)
        self.job["model"] = gpt2(n_layer=1, n_embd=8, n_head=1)
        self.assertEqual(self.rate(), 0.001)

    def test_each_optimizer_has_its_own(self):
        for kind, full, lora in (
            ("sgd", 1e-3, 1e-3),
            ("adamw8bit", 5e-5, 1e-3),
            ("adafactor", 5e-4, 1e-2),
            ("lion", 5e-6, 1e-4),
        ):
            self.assertAlmostEqual(self.rate(f"optimizer.type={kind}"), full, places=12)
            self.assertEqual(self.rate(f"optimizer.type={kind}", "model.lora={}"), lora)


class Sequences(CommandTest):
    def test_the_longest_row_sets_the_length(self):
        self.write_rows({"text": "x" * length} for length in (5, 21, 9))
        model = gpt2(n_layer=1, n_embd=8, n_head=1, n_positions=4096)
        run = synthetic_run(model, data={"format": "jsonl", "path": "rows.jsonl"})
        peaks = [
            self.snug("plan", run, f"data.sequence={length}").json["activation_peak_bytes"]
            for length in ("null", 20, 4096)
        ]
        self.assertEqual(peaks[0], peaks[1])
        self.assertLess(peaks[0], peaks[2])

    def test_targets_that_are_not_shifted_are_refused(self):
        self.write("x.npy", npy([(7 * i) % 256 for i in range(64)], (4, 16)))
        data = {"format": "npy", "inputs": "x.npy", "targets": "x.npy"}
        self.refused(synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=1), data=data), says="targets")


class Tables(CommandTest):
    def run_on(self, rows, *layers, **more):
        self.write("t.csv", "x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
        data = {"format": "csv", "path": "t.csv", "target": "y", "validation": 0.2}
        model = sequential([1], linear(16), "tanh", linear(1), *layers)
        return synthetic_run(model, steps=400, data=data, optimizer={"lr": 0.02}, **more)

    def predict(self, run, inputs, *flags):
        self.write("new.csv", "x\n" + "".join(f"{x}\n" for x in inputs))
        return self.snug("predict", run, OUT, flags=["new.csv", *flags]).json["rows"]

    def test_regression_learns_alike_and_answers_in_any_unit(self):
        draw = random.Random(0)
        rows = [(x, 0.05 * x + draw.gauss(0, 0.1)) for x in range(100, 200)]
        results = []
        for unit in (1, 1000):
            run = self.run_on([(unit * x, unit * y) for x, y in rows], loss="mse")
            self.learned(run)
            ((predicted,),) = self.predict(run, [unit * 150])
            self.assertEqual(
                self.snug("eval", run, OUT).json["loss"], self.last.json["validation_loss"]
            )
            results.append((predicted / unit, self.last.json["validation_loss"] / unit**2))
        self.assertAlmostEqual(results[0][0], 7.5, delta=0.2)
        for small, large in zip(*results, strict=True):
            self.assertAlmostEqual(small, large, delta=1e-3)

    def test_a_final_sigmoid_gets_the_targets_as_they_are(self):
        run = self.run_on([(x, 0.2 + x / 200) for x in range(100)], "sigmoid", loss="mse")
        self.learned(run)
        self.assertAlmostEqual(self.predict(run, [20])[0][0], 0.3, delta=0.03)

    def test_a_final_relu_gets_them_scaled_but_not_shifted(self):
        run = self.run_on([(x, 50 * x - 5800) for x in range(170, 230)], "relu", loss="mse")
        self.learned(run)
        self.assertAlmostEqual(self.predict(run, [220])[0][0], 5200, delta=100)

    def test_a_target_of_zeros_and_ones_is_predicted_as_such(self):
        run = self.run_on([(x, int(x > 50)) for x in range(100)], loss="bce_with_logits")
        self.learned(run)
        self.assertEqual(self.predict(run, [3, 97]), [[0], [1]])
        low, high = self.predict(run, [3, 97], "--probabilities")
        self.assertLess(low[-1], 0.1)
        self.assertTrue(0.9 < high[-1] <= 1)

    def test_a_loss_on_logits_is_not_given_probabilities(self):
        run = self.run_on([(x, x % 2) for x in range(9)], "sigmoid", loss="bce_with_logits")
        self.refused(run, NOWHERE, says="sigmoid")

    def test_a_file_without_names_must_leave_no_doubt_about_its_columns(self):
        self.write("t.csv", "id,x,z,y\n1,1,2,10\n2,3,4,20\n3,5,7,30\n")
        data = {"format": "csv", "path": "t.csv", "target": -1, "ignore": ["id"]}
        run = synthetic_run(sequential([2], linear(1)), data=data, loss="mse")
        self.learned(run)
        self.write("bare.csv", "9,1,2\n")
        self.refused(run, OUT, says="header", verb="predict", flags=["bare.csv"])
