"""`snug plugins --check`, and plugins that break the rules."""

import json
import shutil

from support import PLUGINS, CommandTest, measures_memory, synthetic_run

UNRULY = PLUGINS / "unruly"
DESCENT = PLUGINS / "optimizers/descent.so"
OPTIONS = {
    "selective": {"layers": [0]},
    "rules": {"rules": [{"after": 5, "batch": 64}]},
    "ramp": {"target": 256, "updates": 100},
    "noise_scale": {"max_batch": 512},
}


class Check(CommandTest):
    def check(self, file, *words, status=2):
        return self.command("plugins", "--check", file, "--json", *words, status=status).json

    def assert_conform(self, *kinds, others=()):
        shipped = self.command("plugins", "--json").json["plugins"]
        for plugin in [*(each for each in shipped if each["kind"] in kinds), *others]:
            with self.subTest(plugin["name"]):
                options = json.dumps(OPTIONS.get(plugin["name"], {}))
                words = ["--options", options, "--seconds", 500]
                self.assertTrue(self.check(plugin["file"], *words, status=0)["passed"])

    def test_every_shipped_strategy_and_schedule_conforms(self):
        self.assert_conform("checkpointing", "accumulation")

    @measures_memory  # since the check trains in the least budget
    def test_every_optimizer_conforms(self):
        self.assert_conform("optimizer", others=[{"name": "descent", "file": DESCENT}])

    def test_plans_are_compared_with_optimal(self):
        printed = self.command("plugins", "--check", PLUGINS / "listed.so").out
        self.assertRegex(printed, r"ok +a GPT-2: .* for 0.0% more compute; optimal ")

    def test_each_fault_is_named(self):
        for file, says in (
            (PLUGINS / "wrong.so", "before it is computed"),
            (PLUGINS / "failing.so", "out of ideas"),
            (PLUGINS / "future.so", "does not speak version 1"),
            (PLUGINS / "growing.so", "outside 1 to 32"),
            (UNRULY / "throwing.so", "threw an exception: out of the blue"),
            (UNRULY / "unwelcoming.so", "threw an exception: go away"),
            (UNRULY / "crashing.so", "answers with its options: the plugin crashed"),
            (UNRULY / "exiting.so", "ended the process, with status 0"),
            (UNRULY / "fickle.so", "another answer when it is asked again"),
            (UNRULY / "amnesic.so", "resuming before each update: update 2 gets 1 samples"),
            (UNRULY / "nameless.so", "is no plugin"),
            (self.folder / "absent.so", "does not exist"),
            (self.folder, "is a folder"),
        ):
            self.assertIn(says, self.check(file)["error"])
        self.assertIn("after 1 s", self.check(UNRULY / "hanging.so", "--seconds", 1)["error"])

    def test_each_fault_of_an_optimizer_is_named(self):
        for fault, says in (
            ("past", 'update writes outside its piece of the state "count"'),
            ("before", "update writes outside its piece of the weight"),
            ("absolute", "of [4099], update writes outside its piece of the weight"),
            ("gradient", "update writes the gradient, which it may only read"),
            ("early", "measure writes the weight, which it may only read"),
            ("assigns", "something else to its sums than add to them"),
            ("peeks", "depends on what lies beside a piece"),
            ("remembers", "keeps nothing but its state"),
            ("unscaled", "does not multiply the gradient"),
            ("infinite", "does not stay finite"),
            ("fails", "out of steam"),
            ("name", "a name of letters"),
            ("twice", '"count" is added twice'),
            ("dtype", "unknown dtype"),
            ("block", "a power of two"),
            ("whole", "written only by conclude"),
            ("passes", "99 passes are more than 8"),
        ):
            options = json.dumps({"fault": fault})
            self.assertIn(says, self.check(DESCENT, "--options", options)["error"])

    def test_a_name_that_is_taken_fails(self):
        shipped = self.command("plugins", "--json").json["plugins"][0]["file"]
        self.assertIn(
            "two plugins are named", self.check(shutil.copy(shipped, self.folder))["error"]
        )


class Runs(CommandTest):
    def test_an_exception_names_its_plugin(self):
        run = synthetic_run(plugins=[str(UNRULY / "throwing.so"), str(UNRULY / "amnesic.so")])
        self.refused(run, "checkpointing.strategy=throwing", says='"throwing" threw an exception')
        schedule = ["accumulation.schedule=amnesic", "train.steps=501"]
        self.refused(run, *schedule, says='"amnesic" threw an exception of an unknown type')

    def test_broken_files_in_a_folder_stop_no_other_run(self):
        whole = (PLUGINS / "listed.so").read_bytes()
        for size in (0, 10, 100, 1000, 4200, 8200):
            self.write(f"cut{size}.so", whole[:size])
        for name in ("unwelcoming", "nameless"):
            shutil.copy(UNRULY / f"{name}.so", self.folder)
        run = self.write("run.json", synthetic_run(plugins=["."]))
        self.assertEqual(self.snug("train", run).json["steps"], 3)
        self.assertEqual(len(self.command("plugins", run, "--json").json["problems"]), 8)
