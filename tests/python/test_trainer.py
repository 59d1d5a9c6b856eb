"""snug.Trainer."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import snug
from folders import PRETRAINED
from support import MIB, CommandTest, linear, read_safetensors, sequential, synthetic_run
from test_hub import FAKE_HF, NAME


def transformer(path):
    return {"type": "transformer", "path": path}


RUN = {
    "threads": 2,
    "model": sequential([4], linear(16), "relu", "dropout", linear(3)),
    "optimizer": {"lr": 0.01},
    "train": {"batch": 32},
}
WIDE = RUN | {"model": sequential([4], linear(4096), "relu", linear(3)), "train": {"batch": 2048}}
LLAMA = {
    "model": transformer(PRETRAINED / "llama"),
    "optimizer": {"lr": 0.02},
    "train": {"batch": 2},
}


def samples(count=32):
    x = np.random.default_rng(0).integers(0, 100, (count, 4)).astype(np.float32)
    return x, x[:, :3].argmax(axis=1)


def bits(trainer):
    return {name: values.tobytes() for name, values in trainer.weights.items()}


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Arrays(CommandTest):
    def test_a_run_file_learns_what_the_command_does(self):
        run = synthetic_run(steps=5, output={"dir": "out"})
        run["data"]["validation"] = {"samples": 8}
        file = self.write("run.json", run)
        printed = self.command("train", file, "--json").json
        _, expected = read_safetensors(self.folder / "out/model.safetensors")
        for given in (file, str(file), run | {"output": {"dir": False}}):
            trainer = snug.Trainer(given)
            while not trainer.finished:
                loss = trainer.step().loss
            self.assertEqual((trainer.steps, loss), (5, printed["loss"]))
            self.assertEqual(trainer.evaluate().loss, printed["validation_loss"])
            self.assertEqual(bits(trainer), {name: v.tobytes() for name, v in expected.items()})

    def test_every_form_of_an_array_gives_the_same_bits(self):
        x, y = samples()
        packed = np.zeros(len(x), [("flag", "u1"), ("x", "f8", 4)])
        packed["x"] = x
        forms = [x.astype(kind) for kind in ("f2", "f8", ">f4", "i1", "i2", "i8", "u1", "u8", "g")]
        forms += [np.asfortranarray(x), x[::-1].copy()[::-1], np.repeat(x, 2, axis=1)[:, ::2]]
        forms += [packed["x"], x.tolist(), OnlyDLPack(x), np.broadcast_to(x, x.shape)]

        def trained(inputs):
            trainer = snug.Trainer(RUN)
            trainer.step(inputs, y)
            return bits(trainer), trainer.predict(inputs).tobytes()

        expected = trained(x)
        for number, form in enumerate(forms):
            self.assertTrue(trained(form) == expected, number)

    def test_evaluate_scores_what_predict_gives(self):
        x, y = samples(100)
        trainer = snug.Trainer(RUN)
        logits, scores = trainer.predict(x), trainer.evaluate(x, y)
        self.assertEqual((logits.shape, logits.dtype, scores.samples), ((100, 3), np.float32, 100))
        self.assertAlmostEqual(scores.accuracy, np.mean(logits.argmax(axis=1) == y))
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(100), y]
        self.assertAlmostEqual(scores.loss, losses.mean(), places=4)

    def test_a_wrong_call_names_its_fault_and_changes_nothing(self):
        x, y = samples()
        trainer = snug.Trainer(RUN)
        before = bits(trainer)
        for says, call in {
            "shape": lambda: trainer.step(x[:, :3], y),
            "at most 32": lambda: trainer.step(*samples(33)),
            "no finite float": lambda: trainer.step(x * np.nan, y),
            "no whole number": lambda: trainer.step(x, y + 5),
            "both inputs and targets": lambda: trainer.step(x),
            "no inputs": lambda: trainer.step(targets=y),
            "real numbers": lambda: trainer.step(x, y.astype(str)),
            "masked": lambda: trainer.step(np.ma.masked_less(x, 9), y),
            "cannot read the inputs": lambda: trainer.predict([[1], [1, 2]]),
            "axes": lambda: trainer.predict(1.0),
            "language model": lambda: trainer.generate("a"),
            "read_data": trainer.step,
            "absent": lambda: trainer.load(self.folder / os.fsdecode(b"absent\xff")),
            "MiB": lambda: snug.Trainer(RUN, "12 parsecs"),
            "no form for a set": lambda: snug.Trainer(RUN | {"seed": {1}}),
            "modle": lambda: snug.Trainer(RUN | {"modle": 1}),
        }.items():
            with self.subTest(says), self.assertRaisesRegex(snug.InputError, says):
                call()
        self.assertEqual(bits(trainer), before)

    def test_a_key_without_effect_warns_at_the_callers_line(self):
        with self.assertWarnsRegex(UserWarning, "epochs") as caught:
            snug.Trainer(RUN | {"train": {"epochs": 2}})
        self.assertEqual(caught.filename, __file__)

    def test_weights_are_copies_that_assignment_sets(self):
        trainer = snug.Trainer(RUN)
        for name, values in trainer.weights.items():
            with self.assertRaises(ValueError):
                values[:] = 0
            trainer.weights[name] = np.zeros(values.shape)
        trainer.weights["3.bias"] = [1, 2, 3]
        self.assertEqual(trainer.predict(np.ones((1, 4))).tolist(), [[1, 2, 3]])
        with self.assertRaisesRegex(snug.InputError, r"\(16, 4\), not \(4, 16\)"):
            trainer.weights["0.weight"] = np.zeros((4, 16))
        self.assertIsNone(trainer.weights.get("absent"))

    def test_a_snapshot_goes_on_exactly_and_weights_start_afresh(self):
        first, second, third = (snug.Trainer(RUN) for _ in range(3))
        first.step(*samples())
        first.save(self.folder / "snapshot")
        first.save_weights(self.folder / "weights")
        second.load(self.folder / "snapshot")
        third.load_weights(str(self.folder / "weights"))
        self.assertEqual((bits(third), third.steps, second.steps), (bits(first), 0, 1))
        self.assertEqual(first.step(*samples()), second.step(*samples()))
        self.assertEqual(bits(first), bits(second))


class Budget(CommandTest):
    def test_the_minimum_works_and_a_new_budget_changes_no_bit(self):
        with self.assertRaises(snug.BudgetError) as refused:
            snug.Trainer(WIDE, budget=1000)
        least = pickle.loads(pickle.dumps(refused.exception)).minimum
        tight, ample = snug.Trainer(WIDE, least), snug.Trainer(WIDE, "1GiB")
        self.assertEqual(tight.budget, least)
        for budget in ("1GiB", least):
            self.assertEqual(tight.step(*samples(200)), ample.step(*samples(200)))
            tight.budget = budget
        with self.assertRaises(snug.BudgetError):
            tight.budget = 1000
        self.assertEqual((tight.budget, bits(tight)), (least, bits(ample)))

    def test_it_bounds_what_a_trainer_adds_to_python(self):
        program = f"""
