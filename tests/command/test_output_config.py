"""The output folder's JSON files tell Transformers what was trained."""

import json

from folders import END, END_ID, END_OF_TEXT_ID, PRETRAINED, FolderTest

LINEAR = {"rope_type": "linear", "factor": 2.0}


def rope_of(config):
    """As Transformers reads it."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return {"rope_type": "default", "rope_theta": config.get("rope_theta", 10_000)} | rope


class OutputConfig(FolderTest):
    def end_tokens(self):
        return [
            self.read(f"out/{name}.json")["eos_token_id"]
            for name in ("config", "generation_config")
        ]

    def test_the_runs_end_token_replaces_the_folders_in_every_file(self):
        self.write("m/special_tokens_map.json", {"eos_token": {"content": "<|endoftext|>"}})
        self.train(f"model.config.eos_token_id={END_ID}")
        self.assertEqual(self.end_tokens(), [END_ID] * 2)
        for name in ("tokenizer_config", "special_tokens_map"):
            self.assertEqual(self.read(f"out/{name}.json")["eos_token"], END)

    def test_the_tokenizers_end_token_stops_generation_too(self):
        self.edit("tokenizer_config", eos_token=END)
        self.train()
        self.assertEqual(self.end_tokens(), [[END_ID, END_OF_TEXT_ID]] * 2)

    def test_numbers_are_as_they_were_written_unless_transformers_refuses_that(self):
        path = self.folder / "m/config.json"
        numbers = '"a": 1e-06, "b": [2.0, 2, 1.50], "c": 123456789012345678901234567890,'
        path.write_text(path.read_text().replace("{", "{" + numbers, 1))
        self.train("model.config.attention_dropout=0.0", "model.config.max_position_embeddings=1e2")
        text = " ".join((self.folder / "out/config.json").read_text().split())
        for part in (numbers, '"factor": 8.0', '"attention_dropout": 0.0', 'embeddings": 100,'):
            self.assertIn(part, text)

    def test_comments_and_trailing_commas_are_left_out(self):
        path = self.folder / "m/config.json"
        path.write_text(path.read_text().replace("{", '{"a": {"b": [2.0, /* two */ 2,],},', 1))
        self.train()
        self.assertEqual(repr(self.read("out/config.json")["a"]), "{'b': [2.0, 2]}")

    def test_rope_is_what_the_run_asked_for_in_either_spelling(self):
        new = json.loads((PRETRAINED / "llama3/config.json").read_text())
        llama3 = dict(new["rope_parameters"])
        bare = {key: value for key, value in new.items() if key != "rope_parameters"}
        scaling = {key: value for key, value in llama3.items() if key != "rope_theta"}
        old = bare | {"rope_theta": 100.0, "rope_scaling": scaling}
        for own, expected in (
            ({"rope_theta": 7.0}, llama3 | {"rope_theta": 7.0}),
            ({"rope_scaling": LINEAR}, LINEAR | {"rope_theta": 100.0}),
            ({"rope_scaling": None}, {"rope_type": "default", "rope_theta": 100.0}),
            ({"rope_parameters": LINEAR | {"rope_theta": 7.0}}, LINEAR | {"rope_theta": 7.0}),
        ):
            self.write("m/config.json", bare | {"rope_parameters": expected})
            self.train()
            loss = self.metrics("loss")
            for config in (old, new):
                self.write("m/config.json", config)
                self.train(f"model.config={json.dumps(own)}")
                self.assertEqual(self.metrics("loss"), loss, own)
                self.assertEqual(rope_of(self.read("out/config.json")), expected)

    def test_a_folders_rope_scaling_hides_its_rope_parameters(self):
        self.edit("config", rope_scaling=LINEAR)
        self.train()
        loss = self.metrics("loss")
        self.edit("config", rope_parameters=None)
        self.train()
        self.assertEqual(self.metrics("loss"), loss)
