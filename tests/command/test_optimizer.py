"""The optimizer's keys that depend on the model or on the run's length."""

import subprocess

from support import OUT, PEAK, RESUME, CommandTest, synthetic_run


class Optimizer(CommandTest):
    def test_no_decay_spares_just_the_weights_that_it_names(self):
        for rule in ("adamw", "sgd"):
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
