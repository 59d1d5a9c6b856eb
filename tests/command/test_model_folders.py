"""Model folders that are incomplete or in the way, and what an output folder keeps."""

import json
import shutil

from support import CHECKOUT, OUT, CommandTest, synthetic_run

PRETRAINED = CHECKOUT / "tests/fixtures/pretrained"
INDEX = "llama/model.safetensors.index.json"
LORA = "model.lora={}"


class ModelFolders(CommandTest):
    def setUp(self):
        super().setUp()
        self.model = shutil.copytree(PRETRAINED / "llama", self.folder / "llama")
        data = {"format": "text", "path": str(PRETRAINED / "prose.txt"), "sequence": 16}
        self.llama = synthetic_run({"type": "transformer", "path": "llama"}, batch=2, data=data)

    def edit(self, name, **keys):
        self.write(name, json.loads((self.folder / name).read_text()) | keys)

    def test_what_is_missing_is_named(self):
        self.refused(self.llama, "model.path=openai/gpt2", says="hf download")
        shard = min(self.model.glob("*.safetensors"))
        shard.unlink()
        self.refused(self.llama, says=shard.name)
        (self.folder / INDEX).unlink()
        self.refused(self.llama, says="neither model.safetensors nor")
        (self.model / "tokenizer.json").unlink()
        self.refused(self.llama, says="tokenizer.json")

    def test_a_bad_index_is_refused(self):
        shards = json.loads((self.folder / INDEX).read_text())["weight_map"]
        name, shard = next(iter(shards.items()))
        for weight_map, says in (
            (shards | {name: f"../llama/{shard}"}, "not in its folder"),
            (shards | {"extra": shard}, "which lacks it"),
            ({key: value for key, value in shards.items() if key != name}, "lacks the weight"),
            ([shard], "no index of shards"),
        ):
            self.edit(INDEX, weight_map=weight_map)
            self.refused(self.llama, says=says)

    def test_only_the_runs_own_keys_must_be_known(self):
        self.edit("llama/config.json", notes_of_the_publisher=1)
        self.snug("plan", self.llama)
        self.refused(self.llama, "model.config.rope_teta=1", says='"rope_theta"')
        self.refused(self.llama, "model.config.hidden_size=32", says="but the model needs")
        self.edit("llama/config.json", model_type="mixtral")
        self.refused(self.llama, says='config.json: model_type is "mixtral", which is not')

    def test_the_model_is_never_its_own_output(self):
        self.refused(self.llama, "output.dir=llama/.", says="start from", flags=["--overwrite"])
        self.snug("train", self.llama, OUT)
        files = sorted((self.folder / "out").rglob("*"))
        (self.folder / "links").mkdir()
        for file in (self.folder / "out").iterdir():
            (self.folder / "links" / file.name).symlink_to(file)
        for start in ("path=links", "weights=out", f"weights={self.snapshots()[0]}"):
            self.refused(
                self.llama, OUT, f"model.{start}", says="output.dir", flags=["--overwrite"]
            )
        self.assertEqual(sorted((self.folder / "out").rglob("*")), files)

    def test_an_adapter_names_no_base_but_its_own(self):
        def base(*settings):
            self.snug("train", self.llama, OUT, LORA, *settings, flags=["--overwrite"])
            config = json.loads((self.folder / "out/adapter/adapter_config.json").read_text())
            return config["base_model_name_or_path"]

        self.assertTrue(self.model.samefile(base("model.config.attention_dropout=0.1")))
        self.assertIsNone(base(f"model.weights={PRETRAINED / 'llama'}"))
        self.assertIsNone(base("model.config.rms_norm_eps=0.5"))

    def test_whole_floats_stay_floats(self):
        self.edit("llama/config.json", initializer_range=1.0)
        self.snug("train", self.llama, OUT)
        config = json.loads((self.folder / "out/config.json").read_text())
        self.assertEqual(repr((config["initializer_range"], config["hidden_size"])), "(1.0, 16)")

    def test_generation_ends_as_its_own_config_says(self):
        flags = ["--prompt", "The", "--tokens", 4]
        ids = self.snug("generate", self.llama, flags=flags).json["token_ids"]
        self.write("llama/generation_config.json", {"eos_token_id": [-1, ids[2]]})
        result = self.snug("generate", self.llama, flags=flags).json
        self.assertEqual((result["token_ids"], result["ended"]), (ids[: ids.index(ids[2])], True))

    def test_a_new_run_leaves_nothing_of_the_one_it_replaces(self):
        self.snug("train", self.llama, OUT, LORA)
        self.snug("train", self.llama, OUT, flags=["--overwrite"])
        self.assertEqual(list((self.folder / "out").rglob("adapter_*")), [])

    def test_frozen_bf16_weights_stay_so_and_change_no_bit(self):
        self.snug("train", self.llama, "output.dir=wide", "optimizer.lr=0")
        narrow = self.snug("train", self.llama, OUT, LORA).json
        wide = self.snug("train", self.llama, "output.dir=again", LORA, "model.path=wide").json
        self.assertEqual(self.metrics("loss"), self.metrics("loss", "again"))
        sizes = [run["peak_bytes_by_kind"]["parameters"] for run in (narrow, wide)]
        self.assertLess(sizes[0], 0.55 * sizes[1])

    def test_lora_resumes_and_its_snapshot_evaluates_as_the_merged_model(self):
        settings = [LORA, "optimizer.lr=0.01", "data.validation=0.3"]
        self.snug("train", self.llama, *settings, "output.dir=straight")
        self.snug("train", self.llama, *settings, OUT, "train.steps=1")
        self.refused(self.llama, OUT, "model.lora.rank=4", says="lora.rank", flags=["--resume"])
        self.snug("train", self.llama, *settings, OUT, flags=["--resume"])
        self.assert_ends_as("straight")
        merged, apart = (
            self.snug("eval", self.llama, *settings, flags=["--weights", weights]).json["loss"]
            for weights in ("out", self.snapshots()[-1])
        )
        self.assertAlmostEqual(merged, apart, delta=1e-5)
