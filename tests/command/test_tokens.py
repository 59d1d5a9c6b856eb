"""A folder's text becomes the ids that Transformers 5.17 gives for it."""

import json
import shutil

from folders import END, END_ID, END_OF_TEXT, END_OF_TEXT_ID, NEW_ID, START, START_ID, FolderTest
from support import gpt2

# Python reads each of these, and writes all but the repeated key.
FLAWS = (
    '"nan": [NaN, -Infinity], "twice": {"a": 1, "a": 2}, "twice": 3, "half": "\\ud83d\\"", '
    f'"deep": {"[" * 100}{"]" * 100}, "long": "{"x" * 1_100_000}", "many": {[0] * 210_000}'
)


class TokensTest(FolderTest):
    def surround(self, before, after):
        """Makes the post-processor add these ids."""
        pieces = [{"SpecialToken": {"id": "before"}}, {"Sequence": {"id": "A"}}]
        template = {
            "type": "TemplateProcessing",
            "single": [*pieces, {"SpecialToken": {"id": "after"}}],
            "special_tokens": {"before": {"ids": before}, "after": {"ids": after}},
        }
        self.edit("tokenizer", post_processor=template)


class TokenizerConfig(TokensTest):
    def test_its_added_tokens_count(self):
        stripping = {"content": END, "rstrip": True}
        decoder = {NEW_ID + 1: {"content": "<b>"}, NEW_ID: {"content": "<a>"}, END_ID: stripping}
        self.edit("tokenizer_config", added_tokens_decoder=decoder)
        for tokenizer in ("m", "m/tokenizer.json"):
            self.assertEqual(self.ids(f"<a><b>{END} \n", tokenizer), [NEW_ID, NEW_ID + 1, END_ID])

    def test_special_tokens_that_are_new_take_the_next_ids(self):
        self.edit(
            "tokenizer_config",
            additional_special_tokens=["<d>"],
            image_token="<c>",
            pad_token={"__type": "AddedToken", "content": "<b>", "lstrip": True},
            bos_token="<a>",
        )
        self.assertEqual(self.ids("<a>  <b><c><d>"), list(range(NEW_ID, NEW_ID + 4)))

    def test_older_files_count_unless_there_is_a_decoder(self):
        plain = self.ids("<a><b>")
        self.write("m/added_tokens.json", {"<a>": NEW_ID})
        self.write("m/special_tokens_map.json", {"pad_token": {"content": "<b>"}})
        self.assertEqual(self.ids("<a><b>"), [NEW_ID, NEW_ID + 1])
        self.edit("tokenizer_config", added_tokens_decoder={})
        self.assertEqual(self.ids("<a><b>"), plain)

    def test_gpt2s_class_has_its_own_steps(self):
        spaced = self.ids("the")  # this tokenizer.json puts a space first
        self.edit("tokenizer_config", tokenizer_class="GPT2TokenizerFast")
        self.assertNotEqual(self.ids("the"), spaced)
        self.edit("tokenizer_config", add_prefix_space=True)
        self.assertEqual(self.ids("the"), spaced)

    def test_what_transformers_passes_over_changes_nothing(self):
        text = "the ferry " * 9
        plain = self.ids(text)
        flags = {"add_bos_token": True, "add_eos_token": True, "add_prefix_space": False}
        self.edit("tokenizer_config", bos_token=START, model_max_length=4, **flags)
        self.edit("tokenizer", truncation={"max_length": 4}, padding={"strategy": {"Fixed": 99}})
        self.assertEqual(self.ids(text), plain)

    def test_what_else_would_change_ids_is_refused(self):
        for keys, says in (
            ({"tokenizer_class": "T5Tokenizer"}, "the tokenizer_class T5Tokenizer is not"),
            ({"split_special_tokens": True}, "split_special_tokens is not supported"),
            ({"eos_token": 2}, '"eos_token" must be a string'),
            ({"added_tokens_decoder": {"x": {}}}, 'added_tokens_decoder has "x" for an id'),
        ):
            self.write("m/tokenizer_config.json", keys)
            self.refused(self.job, says=f"tokenizer_config.json: {says}")

    def test_an_older_format_gets_the_line_that_converts_it(self):
        (self.folder / "m/tokenizer.json").unlink()
        self.write("m/tokenizer.model", "")
        self.refused(self.job, says="backend_tokenizer.save('tokenizer.json')")


