"""What the families after Llama do beyond their fixtures: budgets, and the keys of a config."""

import json

from folders import PRETRAINED, FolderTest
from support import MIB, OUT, CommandTest, measures_memory, read_safetensors, synthetic_run

SMALL = {
    "vocab_size": 256,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 4,
}
LARGER = {
    "vocab_size": 2100,
    "hidden_size": 128,
    "intermediate_size": 512,
    "num_hidden_layers": 3,
    "head_dim": 64,
    "sliding_window": 20,
    "attention_dropout": 0.1,
}
# Between them these two have every op that Llama lacks.
GEMMA = {"sliding_window_pattern": 2, "final_logit_softcapping": 3}
PHI = {"resid_pdrop": 0.1, "partial_rotary_factor": 0.5}


def run_of(family, **keys):
    model = {"type": "transformer", "config": {"model_type": family} | SMALL | keys}
    data = {"format": "synthetic", "samples": 4, "sequence": 16}
    return synthetic_run(model, batch=2, steps=2, data=data)


class SameResults(CommandTest):
    @measures_memory
    def test_under_recomputation_and_offload(self):
        offload = f"memory.offload.dir={self.disk()}"
        for family, keys in (("gemma3_text", GEMMA), ("phi3", PHI)):
            run = run_of(family, **LARGER, **keys)
            settings = ["data.sequence=300", "accumulation.steps=1"]
            self.snug("train", run, *settings, f"output.dir={family}")
            for counter, *more in (["recomputed_ops"], ["offload_bytes", offload]):
                with self.subTest(family, counter=counter):
                    least = self.minimum(run, *settings, *more, OUT, verb="plan")
                    result = self.train_within(run, least + MIB, *settings, *more, OUT)
                    self.assertGreater(result[counter], 0)
                    self.assertEqual(self.weights(), self.weights(family))

    def test_under_any_padding_and_micro_batch(self):
        self.write_rows({"text": "tide " * count} for count in (8, 11, 10, 9))
        longrope = {"type": "longrope", "short_factor": [1], "long_factor": [4]}
        switch = {"rope_scaling": longrope, "original_max_position_embeddings": 47}  # amid the rows
        for family, keys in (("gemma3_text", GEMMA), ("phi3", PHI | switch)):
            run = run_of(family, sliding_window=7, initializer_range=0.3, **keys)
            run |= {"train": {"batch": 4, "steps": 2}}
            run |= {"data": {"format": "jsonl", "path": "rows.jsonl"}}
            run |= {"optimizer": {"type": "sgd", "lr": 0.1}}
            expected = self.learned(run, "accumulation.micro_batch=1")
            padded = self.learned(run, "accumulation.micro_batch=4", "data.sequence=250")
            self.assertEqual(padded, expected, family)


class FreshWeights(CommandTest):
    def test_start_as_in_transformers(self):
        self.snug("train", run_of("gemma3_text", pad_token_id=2), OUT, "optimizer.lr=0")
        weights = read_safetensors(self.folder / "out/model.safetensors")[1]
        zeros = [at for at, value in enumerate(weights["model.embed_tokens.weight"]) if value == 0]
        self.assertEqual(zeros, list(range(16, 24)))
        for name, values in weights.items():
            self.assertEqual(set(values) == {0}, "norm" in name, name)

    def test_a_default_padding_past_the_vocabulary_is_none(self):
        self.snug("train", run_of("smollm3"), OUT)
        self.assertIsNone(json.loads((self.folder / "out/config.json").read_text())["pad_token_id"])

    def test_many_positions_make_nothing_large(self):
        run = run_of("mistral") | {"data": {"format": "synthetic", "samples": 4}}
        plans = (self.snug("plan", run, *given).json for given in ([], ["data.sequence=2048"]))
        self.assertEqual(*(plan["activation_peak_bytes"] for plan in plans))


