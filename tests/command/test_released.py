"""What version 0.1.0 wrote opens whole, and goes on with the defaults that it started with."""

import json
import shutil

from support import CHECKOUT, RESUME, CommandTest, read_safetensors

FIXTURES = CHECKOUT / "tests/fixtures"


class Released(CommandTest):
    def test_a_snapshot_opens(self):
        shutil.copytree(FIXTURES / "snapshot_v1", self.folder, dirs_exist_ok=True)
        _, saved = read_safetensors(self.snapshots()[0])
        run = self.folder / "run.json"
        self.resume(run)
        _, weights = read_safetensors(self.folder / "out/model.safetensors")
        self.assertLess(weights.items(), saved.items())
        self.resume(run, "train.steps=7")
        self.assertEqual(self.metrics("step"), [6, 7])

    def test_output_folders_give_what_they_gave_then(self):
        for name, then in json.loads((FIXTURES / "outputs_v1/results.json").read_text()).items():
            with self.subTest(name):
                shutil.rmtree(self.folder)
                shutil.copytree(FIXTURES / "outputs_v1", self.folder)
                run = self.folder / f"{name}.json"
                for flags in ([], ["--weights", f"{name}/model.safetensors"]):
                    loss = self.snug("eval", run, "seed=1", flags=flags).json["loss"]
                    self.assert_near(loss, then["eval"])
                if "predict" in then:
                    rows = self.snug("predict", run, flags=["table.csv"]).json["rows"]
                    self.assert_near(rows[0][0], then["predict"])
                self.resume(run, "train.steps=3")
                self.assert_near(
                    self.resume(run, "train.steps=5")["validation_loss"], then["after_5"]
                )

    def resume(self, run, *settings):
        result = self.snug("train", run, *settings, **RESUME)
        self.assertNotIn("warning", result.err.replace("warning: the instruction set", ""))
        return result.json

    def assert_near(self, now, then):
        self.assertAlmostEqual(now, then, delta=2e-6 * max(abs(then), 1))
