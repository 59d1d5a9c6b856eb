"""The keys of `optimizer`, and what each optimizer keeps."""

import json
import struct
import subprocess

from support import (
    MIB,
    OUT,
    PEAK,
    PLUGINS,
    RESUME,
    CommandTest,
    gpt2,
    linear,
    measures_memory,
    read_safetensors,
    sequential,
    synthetic_run,
)

TYPES = ("adamw", "sgd", "adamw8bit", "adafactor", "lion")
DESCENT = {"plugins": [str(PLUGINS / "optimizers/descent.so")], "optimizer": {"type": "descent"}}


class Optimizer(CommandTest):
    def test_no_decay_spares_just_the_weights_that_it_names(self):
        for rule in TYPES:
            run = synthetic_run(steps=1, optimizer={"type": rule, "lr": 0.1, "weight_decay": 0.5})
            decayed = self.learned(run)
            spared = self.learned(run, "optimizer.weight_decay=0")
            mixed = self.learned(run, 'optimizer.no_decay=["*.bias", "2.weight"]')
            for name in mixed:
                self.assertNotEqual(decayed[name], spared[name])
                self.assertEqual(mixed[name], (decayed if name == "0.weight" else spared)[name])
        self.refused(run, "optimizer.no_decay=*norm*", says='no_decay: "*norm*" matches no weight')

    def test_a_fraction_of_the_run_is_rounded_up_to_updates(self):
        run = synthetic_run(optimizer={"schedule": "cosine"})
        for length, updates in (('{"steps": 10, "batch": 8}', 3), ('{"epochs": 5, "batch": 8}', 4)):
            self.learned(run, f"train={length}", f"optimizer.warmup_steps={updates}")
            rates = self.metrics("lr")
            self.learned(run, f"train={length}", "optimizer.warmup_steps=0.25")
            self.assertEqual(self.metrics("lr"), rates)
        self.refused(run, "optimizer.warmup_steps=1.5", says="a fraction of the run below 1")

    def test_a_longer_run_is_told_that_its_warm_up_moves(self):
        run = synthetic_run(optimizer={"warmup_steps": 0.5})
        self.learned(run)
        result = self.snug("train", run, OUT, "train.steps=6", **RESUME)
        self.assertIn('"0.5 of 3 steps", and is now "0.5 of 6 steps"', result.err)

    def test_a_fraction_needs_a_hosts_run_to_end(self):
        run = synthetic_run(optimizer={"warmup_steps": 0.5}, train={"batch": 8})
        command = [PEAK.with_name("run_file_host"), self.write("run.json", run), self.folder]
        error = subprocess.run(command, capture_output=True, text=True).stderr
        self.assertIn("warmup_steps is a fraction of the run, so it needs train.steps", error)

    def test_a_key_and_the_option_of_its_name_are_one(self):
        for kind in ("adamw", "lion"):
            run = synthetic_run(optimizer={"type": kind, "lr": 0.1})
            by_key = self.learned(run, "optimizer.betas=[0.1, 0.2]")
            self.assertNotEqual(by_key, self.learned(run))
            self.assertEqual(by_key, self.learned(run, "optimizer.options.betas=[0.1, 0.2]"))
            resumed = self.snug("train", run, OUT, "optimizer.betas=[0.1, 0.2]", **RESUME)
            self.assertNotIn("warning", resumed.err)
            self.assertIn("betas", self.snug("train", run, OUT, "train.steps=4", **RESUME).err)

    def test_resuming_warns_only_of_options_that_differ(self):
        run = synthetic_run(optimizer={"type": "adafactor"})
        self.learned(run)
        usual = ['optimizer.options={"d": 1.0, "beta2_decay": -0.8}', "optimizer.eps=[null, 0.001]"]
        self.assertNotIn("warning", self.snug("train", run, OUT, *usual, **RESUME).err)
        changed = self.snug("train", run, OUT, "optimizer.options.d=2.5", **RESUME)
        self.assertIn('optimizer.options.d was "1", and is now "2.5"', changed.err)

    def test_faults_are_named(self):
        for optimizer, says in (
            ({"type": "adamw8"}, 'no optimizer is named "adamw8"; did you mean'),
            ({"type": "lion", "eps": 1}, '"lion" has no option "eps"'),
            ({"type": "lion", "options": {"betas": [1, 0]}}, "at least 0 and below 1"),
            ({"type": "lion", "options": {"betas": [0.5]}}, '"betas" must have two numbers'),
            ({"type": "adafactor", "options": {"d": 0.5}}, '"d" takes numbers that are at least 1'),
            ({"options": {"eps": "small"}}, "eps"),
            ({"eps": 1, "options": {"eps": 1}}, "optimizer.eps is also in optimizer.options"),
            ({"type": "lion", "schedule": "linear", "min_lr": 0.001}, "optimizer.min_lr must be"),
        ):
            self.refused(synthetic_run(optimizer=optimizer), says=says)