class StartAndEnd(TokensTest):
    def setUp(self):
        super().setUp()
        self.words = self.ids("Green.")
        self.edit("tokenizer_config", eos_token=END)

    def assert_row(self, row, ids, *settings, prompt=1):
        """The row has the loss of these ids, of which the first `prompt` are not learnt."""
        self.write("other.jsonl", '{"text": "other words"}')
        self.write_rows([row])
        for name in ("x", "other_x"):
            self.write_ids(name, ids[:-1])
        for name in ("y", "other_y"):
            self.write_ids(name, [-100] * (prompt - 1) + ids[prompt:])
        rows = {"format": "jsonl", "path": "other.jsonl", "sequence": 32}
        arrays = {"format": "npy", "inputs": "other_x", "targets": "other_y"}
        own, expected = (
            self.snug("eval", self.job | {"data": data}, *settings).json["loss"]
            for data in (
                rows | {"validation": {"path": "rows.jsonl"}},
                arrays | {"validation": {"inputs": "x", "targets": "y"}},
            )
        )
        self.assertAlmostEqual(own, expected, places=5, msg=row)

    def test_a_row_ends_with_the_tokenizers_token_unless_the_run_names_another(self):
        row, ends = {"text": "Green."}, "model.config.eos_token_id="
        self.assert_row(row, [*self.words, END_ID])
        self.assert_row(row, [*self.words, END_ID], f"{ends}{[START_ID, END_ID]}")
        self.assert_row(row, [*self.words, START_ID], f"{ends}{START_ID}")
        self.assert_row(row, self.words, f"{ends}null")
        self.refused(self.job, f"{ends}9999", says="eos_token_id must be at most 2063")
        self.edit("tokenizer_config", eos_token=None)
        self.assert_row(row, [*self.words, END_OF_TEXT_ID])

    def test_a_row_that_is_ended_gets_no_second_end(self):
        for text in (f"Green.{END}", f"Green.{END} \r\n\n", f"Green.{END_OF_TEXT}\n"):
            self.assert_row({"text": text}, self.ids(text))
        self.assert_row({"text": f"{END}Green."}, [END_ID, *self.words, END_ID])

    def test_the_post_processor_adds_nothing_that_is_there(self):
        newline = self.ids("\n")
        self.surround([START_ID], [END_ID])
        whole = [START_ID, *self.words, END_ID]
        for text in ("Green.", f"{START}Green.", f"Green.{END}"):
            self.assertEqual(self.ids(text), whole)
            self.assert_row({"text": text}, whole)
        self.assertEqual(self.ids(f"Green.{END}\n"), whole + newline)
        self.assertEqual(self.generate(f"{START}Green.")["prompt_ids"], whole)

    def test_a_prompt_may_start_with_the_start_token(self):
        self.surround([START_ID], [])
        ids = [START_ID, *self.words, *self.words, END_ID]
        for prompt in ("Green.", f"{START}Green."):
            row = {"completion": "Green.", "prompt": prompt}
            self.assert_row(row, ids, prompt=1 + len(self.words))
        self.assert_row(
            {"prompt": "", "completion": f"{START}Green."}, ids[: -len(self.words) - 1] + [END_ID]
        )

    def test_generation_stops_where_rows_were_ended(self):
        self.write_rows([{"prompt": "Colour?", "completion": "Green."}])
        self.job["data"] = {"format": "jsonl", "path": "rows.jsonl", "sequence": 16}
        self.train("train.steps=60", "optimizer.lr=0.03")
        for model in ("output.dir=out", "model.path=out"):
            result = self.generate("Colour? Green.", model)
            self.assertEqual((result["token_ids"], result["ended"]), ([], True))