import numpy as np, snug
status = lambda key: int(open("/proc/self/status").read().split(key)[1].split()[0]) * 1024
x, y = np.ones((2048, 4)), np.zeros(2048)
before = status("VmRSS:")
trainer = snug.Trainer({WIDE}, "16MiB")
trainer.step(x, y), trainer.evaluate(x, y), trainer.save({str(self.folder / "snapshot")!r})
print(status("VmHWM:") - before)"""
        self.assertLess(int(subprocess.check_output([sys.executable, "-Bc", program])), 16 * MIB)

    def test_a_plan_prints_and_draws(self):
        plan = snug.Trainer(WIDE, "16MiB").plan
        self.assertEqual(snug.estimate(WIDE, "16MiB").micro_batch, plan.micro_batch)
        self.assertIn("of a budget of 16.0 MiB", repr(plan))
        self.assertIn("Layers", str(plan))
        picture = ElementTree.fromstring(plan._repr_svg_())
        bars = [bar for bar in picture if bar.tag.endswith("rect") and bar.get("y")]
        peak = sum(float(bar.get("width")) for bar in bars if bar.get("y") == bars[1].get("y"))
        share = plan.predicted_peak_bytes / plan.budget_bytes
        self.assertAlmostEqual(peak / float(bars[0].get("width")), share, delta=0.01)


class Threads(CommandTest):
    def test_ctrl_c_from_a_thread_stops_a_long_call(self):
        """The thread runs only if the call has released the GIL."""
        deep = sequential([4], *[linear(1024), "relu"] * 8, linear(3))
        trainer = snug.Trainer(RUN | {"model": deep, "train": {"batch": 1 << 18}}, "256MiB")
        before, batch = bits(trainer), samples(1 << 18)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with self.assertRaises(KeyboardInterrupt):
            trainer.step(*batch)
        self.assertEqual((trainer.steps, bits(trainer)), (0, before))
        self.assertEqual(trainer.step(*samples()).counted, 32)

    def test_a_forked_child_is_refused_its_parents_trainer_and_ends(self):
        program = f"""
