"""What --report and --trace hold is true of the run."""

import re
import resource
from itertools import combinations, pairwise

from recordings import GPT, KINDS, TEN_OPS, WIDE, RecordingTest
from support import MIB, OUT, measures_memory, synthetic_run


class Map(RecordingTest):
    def assert_map_is_the_plan(self, plan):
        blocks, length = self.part("blocks"), len(self.part("steps"))
        spans = [(at, at + size, lower, upper) for _, _, at, size, lower, upper in blocks]
        for start, end, lower, upper in spans:
            self.assertTrue(0 <= start < end <= plan["arena_bytes"] and lower < upper <= length)
        for a, b in combinations(spans, 2):
            self.assertFalse(a[0] < b[1] and b[0] < a[1] and a[2] < b[3] and b[2] < a[3], (a, b))

        live = [sum(b - a for a, b, low, up in spans if low <= at < up) for at in range(length)]
        self.assertEqual(max(live), sum(plan["peak_bytes_by_kind"][kind] for kind in KINDS))
        self.assertEqual(live, [sum(event["args"].values()) for event in self.events("C")])
        again = sum(recomputed for _, _, recomputed, _ in self.part("steps"))
        self.assertEqual(again, plan["recomputed_ops"])

    def test_with_any_strategy_and_split(self):
        for strategy in ("none", "all", "sqrt"):
            for steps in (1, 4):
                settings = [f"checkpointing.strategy={strategy}", f"accumulation.steps={steps}"]
                self.assert_map_is_the_plan(self.record("plan", GPT, *settings))

    @measures_memory
    def test_with_offload(self):
        split = WIDE | {"accumulation": {"steps": 4}}
        for run, spare in ((WIDE, 0), (WIDE, 16 * MIB), (split, 0), (split, 24 * MIB)):
            plan = self.record("plan", run, *self.offloading(run, spare))
            self.assert_map_is_the_plan(plan)
            on_disk = sum(activations + weights for _, activations, weights in self.part("layers"))
            self.assertEqual(on_disk, plan["offload_bytes"])
            starts, ends = ([event["id2"] for event in self.events(phase)] for phase in "be")
            self.assertTrue(starts)
            self.assertEqual(starts, ends)

    def test_a_refused_run_shows_its_smallest_plan(self):
        refusal = self.record("plan", GPT, "memory.budget=1MiB", status=3)
        self.assert_map_is_the_plan(refusal)
        self.assertEqual(self.part("minimum"), refusal["minimum_budget_bytes"])


class Trace(RecordingTest):
    def slices(self, track):
        found = [event for event in self.events("X") if event["tid"] == track]
        for earlier, later in pairwise(found):
            self.assertLess(earlier["ts"] + earlier["dur"], later["ts"])
        return found

    def test_the_planned_ops_take_the_predicted_time(self):
        plan = self.record("plan", GPT, "accumulation.steps=1")
        planned = sum(op["dur"] for op in self.slices(1)) / 1e6
        self.assertAlmostEqual(planned, plan["predicted_step_seconds"], delta=1e-5)

    def test_the_measured_ops_are_the_planned_ones(self):
        settings = ["checkpointing.strategy=all", "accumulation.steps=2", "train.steps=2"]
        self.record("plan", GPT, *settings)
        planned = [(op["name"], op["cat"]) for op in self.slices(1)]
        self.record("train", GPT, *settings, "data.validation=0.03")
        measured = [(op["name"], op["cat"]) for op in self.slices(1)]
        self.assertEqual(measured, 2 * ([op for op in planned if op[1] != "update"] + planned))
        self.assertEqual(
            {kind for _, kind in measured}, {"forward", "recompute", "backward", "update"}
        )

    def test_a_long_run_has_its_first_updates(self):
        self.record("train", TEN_OPS, "train.steps=50")
        names = [update["name"] for update in self.slices(2)]
        self.assertEqual(names, [f"update {step}" for step in range(1, 11)])

    def test_a_run_with_nothing_left_to_train_keeps_the_last_one(self):
        for _ in range(2):
            self.record("train", TEN_OPS, OUT, flags=["--resume"])
            self.assertEqual(len(self.slices(2)), 3)


class Curves(RecordingTest):
    def test_they_span_a_resumed_run(self):
        settings = [OUT, "data.validation=0.2", "train.validate_every=2"]
        self.snug("train", TEN_OPS, *settings, "train.steps=4")
        for _ in range(2):  # the second time, nothing is left to train
            self.record("train", TEN_OPS, *settings, "train.steps=6", flags=["--resume"])
            history = self.part("history")
            self.assertEqual(history["loss"], [[m["step"], m["loss"]] for m in self.metrics()])
            self.assertEqual([step for step, _ in history["validation"]], [2, 4, 6])

    def test_a_long_one_keeps_its_mean(self):
        self.record("train", synthetic_run(steps=4096), OUT)
        steps, losses = zip(*self.part("history")["loss"], strict=True)
        self.assertEqual(steps, tuple(4 * index + 2.5 for index in range(1024)))
        self.assertAlmostEqual(4 * sum(losses), sum(self.metrics("loss")))

    def test_a_run_that_fails_shows_how_far_it_came(self):
        wild = 'optimizer={"type": "sgd", "lr": 1e30}'
        error = self.record("train", synthetic_run(loss="mse"), wild, status=1)["error"]
        self.assertEqual((self.part("failure"), len(self.part("history")["loss"])), (error, 1))


