"""What a run stores of how its rows met the chat template, and how it goes on from that."""

import shutil

from chats import TEMPLATE, ChatTest, turns
from folders import END_ID
from support import CHECKOUT, OUT, RESUME


class Records(ChatTest):
    def test_the_output_tells_how_it_was_trained_and_where_a_turn_ends(self):
        pair = {"prompt": "a", "completion": "b"}
        for rows, settings, is_chat in (
            ([{"text": "a b"}, {"messages": turns("a", "b")}], [], True),
            ([pair], [], True),
            ([pair], ["data.chat=false"], False),
            ([{"text": "a b"}], [], False),
        ):
            self.write_rows(rows)
            self.train(*settings)
            self.assertIs(self.read("out/config.json")["snug_chat"], is_chat)
            for name in ("config", "generation_config"):
                ends = self.read(f"out/{name}.json")["eos_token_id"]
                self.assertEqual(END_ID in (ends if isinstance(ends, list) else [ends]), is_chat)

    def assert_plain(self, *ways):
        for way in ways:
            for verb, *words in (("generate", "--prompt", "a"), ("eval", "rows.jsonl")):
                command = [verb, way[0], *words, *way[1:], "--json"]
                key = "token_ids" if verb == "generate" else "loss"
                plain = self.command(*command, "--set", "data.chat=false").json[key]
                self.assertEqual(self.command(*command).json[key], plain, command)

    def test_weights_that_learned_without_the_template_are_used_without_it(self):
        self.write_rows([{"prompt": "a", "completion": "b"}])
        self.train("data.chat=false")
        (self.folder / "out/snug_run.json").unlink()
        self.assert_plain(["out"], ["m", "--weights", "out"])

    def test_a_prompt_is_laid_out_as_plain_alpaca_rows_were(self):
        self.write_rows([{"instruction": "a", "output": "b"}])
        laid_out = "### Instruction:\na\n\n### Response:\n"

        def ids(name, prompt):
            return self.command("generate", name, "--prompt", prompt, "--json").json["prompt_ids"]

        for has_template in (True, False):
            self.train(*["data.chat=false"] * has_template)
            (self.folder / "out/snug_run.json").unlink()
            self.assertEqual(ids("out", "a"), self.ids(laid_out))
            self.assertEqual(ids("out", laid_out), self.ids(laid_out))
            (self.folder / "m/chat_template.jinja").unlink(missing_ok=True)
        self.write_rows([{"prompt": "a", "completion": "b"}])
        self.train("model.path=out", "output.dir=again")
        self.assertEqual(ids("again", "a"), self.ids("a"))

    def test_a_released_run_goes_on_without_the_template(self):
        """Its model has one, which version 0.1.0 did not apply."""
        fixtures = CHECKOUT / "tests/fixtures"
        shutil.copytree(fixtures / "unwrapped_v1", self.folder, dirs_exist_ok=True)
        shutil.copy(fixtures / "tokenizers/smollm2.json", self.folder / "base/tokenizer.json")
        run = self.folder / "run.json"
        then = self.read("results.json")
        self.assertAlmostEqual(self.snug("eval", run).json["loss"], then["eval"], places=5)
        shutil.copy(self.folder / "base/tokenizer.json", self.folder / "out")
        shutil.copy(self.folder / "base/chat_template.jinja", self.folder / "out")
        self.assert_plain(["out"], [run], [run, "--weights", "out/model.safetensors"])
        self.refused(
            run, "data.chat=true", "data.truncate=true", says='data.chat was "false"', **RESUME
        )
        for steps in (3, 5):
            result = self.snug("train", run, f"train.steps={steps}", **RESUME)
            self.assertNotIn("warning", result.err.replace("warning: the instruction set", ""))
        self.assertAlmostEqual(result.json["validation_loss"], then["after_5"], places=5)

    def test_a_template_that_prints_the_time_goes_on_at_the_time_that_it_began(self):
        self.write("m/chat_template.jinja", "{{ strftime_now('%H') }}" + TEMPLATE)
        self.write_rows({"messages": turns("a", letter)} for letter in "bcde")
        self.job["data"]["validation"] = 0.5
        early, late = {"env": {"TZ": "UTC0"}}, {"env": {"TZ": "UTC-5"}}
        self.snug("train", self.job, OUT, **early)
        resumed = self.snug("train", self.job, OUT, "train.steps=2", **RESUME, **late)
        loss = self.snug("eval", self.job, OUT, **late).json["loss"]
        self.assertAlmostEqual(loss, resumed.json["validation_loss"], places=5)