import os, sys, snug
run = {synthetic_run()}
trainer = snug.Trainer(run)
loss = trainer.step().loss
if os.fork() == 0:
    try:
        trainer.step()
    except snug.InputError as error:
        sys.exit(0 if "forked" in str(error) and snug.Trainer(run).step().loss == loss else 1)
    sys.exit(2)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"""
        self.assertEqual(subprocess.run([sys.executable, "-Bc", program], timeout=60).returncode, 0)

    def test_threads_take_turns(self):
        trainer, alone = snug.Trainer(RUN), snug.Trainer(RUN)

        def work(on):
            on.step(*samples())
            on.budget = "64MiB"
            return on.predict(samples()[0]).shape, on.plan.batch

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(work, [trainer] * 12)), [work(alone) for _ in range(12)])
        self.assertEqual(bits(trainer), bits(alone))


class Text(CommandTest):
    def test_it_learns_rows_and_the_command_reads_its_model(self):
        trainer = snug.Trainer(LLAMA)
        rows = [{"prompt": "the", "completion": " of é"}, "a b"]
        before = trainer.evaluate(rows).loss
        for _ in range(60):
            trainer.step(iter(rows))
        self.assertLess(trainer.evaluate(rows).loss, before / 10)
        self.assertEqual(trainer.evaluate([{"text": "a b"}]), trainer.evaluate(["a b"]))
        pieces = []
        answer = trainer.generate("the", on_text=pieces.append)
        self.assertEqual((answer.strip(), "".join(pieces)), ("of é", answer))
        self.assertIn("of é", trainer.decode(np.array(trainer.encode("of é"))))
        trainer.save_model(self.folder / "out")
        self.assertIn("of é", self.command("generate", "out", "--prompt", "the").out)
        with self.assertRaisesRegex(snug.InputError, "row 1 must be"):
            trainer.step(["a", {"messages": []}])

    def test_a_callback_stops_the_text_or_fails_the_call(self):
        trainer = snug.Trainer(LLAMA)
        whole = trainer.generate("the", tokens=8)
        first = trainer.generate("the", tokens=1)
        self.assertEqual(trainer.generate("the", on_text=lambda text: False), first)
        with self.assertRaises(ZeroDivisionError):
            trainer.generate("the", on_text=lambda text: 1 / 0)
        with self.assertRaisesRegex(snug.InputError, "middle of another call"):
            trainer.generate("the", on_text=lambda text: trainer.step(["a"]))
        self.assertEqual(trainer.generate("the", tokens=8), whole)
        drawn = {trainer.generate("the", temperature=1, seed=seed) for seed in (1, 1, 2)}
        self.assertEqual(len(drawn), 2)

    def test_an_adapter_is_saved_alone(self):
        run = LLAMA | {"model": LLAMA["model"] | {"lora": {"rank": 2}}}
        snug.Trainer(run).save_adapter(self.folder)
        self.assertEqual(json.loads((self.folder / "adapter_config.json").read_text())["r"], 2)

    def test_a_hub_name_is_downloaded(self):
        self.write("bin/hf", FAKE_HF).chmod(0o755)
        shutil.copytree(PRETRAINED / "llama", self.folder / "hub" / NAME)
        settings = {"PATH": "bin", "FAKE_HUB": "hub", "HF_HUB_CACHE": "cache"}
        settings = {key: str(self.folder / name) for key, name in settings.items()}
        self.enterContext(mock.patch.dict(os.environ, settings, HF_HUB_OFFLINE="0"))
        self.enterContext(warnings.catch_warnings(action="error"))
        self.assertEqual(
            bits(snug.Trainer({"model": transformer(NAME)})), bits(snug.Trainer(LLAMA))
        )
        with self.assertRaisesRegex(snug.InputError, "requires approval"):
            snug.Trainer({"model": transformer("some-one/gated")})