class Files(RecordingTest):
    def test_recording_changes_no_weight(self):
        self.snug("train", GPT, "output.dir=plain")
        self.snug("train", GPT, OUT, flags=["--report", "out/page.html", "--trace", "a/b/t.json"])
        self.assertEqual(self.weights(), self.weights("plain"))
        self.assertTrue((self.folder / "out/page.html").exists())
        self.assertTrue((self.folder / "a/b/t.json").exists())

    def test_a_bad_name_is_refused_before_training(self):
        self.write("rows.jsonl", '{"text": "hello"}\n')
        (self.folder / "link").symlink_to("run.json")
        (self.folder / "folder").mkdir()
        run = GPT | {"data": {"format": "jsonl", "path": "rows.jsonl"}}
        for flag in ("--report", "--trace"):
            outputs = ("out", "out/metrics.jsonl", "out/snapshots/page")
            for name in ("./run.json", "link", "rows.jsonl", *outputs):
                self.refused(run, OUT, flags=[flag, name], says="among the run's own files")
            text = 'data={"format": "text", "path": "folder/"}'
            self.refused(run, text, flags=[flag, "folder/new"], says="among the run's own files")
            for name in ("", "--resume"):
                self.refused(run, flags=[flag, name], says="needs a file's name")
            for name in ("folder", "absent/"):
                self.refused(run, OUT, flags=[flag, name], says="not a regular file")
            self.refused(run, OUT, flags=[flag, "rows.jsonl/page"], says="rows.jsonl")
        self.refused(run, flags=["--report", "x", "--trace", "./x"], says="name one file")
        self.assertEqual(len(list(self.folder.iterdir())), 4)

    def test_each_replaces_only_its_own_kind(self):
        self.write("trace.json", "")
        for _ in range(2):
            self.record("plan", TEN_OPS)
        other = self.write("other.json", TEN_OPS)
        for flag, names in (("--report", ["trace.json", other]), ("--trace", [self.page, other])):
            for name in names:
                before = (self.folder / name).read_bytes()
                self.refused(TEN_OPS, flags=[flag, name], says="holds something else")
                self.assertEqual((self.folder / name).read_bytes(), before)

    def test_what_the_run_writes_meanwhile_stays(self):
        result = self.snug("train", GPT, OUT, flags=["--report", "out/config.json"])
        self.assertIn("going on without the page", result.err)
        self.assertIn('"gpt2"', (self.folder / "out/config.json").read_text()[:1000])

    def test_a_full_disk_ends_them_and_not_the_run(self):
        limits = {resource.RLIMIT_FSIZE: 20_000}
        for run, flag, name in ((GPT, "--trace", "trace"), (TEN_OPS, "--report", "page")):
            result = self.snug("train", run, flags=[flag, name], limits=limits)
            self.assertIn(f"going on without the {name}", result.err)
            self.assertEqual([file.name for file in self.folder.iterdir()], ["run.json"])

    def test_a_bad_run_leaves_the_last_page(self):
        self.record("plan", TEN_OPS)
        before = self.page.read_bytes()
        self.record("plan", TEN_OPS, "checkpointing.strategy=absent", status=2)
        self.assertEqual(self.page.read_bytes(), before)


@measures_memory
class Advice(RecordingTest):
    def advice(self, *settings, **keys):
        self.record("plan", WIDE, *settings, **keys)
        return self.part("plan")["advice"]

    def test_it_names_what_holds_the_run_back(self):
        self.assertRegex(self.advice(), "would gain little.*lower memory.budget")
        self.assertRegex(self.advice("checkpointing.strategy=sqrt"), "^Leave the strategy on")
        self.assertRegex(self.advice("accumulation.steps=512"), "^Leave the micro-batch on")
        self.assertIn("Raise memory.budget", self.advice("memory.budget=1", status=3))

    def test_the_budget_that_it_names_does_what_it_says(self):
        optimal = "checkpointing.strategy=optimal"
        tight = f"memory.budget={self.minimum(WIDE, optimal)}"
        pinned = self.advice(tight, optimal)
        self.assertRegex(pinned, '^More memory, with the strategy on "auto"')
        budget = re.match(r"More memory: in (\d+MiB)", self.advice(tight))[1]
        self.assertEqual(self.record("plan", WIDE, f"memory.budget={budget}")["recomputed_ops"], 0)