class Keys(FolderTest):
    def loss(self, **config):
        return self.snug("eval", self.job, f"model.config={json.dumps(config)}").json["loss"]

    def setUp(self):
        super().setUp()
        text = {"path": str(PRETRAINED / "prose.txt")}
        self.job["data"] = self.job["data"] | {"sequence": 40, "validation": text}

    def test_what_is_wrong_or_not_implemented_is_named(self):
        longrope = {"type": "longrope", "short_factor": [1, 1], "long_factor": [1]}
        sliding = ["sliding_attention"] * 2
        for family, keys, says in (
            ("gemma3", {}, 'also reads images. Snug has only its text model, "gemma3_text"'),
            (
                "gemma3_text",
                {"use_bidirectional_attention": True},
                "bidirectional_attention is not",
            ),
            ("gemma3_text", {"sliding_window": None}, "block 0 has sliding_attention"),
            ("gemma3_text", {"rope_scaling": {"type": "linear"}}, 'call it "rope_type"'),
            ("gemma3_text", {"rope_parameters": {"rope_theta": 5}}, "rope_theta is an unknown key"),
            ("qwen2", {"layer_types": sliding}, "sliding_window is null or not in use"),
            ("qwen3", {"layer_types": sliding[:1]}, "has 1 items, but num_hidden_layers is 2"),
            ("qwen3", {"layer_types": ["chunked_attention"] * 2}, "layer_types[0] cannot be"),
            ("qwen3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is not implemented"),
            ("mistral", {"sliding_window": 0}, "sliding_window must be"),
            ("mistral", {"rope_parameters": {"full_attention": {}}}, "full_attention is not"),
            ("smollm3", {"no_rope_layers": [1, 2]}, "no_rope_layers[1] must be"),
            ("phi3", {"rope_scaling": longrope}, "long_factor has 1 items"),
            ("phi3", {"rope_scaling": {"type": "linear"}}, 'Snug has "default", "longrope"'),
            ("phi3", {"auto_map": {"AutoModel": "mine.Model"}}, "auto_map is not implemented"),
        ):
            with self.subTest(family, **keys):
                self.refused(run_of(family, **keys), says=says, verb="plan")

    def test_null_is_no_window_and_absent_is_the_default(self):
        def flops(**keys):
            plan = self.snug("plan", run_of("mistral", **keys), "data.sequence=9000")
            return plan.json["layers"][1]["flops"]

        self.assertEqual(flops(), flops(sliding_window=4096))
        self.assertLess(flops(), 0.8 * flops(sliding_window=None))

    def test_mistral_takes_layer_types_under_either_name(self):
        self.copy("mistral")
        mixed = {"layer_types": ["full_attention", "sliding_attention"]}
        self.assertEqual(self.loss(**mixed), self.loss(**mixed, model_type="ministral"))
        self.assertNotIn(self.loss(**mixed), [self.loss(), self.loss(sliding_window=None)])

    def test_a_runs_rope_keys_win_in_either_form_of_gemmas_config(self):
        self.copy("gemma3_text")
        published = json.loads((PRETRAINED / "gemma3_text.json").read_text())["published"]
        changes = [{"rope_theta": 9}, {"rope_local_base_freq": 9}, {"rope_scaling": None}]
        changes.append({"rope_parameters": {"sliding_attention": {"rope_theta": 9}}})
        losses = [self.loss(**change) for change in changes]
        self.assertEqual(len({self.loss(), *losses}), 4)
        self.assertEqual(losses[1], losses[3])

        self.train("model.config.rope_theta=9", "optimizer.lr=0")
        self.assertEqual(self.snug("eval", self.job, "model.path=out").json["loss"], losses[0])
        self.write("m/config.json", published)
        self.assertEqual([self.loss(**change) for change in changes], losses)

    def test_a_snapshot_knows_the_windows_and_rotations(self):
        self.copy("smollm3")
        self.train()
        for key, value in (("sliding_window", 6), ("no_rope_layers", [0, 0, 1])):
            changed = [OUT, "train.steps=2", f"model.config.{key}={value}"]
            self.refused(self.job, *changed, flags=["--resume"], says=key)