class Bytes(FolderTest):
    def setUp(self):
        super().setUp()
        self.fresh = gpt2(vocab_size=300, n_layer=1, n_embd=8, n_head=1, n_positions=8)

    def assert_bytes(self, **model):
        self.job["model"] = {"type": "transformer"} | model
        self.assertEqual(self.generate("Hi")["prompt_ids"], list(b"Hi"))

    def assert_refused(self, **model):
        self.job["model"] = {"type": "transformer"} | model
        self.refused(
            self.job,
            says="tokenizer.json does not exist",
            verb="generate",
            flags=["--prompt", "Hi"],
        )

    def test_a_pretrained_model_without_a_tokenizer_takes_only_ids(self):
        for file in (self.folder / "m").glob("tokenizer*"):
            file.unlink()
        self.refused(self.job, says="tokenizer.json does not exist")
        self.train('data={"format": "synthetic", "samples": 2, "sequence": 8}')
        self.assert_refused(path="out")
        self.assert_refused(config=self.read("m/config.json"), weights="m/model.safetensors")
        self.assert_bytes(path="m", config={"snug_tokenizer": "bytes"})

    def test_weights_bring_their_folders_tokenizer(self):
        expected = self.generate("Hi")["prompt_ids"]
        self.job["model"] = {"type": "transformer", "config": self.read("m/config.json")}
        self.assertEqual(self.generate("Hi", "model.weights=m")["prompt_ids"], expected)

    def test_a_model_that_learned_from_bytes_goes_on_with_them(self):
        self.job["model"] = self.fresh
        self.train()
        self.assert_bytes(path="out")
        for weights in ("out", "out/model.safetensors", str(self.snapshots()[0])):
            self.assert_bytes(**self.fresh, weights=weights)

    def test_so_does_one_from_before_the_mark(self):
        self.job["model"] = self.fresh
        self.train()
        (self.folder / "old").mkdir()
        shutil.copy(self.folder / "out/model.safetensors", self.folder / "old")
        config = self.fresh["config"] | {"bos_token_id": None, "eos_token_id": None}
        self.write("old/config.json", json.dumps(config, separators=(",", ":")) + "\n")
        self.assert_bytes(path="old")
        self.assert_bytes(**self.fresh, weights="old")

    def test_a_model_that_learned_from_other_ids_does_not(self):
        self.job["model"] = self.fresh
        self.train('data={"format": "synthetic", "samples": 2}')
        self.assert_refused(path="out")


class Flaws(FolderTest):
    def test_a_flaw_in_an_ignored_key_does_no_harm(self):
        self.write_rows([{"text": "Green."}])
        self.job["data"] = {"format": "jsonl", "path": "rows.jsonl", "sequence": 8}
        self.train()
        expected = self.metrics("loss")
        for file in [*(self.folder / "m").glob("*.json"), self.folder / "rows.jsonl"]:
            file.write_text(file.read_text().replace("{", "{" + FLAWS + ",", 1))
        self.train()
        self.assertEqual(self.metrics("loss"), expected)
        own, base = (self.read(f"{folder}/config.json") for folder in ("out", "m"))
        self.assertTrue(repr(own) == repr(base | {"dtype": "float32"}))

    def test_one_in_a_key_that_is_read_is_named(self):
        self.write_rows([{"text": "half an emoji: \ud83d"}])
        rows = 'data={"format": "jsonl", "path": "rows.jsonl"}'
        self.refused(self.job, rows, says="line 1: this is not valid JSON")
        self.edit("config", rms_norm_eps=float("nan"))
        self.refused(self.job, says="rms_norm_eps must be a number above 0, not NaN")
        self.edit("config", rms_norm_eps=1e-6, rope_parameters={"rope_theta": float("inf")})
        self.refused(self.job, says="rope_parameters has a value that cannot be read")
