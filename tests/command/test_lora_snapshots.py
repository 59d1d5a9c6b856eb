"""A LoRA snapshot leaves its frozen weights in the base's folder, where it can find them again."""

import json
import resource
import shutil
import signal
import struct

from folders import TEXT, FolderTest
from ranks import RanksTest
from support import CHECKOUT, NOWHERE, OUT, OVERWRITE, RESUME, read_safetensors
from test_pretrained import read_tensors

MISSING = "holds an adapter without its base, which is missing"
OTHER = "holds an adapter for another base than the weights in"
FIRST = "out/snapshots/step-00000002.safetensors"


class LoraSnapshots(FolderTest, RanksTest):
    def setUp(self):
        super().setUp()
        self.copy("llama")  # in BF16
        self.job["model"]["lora"] = {"rank": 2, "train": ["model.norm.weight"]}
        self.job["data"] = TEXT | {"validation": {"path": TEXT["path"]}}
        self.job["train"] = {"steps": 2, "batch": 2}
        self.job["optimizer"] = {"lr": 0.02}

    def version(self, file=FIRST):
        return read_safetensors(self.folder / file)[0]["snug.snapshot"]

    def names(self, file=FIRST):
        return set(read_tensors(self.folder, file))

    def move_base(self):
        (self.folder / "m").rename(self.folder / "moved")

    def remove_weights(self, folder="m"):
        for file in (self.folder / folder).glob("model*.safetensors*"):
            file.unlink()

    def change_base(self):
        """The last bit of one value, in a weight that no run here trains."""
        for file in (self.folder / "m").glob("*.safetensors"):
            data = bytearray(file.read_bytes())
            (size,) = struct.unpack_from("<Q", data)
            if entry := json.loads(data[8 : 8 + size]).get("model.embed_tokens.weight"):
                data[8 + size + entry["data_offsets"][1] - 2] ^= 1
                file.write_bytes(data)

    def output(self):
        files = (path for path in (self.folder / "out").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    def loss(self, *settings, weights=FIRST):
        return self.snug("eval", self.job, *settings, flags=["--weights", weights]).json["loss"]

    def test_it_holds_what_trains_and_its_state(self):
        self.train()
        self.assertEqual(self.version(), "2")
        weights = {name for name in self.names() if "/" not in name} - {"crc32"}
        self.assertEqual({name for name in weights if ".lora_" not in name}, {"model.norm.weight"})
        self.assertEqual(len(self.names()), 3 * len(weights) + 1)

    def test_a_run_resumes_on_a_moved_base(self):
        self.snug("train", self.job, "output.dir=straight", "train.steps=4")
        self.train()
        self.move_base()
        self.snug("train", self.job, OUT, "train.steps=4", "model.path=moved", **RESUME)
        self.assert_ends_as("straight")
        self.assertEqual(self.version(self.snapshots()[-1]), "2")

    def test_the_same_values_in_float32_are_the_same_base(self):
        self.train()
        loss = self.loss()
        self.snug("train", self.job, "output.dir=wide", "model.lora=null", "optimizer.lr=0")
        shutil.rmtree(self.folder / "m")
        self.assertEqual(self.loss("model.path=wide"), loss)

    def test_a_missing_or_another_base_is_refused_and_nothing_is_lost(self):
        self.train()
        before = self.output()
        generate = {"verb": "generate", "flags": ["--prompt", "a", "--weights", FIRST]}
        for spoil, says in ((self.change_base, OTHER), (self.remove_weights, MISSING)):
            spoil()
            self.refused(self.job, says=says, verb="eval", flags=["--weights", FIRST])
            self.refused(self.job, says=says, **generate)
            self.refused(self.job, f"model.weights={FIRST}", "output.dir=next", says=says)
            says = says if says == MISSING else "on another base"
            self.refused(self.job, OUT, "train.steps=4", says=says, **RESUME)
            self.assertEqual(self.output(), before)
        self.copy("llama")
        self.snug("train", self.job, OUT, "train.steps=4", **RESUME)

    def test_a_run_that_names_no_base_finds_it_where_it_was(self):
        self.train()
        loss = self.loss()
        self.assertEqual(self.loss("model.path=out"), loss)
        self.job["model"]["config"] = self.read("m/config.json")
        del self.job["model"]["path"]
        self.assertEqual(self.loss(NOWHERE, f"model.weights={FIRST}"), loss)

    def test_a_new_run_starts_from_one_and_may_train_other_weights(self):
        self.train()
        start = [f"model.weights={FIRST}", 'model.lora.train=["*.0.input_layernorm.weight"]']
        self.snug("train", self.job, *start, "output.dir=straight", "train.steps=4")
        self.snug("train", self.job, *start, "output.dir=next")
        snapshot = FIRST.replace("out", "next", 1)
        self.assertEqual(
            {name for name in self.names(snapshot) if "/" not in name and ".lora_" not in name},
            {"crc32", "model.norm.weight", "model.layers.0.input_layernorm.weight"},
        )
        shutil.rmtree(self.folder / "out")
        self.snug("train", self.job, *start, "output.dir=next", "train.steps=4", **RESUME)
        self.assertEqual(self.weights("next"), self.weights("straight"))

    def test_an_adapter_may_replace_a_weight_that_one_leaves_to_its_base(self):
        self.snug("train", self.job, "output.dir=other")
        self.train("model.lora.train=null")
        adapter = ["model.lora.path=other/adapter", NOWHERE]
        loss = self.snug("eval", self.job, *adapter).json["loss"]
        both = self.snug("eval", self.job, *adapter, f"model.weights={FIRST}")
        self.assertEqual(both.json["loss"], loss)

    def test_it_is_whole_if_the_base_is_not_that_of_the_path(self):
        shutil.copytree(self.folder / "m", self.folder / "copy")
        config = json.dumps(self.read("m/config.json") | {"vocab_size": 256})
        for settings in (["model.weights=copy"], ["model.path=null", f"model.config={config}"]):
            self.train(*settings)
            self.assertEqual(self.version(), "1")
            self.remove_weights("copy")
            self.snug("train", self.job, OUT, *settings, "train.steps=3", **RESUME)

    def test_it_is_whole_if_the_run_replaces_the_base_that_it_found(self):
        self.train()
        self.job["model"] |= {"path": None, "config": self.read("m/config.json"), "weights": FIRST}
        self.snug("train", self.job, "output.dir=m", **OVERWRITE)
        self.assertEqual(self.version(FIRST.replace("out", "m", 1)), "1")
        (self.folder / "m").rename(self.folder / "next")  # which leaves the first without a base
        self.snug("train", self.job, "output.dir=next", "train.steps=3", **RESUME)

    def test_the_room_that_a_run_asks_for_leaves_out_the_base(self):
        self.snug("train", self.job, "output.dir=wide", "model.lora=null")
        self.job["model"] |= {"path": "wide", "lora": {"rank": 16, "targets": "all-linear"}}
        self.train()
        most = len(self.weights()) + (self.folder / FIRST).stat().st_size // 2
        limited = {"limits": {resource.RLIMIT_FSIZE: most}} | OVERWRITE
        self.snug("train", self.job, OUT, **limited)
        whole = ["model.path=m", "model.weights=wide"]
        self.refused(self.job, OUT, *whole, says="ulimit -f allows only", **limited)

    def test_it_is_whole_once_the_base_has_gone_and_the_best_is_still_kept(self):
        self.job["train"] = {"steps": 10**6, "batch": 2, "validate_every": 1, "keep": "best"}
        self.job["optimizer"] = {"lr": 0}  # so the first update stays the best
        self.job["output"] = {"dir": "out"}
        with self.running(self.job) as child:
            while not (self.folder / "out/snapshots/step-00000001.safetensors").exists():
                self.assertTrue(self.await_an_update(child))
            self.move_base()
            child.send_signal(signal.SIGTERM)
            self.assertIn("so this snapshot holds it too", child.stderr.read())
        self.assertEqual([self.version(file) for file in self.snapshots()], ["2", "1"])
        self.assertEqual(
            read_safetensors(self.folder / "out/model.safetensors")[0]["snug.step"], "1"
        )
        self.remove_weights("moved")
        self.assertEqual(
            self.loss("model.path=moved", weights=self.snapshots()[-1]),
            self.loss("model.path=moved", weights="out"),
        )

    def test_an_output_folder_generates_from_its_merged_weights_without_the_base(self):
        project = self.folder / "project"
        self.train()
        project.mkdir()
        for name in ("m", "out", "run.json"):
            (self.folder / name).rename(project / name)
        words = ["generate", "project/out", "--prompt", "the", "--tokens", 4, "--json"]
        unmerged = self.command(*words)
        self.assertNotIn("merged", unmerged.err)
        (project / "m").rename(self.folder / "m")
        for spoil, says in ((self.change_base, OTHER), (self.remove_weights, MISSING)):
            spoil()
            merged = self.command(*words)
            self.assertRegex(merged.err, f"using the merged weights.*{says}")
            self.assertEqual(merged.json["token_ids"], unmerged.json["token_ids"])

    def test_ranks_save_and_resume_one(self):
        shard = "memory.shard=true"
        self.on(2, self.job, shard, "output.dir=straight", "train.steps=4")
        self.on(2, self.job, shard, OUT)
        self.assertEqual(self.version(), "2")
        self.on(2, self.job, shard, OUT, "train.steps=4", flags=["--resume"])
        self.assert_ends_as("straight")

    def test_a_base_whose_path_is_not_utf8_is_found_by_the_run(self):
        (self.folder / "m").rename(self.folder / "\udcff")
        (self.folder / "m").symlink_to("\udcff")
        self.train()
        self.assertEqual(self.version(), "2")
        self.snug("train", self.job, OUT, "train.steps=3", **RESUME)

    def test_a_released_one_needs_no_base_and_nor_do_those_after_it(self):
        shutil.copytree(CHECKOUT / "tests/fixtures/outputs_v1", self.folder, dirs_exist_ok=True)
        self.remove_weights(self.read("lora.json")["model"]["path"])
        self.snug("train", self.folder / "lora.json", "train.steps=3", **RESUME)
        self.assertEqual(self.version("lora/snapshots/step-00000003.safetensors"), "1")
