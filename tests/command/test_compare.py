"""snug compare."""

from itertools import pairwise

from recordings import WIDE
from support import MIB, OUT, CommandTest, measures_memory, synthetic_run


@measures_memory
class Compare(CommandTest):
    def test_each_row_is_what_the_run_would_get(self):
        budget = self.minimum(WIDE) + 8 * MIB
        own = [f"memory.budget={budget}", "checkpointing.costs=shapes"]
        result = self.snug("compare", WIDE, *own).json
        plugins = self.command("plugins", "--json").json["plugins"]
        names = [plugin["name"] for plugin in plugins if plugin["kind"] == "checkpointing"]
        rows = {row["name"]: row for row in result["strategies"]}
        self.assertEqual(list(rows), ["auto", *sorted(names)])
        self.assertIn('"layers"', rows["selective"]["error"])
        self.assertGreater(rows["none"]["minimum_budget_bytes"], budget)
        for row in (rows["optimal"], result["budgets"][-1]):
            settings = [
                f"memory.budget={row['budget_bytes']}",
                f"checkpointing.strategy={row['name']}",
            ]
            plan = self.snug("plan", WIDE, *settings).json
            self.assertAlmostEqual(
                row["predicted_peak_bytes"], plan["predicted_peak_bytes"], delta=4 * MIB
            )
            self.assertAlmostEqual(row["extra_compute"], plan["extra_compute"], delta=0.06)

        sweep = result["budgets"]
        self.assertIn(budget, [row["budget_bytes"] for row in sweep])
        for less, more in pairwise(sweep):
            self.assertLess(less["budget_bytes"], more["budget_bytes"])
            self.assertLessEqual(less["predicted_peak_bytes"], less["budget_bytes"])
        self.assertGreater(sweep[0]["extra_compute"], 0.1)
        self.assertEqual(sweep[-1]["extra_compute"], 0)
        seconds = {row["budget_bytes"]: row["predicted_step_seconds"] for row in sweep}
        gain = 1 - seconds[min(budget + 256 * MIB, max(seconds))] / seconds[budget]
        said = int(result["advice"].split("%")[0].split()[-1])
        self.assertAlmostEqual(said, 100 * gain, delta=1)

    def test_the_runs_own_options_go_to_its_strategy_alone(self):
        named = 'checkpointing={"strategy": "selective", "options": {"layers": [1]}}'
        result = self.snug("compare", synthetic_run(), named, flags=["--budget", "1MiB"]).json
        self.assertTrue(all(row["fits"] for row in result["strategies"]))
        self.assertEqual([row["fits"] for row in result["budgets"]], [False, True])
        self.assertEqual(result["budgets"][1]["strategy"], "selective")
        self.assertIn("would buy nothing", result["advice"])

    def test_measuring_trains_and_writes_nothing(self):
        ramp = 'accumulation={"schedule": "ramp", "options": {"target": 16, "updates": 9}}'
        run = self.write("run.json", synthetic_run(train={"epochs": 10**6, "batch": 8}))
        settings = [
            OUT,
            ramp,
            "memory.budget=64MiB",
            "data.validation=0.1",
            "train.validate_every=1",
        ]
        result = self.snug("compare", run, *settings, flags=["--measure"]).json
        fitting = [row for row in result["strategies"] + result["budgets"] if row["fits"]]
        self.assertGreater(len(fitting), 10)
        for row in fitting:
            self.assertGreater(row["median_step_seconds"], 0)
            self.assertLessEqual(row["measured_peak_bytes"], row["budget_bytes"])
        self.assertEqual(list(self.folder.iterdir()), [run])
        table = self.command("compare", run, "--set", "memory.budget=1MiB", "--measure").out
        self.assertRegex(table, r"(?s)\* +1.0 MiB +does not fit.* MiB +none .* us .* us .*it needs")

    def test_it_names_a_pinned_micro_batch(self):
        flags = ["--budget", "64MiB"]
        result = self.snug("compare", synthetic_run(), "accumulation.steps=4", flags=flags).json
        self.assertIn("pins its micro-batch at 2", result["advice"])

    def test_a_bad_run_is_refused_once(self):
        missing = 'data={"format": "npy", "inputs": "x.npy", "targets": "y.npy"}'
        self.refused(synthetic_run(), missing, verb="compare", says="x.npy: No such file")
        self.refused(synthetic_run(), verb="compare", flags=["--budget", "much"], says="not a size")