class State(CommandTest):
    def state(self, weight):
        data = self.snapshots()[-1].read_bytes()
        header = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
        return {
            name.partition("/")[2]: (entry["dtype"], entry["shape"])
            for name, entry in header.items()
            if name.startswith(weight + "/")
        }

    def test_a_snapshot_holds_it_whole_and_resumes_exactly(self):
        model = gpt2(n_layer=1, n_embd=3, n_head=1, n_positions=4, vocab_size=2100)
        floats, scales = ("F32", [2100, 3]), ("F32", [25])
        codes = {"mean": ("I8", [2100, 3]), "variance": ("U8", [2100, 3])}
        for optimizer, state in (
            ({"type": "adamw"}, {"mean": floats, "variance": floats}),
            ({"type": "sgd", "momentum": 0.5}, {"velocity": floats}),
            ({"type": "lion"}, {"mean": floats}),
            ({"type": "adamw8bit"}, codes | {"mean_scale": scales, "variance_scale": scales}),
            (
                {"type": "adafactor"},
                {"row_variance": ("F32", [2100, 1]), "column_variance": ("F32", [1, 3])},
            ),
            ({"type": "descent"}, {"count": ("U16", [788])}),
        ):
            run = synthetic_run(model, steps=4, **DESCENT | {"optimizer": optimizer})
            self.snug("train", run, "output.dir=straight", flags=["--overwrite"])
            self.learned(run, "train.steps=2")
            self.assertEqual(self.state("transformer.wte.weight"), state)
            self.snug("train", run, OUT, "accumulation.micro_batch=3", "threads=3", **RESUME)
            self.assert_ends_as("straight")
        self.refused(run, OUT, "optimizer.type=lion", says="another optimizer", **RESUME)

    def test_a_host_learns_what_the_command_does(self):
        for kind in ("adamw8bit", "adafactor", "descent"):
            run = synthetic_run(**DESCENT | {"optimizer": {"type": kind}})
            run["data"]["validation"] = 0.3
            expected = self.learned(run)
            host = self.folder / kind
            subprocess.run(
                [PEAK.with_name("run_file_host"), self.folder / "run.json", host],
                check=True,
                capture_output=True,
            )
            self.assertEqual(read_safetensors(host / "model.safetensors")[1], expected)

    def test_a_failure_in_an_update_spares_the_snapshot(self):
        run = synthetic_run(**DESCENT, output={"dir": "out", "snapshot_every": 2})
        self.refused(run, "optimizer.options.fault=fails", says='"descent" failed: out of steam')
        self.snug("train", run, **RESUME)
        self.snug("train", run, "output.dir=straight")
        self.assert_ends_as("straight")

    def test_a_trained_model_needs_no_optimizer(self):
        run = synthetic_run(**DESCENT)
        run["data"]["validation"] = 0.3
        self.learned(run)
        loss = self.snug("eval", run, OUT, "plugins=[]").json["loss"]
        self.assertEqual(loss, self.last.json["validation_loss"])


@measures_memory
class Budgets(CommandTest):
    def test_a_refusal_and_a_plan_list_the_budget_that_each_reaches(self):
        run = synthetic_run(sequential([900], *[linear(900)] * 8))
        refusal = self.snug("train", run, "memory.budget=1MiB", status=3)
        budgets = refusal.json["minimum_budget_bytes_with"]
        self.assertEqual(set(budgets), {f"optimizer.type={kind}" for kind in TYPES[1:]})
        for setting, budget in budgets.items():
            self.assertRegex(refusal.err, rf"{setting} +{budget // MIB}MiB")
            self.assertLess(budget, self.minimum(run, setting) + 8 * MIB)
            self.train_within(run, budget, setting)
        self.assertIn("optimizer.type=adamw8bit", self.snug("plan", run).json["advice"])
        self.assertNotIn("type=", self.snug("plan", synthetic_run()).json["advice"])

    def test_they_list_quantised_weights_if_enough_are_frozen(self):
        model = sequential([900], *[linear(900)] * 8) | {"freeze": ["?.weight"]}
        run = synthetic_run(model)
        refusal = self.snug("train", run, "memory.budget=1MiB", status=3).json
        budgets = refusal["minimum_budget_bytes_with"]
        self.assertEqual(list(budgets), ["model.quantize=int8", "model.quantize=int4"])
        for setting, budget in budgets.items():
            self.assertLess(budget, self.minimum(run, setting) + 8 * MIB)
            self.train_within(run, budget, setting)
        again = self.snug("plan", run, "model.quantize=int8", "model.layers.0.out=4000").json
        self.assertNotIn("int8", again["advice"])

    def test_the_list_never_takes_a_refusal_past_its_budget(self):
        run = synthetic_run(gpt2(n_layer=60, n_embd=128, n_head=2, n_positions=4))
        run["checkpointing"] = {"strategy": "none"}
        for megabytes in range(32, 72, 4):
            result = self.snug("plan", run, f"memory.budget={megabytes}MiB", status=3)
            self.assertLessEqual(result.peak, megabytes * MIB)
        self.assertIn("minimum_budget_bytes_with", result.json)

    def test_passes_over_a_gradient_do_not_keep_the_others(self):
        run = synthetic_run(sequential([900], *[linear(900)] * 8), optimizer={"type": "adafactor"})
        self.assertLess(self.minimum(run), self.minimum(run, "optimizer.type=sgd") + 8 * MIB)
