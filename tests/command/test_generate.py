"""`snug generate` and `snug tokenize`, beyond what the reference's fixtures cover."""

from support import CHECKOUT, OUT, CommandTest, gpt2, measures_memory, synthetic_run

PRETRAINED = CHECKOUT / "tests/fixtures/pretrained"
NO_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
LLAMA = synthetic_run({"type": "transformer", "path": str(PRETRAINED / "llama")})


class Generate(CommandTest):
    def generate(self, run, prompt, *flags, settings=(), **keys):
        return self.snug("generate", run, *settings, flags=["--prompt", prompt, *flags], **keys)

    def test_it_says_what_it_learned_past_its_own_positions(self):
        self.write("text.txt", "abcdefg " * 200)
        model = gpt2(n_layer=1, n_embd=32, n_head=2, n_positions=11, **NO_DROPOUT)
        data = {"format": "text", "path": "text.txt"}
        run = synthetic_run(model, steps=150, data=data, optimizer={"lr": 0.01})
        self.snug("train", run, OUT)
        for prompt in ("abc", "abcdefg " * 5 + "abc"):
            result = self.generate(run, prompt, "--tokens", 45, settings=[OUT])
            self.assertEqual(result.json["text"], prompt + "defg " + "abcdefg " * 5)
            self.assertIn("11 positions", result.err)
        plain = self.command("generate", "run.json", "--set", OUT, "--prompt", "cd", "--tokens", 3)
        self.assertEqual(plain.out, "cdefg\n")

    def test_sampling_goes_by_the_seed(self):
        def ids(*flags, seed=0):
            result = self.generate(LLAMA, "The", "--tokens", 12, *flags, settings=[f"seed={seed}"])
            return result.json["token_ids"]

        warm = ["--temperature", 2]
        self.assertEqual(ids(*warm), ids(*warm))
        self.assertNotEqual(ids(*warm), ids(*warm, seed=1))
        self.assertEqual(ids(*warm, "--top-k", 1), ids())
        self.assertEqual(ids("--temperature", 1e-6), ids())
        self.assertEqual(ids(*warm, "--seed", 1), ids(*warm, seed=1))
        self.assertEqual(ids(*warm, "--top-p", 1e-9), ids())
        self.assertEqual(ids(*warm, "--top-p", 1), ids(*warm))

    def test_bytes_that_are_no_text_still_give_json(self):
        run = synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=1, n_positions=80))
        self.assertIn("\ufffd", self.generate(run, "x", "--temperature", 1).json["text"])

    def test_an_empty_prompt_needs_a_first_token(self):
        self.assertEqual(self.generate(LLAMA, "").json["prompt_ids"], [2069])
        run = synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=1))
        self.assertIn("prompt is empty", self.generate(run, "", status=2).err)

    def test_bad_requests(self):
        self.assertIn("snug predict", self.generate(synthetic_run(), "a", status=2).err)
        self.assertIn("--temperature", self.generate(LLAMA, "a", "--top-k", 3, status=2).err)
        self.assertIn("--tokens", self.generate(LLAMA, "a", "--tokens", 0, status=2).err)
        small = synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=1, vocab_size=50))
        self.assertIn("vocab_size is 50", self.generate(small, "a", status=2).err)

    @measures_memory
    def test_the_cache_is_inside_the_budget(self):
        run = synthetic_run(gpt2(n_layer=16, n_embd=128, n_head=2, n_positions=2000))
        request = [run, "word " * 350, "--tokens", 20]
        refusal = self.generate(*request, settings=["memory.budget=1MiB"], status=3)
        least = refusal.json["minimum_budget_bytes"]
        self.assertGreater(refusal.json["peak_bytes_by_kind"]["state"], 16 * 1750 * 256 * 4)
        result = self.generate(*request, settings=[f"memory.budget={least}"])
        self.assertLessEqual(result.peak, least)


class Tokenize(CommandTest):
    def test_json_has_the_same_ids_or_only_an_error(self):
        words = ["tokenize", PRETRAINED / "gpt2/tokenizer.json", self.write("a.txt", "Hello é")]
        ids = self.command(*words, "--json").json["ids"]
        self.assertEqual(self.command(*words).out.split(), list(map(str, ids)))
        self.write("a.txt", "Hello é".encode("utf-16"))
        self.assertEqual(self.command(*words, "--json").json["ids"], ids)
        self.write("a.txt", b"word\n" * 20_000 + b"\xff")
        self.assertIn("line 20001", self.command(*words, "--json", status=2).json["error"])
