"""Plans for shapes that were not measured hold the budget, and few shapes are measured."""

import copy
import random

import snug_torch
import torch
import transformers
from models import deep_cnn, gpt2
from support import DEVICE, Case, Function, Residual, minimum_of, peak_of, step
from torch import nn


def tokens_of(length, batch=2):
    tokens = torch.randint(64, (batch, length))
    mask = torch.ones_like(tokens)
    mask[0, length // 2 :] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens}


def state_after(model, sample):
    """Of one step, with its peak. The gradients are there before it, since no budget has them."""
    torch.manual_seed(1)
    random.seed(1)
    for weight in model.parameters():
        weight.grad = torch.zeros_like(weight)
    peak = peak_of(lambda: step(model, sample))
    gradients = [weight.grad for weight in model.parameters()]
    return peak, (gradients, list(model.buffers()), torch.rand(4), random.random())


def results_after(model, sample):
    """The same, where the step may measure, which the profiler would prevent."""
    torch.manual_seed(1)
    random.seed(1)
    model.zero_grad()
    step(model, sample)
    gradients = [weight.grad for weight in model.parameters()]
    return gradients, list(model.buffers()), torch.rand(4), random.random()


class Shapes(Case):
    def check(self, model, sample_of, measured, derived, share=0.6):
        """Under the profiler nothing can be measured, so the first step of each must fit too."""
        plain, largest = copy.deepcopy(model), sample_of(measured[0])
        least = minimum_of(model, largest)
        most = state_after(copy.deepcopy(model), largest)[0]
        budget = int(least + share * (most - least))
        snug_torch.fit(model, largest, budget)
        for size in measured[1:]:
            model(**s) if isinstance(s := sample_of(size), dict) else model(s)
            self.assertTrue(model.plan.measured)
        plain.load_state_dict(model.state_dict())
        plans = []
        for size in derived:
            with self.subTest(size):
                sample = sample_of(size)
                peak, found = state_after(model, sample)
                self.assert_identical(found, state_after(plain, sample)[1])
                self.assertLessEqual(peak, model.plan.predicted_peak_bytes)
                self.assertLessEqual(model.plan.predicted_peak_bytes, budget)
                self.assertFalse(model.plan.measured)
                plans.append(model.plan)
        return plans

    def test_lengths_with_attention_scores(self):
        model, _ = gpt2(2, length=128, width=32, depth=6)
        plans = self.check(model, tokens_of, (96, 12), (7, 13, 30, 57, 80, 95, 103))
        self.assertEqual(plans[2].extra_compute, 0)
        self.assertGreater(plans[-2].extra_compute, 0)

    def test_lengths_at_which_fused_attention_takes_more_scratch_memory(self):
        config = transformers.LlamaConfig(
            vocab_size=64,
            hidden_size=32,
            intermediate_size=64,
            num_attention_heads=2,
            num_hidden_layers=8,
            use_cache=False,
        )
        self.check(transformers.LlamaForCausalLM(config), tokens_of, (190, 40), (100, 192, 200))

    def test_two_lengths_and_a_last_short_batch(self):
        sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_heads": 2, "num_layers": 2}
        config = transformers.T5Config(vocab_size=64, decoder_start_token_id=0, **sizes)

        def sample_of(sizes):
            batch, source, target = sizes
            return tokens_of(source, batch) | {"labels": torch.randint(64, (batch, target))}

        model = transformers.T5ForConditionalGeneration(config)
        derived = ((4, 40, 62), (4, 62, 40), (3, 60, 60), (4, 66, 20))
        self.check(model, sample_of, ((4, 64, 64), (4, 36, 36)), derived, share=0.8)

    def test_sizes_of_images_under_batch_norm(self):
        model, _ = deep_cnn(1, channels=8, depth=12)
        derived = ((17, 17), (20, 28), (31, 9), (33, 32))
        self.check(model, lambda size: torch.randn(4, 3, *size), ((32, 32), (12, 12)), derived)

    def test_few_of_many_lengths_are_measured(self):
        model = nn.Sequential(*(Residual(nn.Linear(32, 32), nn.Tanh()) for _ in range(8)))
        snug_torch.fit(model, torch.randn(400, 32), "600KiB", checkpointing={"strategy": "optimal"})
        measured, choose = set(), random.Random(0)
        for length in (choose.randrange(100, 600) for _ in range(100)):
            model(torch.randn(length, 32))
            measured |= {length} if model.plan.measured else set()
        self.assertLessEqual(len(measured), 6)

    def test_a_shape_that_stays_gets_an_exact_plan(self):
        model = nn.Sequential(*(Residual(nn.Linear(8, 8), nn.Tanh()) for _ in range(4)))
        snug_torch.fit(model, torch.randn(64, 8), "1MiB", checkpointing={"strategy": "all"})
        exact = []
        while not any(exact) and len(exact) < 5000:
            model(torch.randn(60, 8))
            exact.append(model.plan.measured)
        self.assertEqual((exact[0], exact[-1]), (False, True))

    def test_values_of_integers_make_no_new_plan_unless_they_are_a_mask(self):
        model, _ = gpt2(2, length=16, width=16, depth=2)
        ones = torch.ones(2, 16, dtype=torch.int64)
        sample = {"input_ids": ones + 1, "attention_mask": ones, "labels": ones + 2}
        plan = snug_torch.fit(model, sample, "1MiB").plan
        for name in ("input_ids", "labels"):
            model(**sample | {name: sample[name].tril()})
            self.assertIs(model.plan, plan)
        model(**sample | {"attention_mask": ones.tril(8)})
        self.assertIsNot(model.plan, plan)


class Irregular(nn.Module):
    """It has state of every kind, and `glue(self, x)` calls its blocks."""

    def __init__(self, block, glue):
        super().__init__()
        self.glue, self.norm, self.calls, self.lengths = glue, nn.BatchNorm1d(32), 0, []
        self.generator = torch.Generator(DEVICE).manual_seed(2)
        self.blocks = nn.ModuleList(Function(block) for _ in range(6))

    def forward(self, x):
        self.calls += 1
        self.lengths.append(len(x))
        noise = torch.rand(32, generator=self.generator) + random.random() + self.calls
        return self.glue(self, torch.dropout(self.norm(x), 0.1, True) * noise)


def regular(block, x):
    return block.linear(x).sin().cos()


def in_turn(model, x):
    for block in model.blocks:
        x = block(x)
    return x


def padded(x):
    return nn.functional.pad(x, (0, 0, 0, -len(x) % 512))


class BrokenBounds(Case):
    """The model is measured with 1,024 and 512 rows, and does something else with 600."""

    def check(self, block=regular, glue=in_turn):
        model, x = Irregular(block, glue), torch.randn(1024, 32)
        budget = minimum_of(model, x) * 5 // 4
        snug_torch.fit(model, x, budget, checkpointing={"strategy": "optimal"})(x[:512])
        self.assertTrue(model.plan.measured)
        plain, lengths = snug_torch.unfit(copy.deepcopy(model)), model.lengths
        self.assert_identical(results_after(model, x[:600]), results_after(plain, x[:600]))
        self.assertTrue(model.plan.measured)
        self.assertEqual(lengths, [512, 600])
        self.assertLessEqual(state_after(model, x[:600])[0], budget)

    def test_a_block_that_pads(self):
        self.check(block=lambda m, x: regular(m, padded(x + 1))[: len(x)].clone())

    def test_padding_before_or_after_the_blocks(self):
        self.check(glue=lambda m, x: in_turn(m, padded(x)))
        self.check(glue=lambda m, x: padded(in_turn(m, x)).sin().cos())

    def test_a_block_that_branches(self):
        self.check(block=lambda m, x: regular(m, x).sin() if len(x) % 512 else regular(m, x))

    def test_a_block_that_overwrites_its_input(self):
        self.check(block=lambda m, x: regular(m, (x.add_(1) if len(x) % 512 else x) * 2))

    def test_more_or_fewer_calls(self):
        self.check(glue=lambda m, x: in_turn(m, m.blocks[0](x) if len(x) % 512 else x))
        self.check(glue=lambda m, x: m.blocks[0](x) if len(x) % 512 else in_turn(m, x))

    def test_a_tensor_from_the_abandoned_pass_gives_no_gradient(self):
        model = Irregular(lambda m, x: regular(m, padded(x + 1))[: len(x)].clone(), in_turn)
        snug_torch.fit(model, torch.randn(500, 32), "1GiB")
        kept = []
        model.blocks[0].linear.register_forward_hook(lambda _, __, y: kept.append(y.mean()))
        model(torch.randn(520, 32))
        with self.refuses("a hook kept"):
            kept[0].backward()

    def test_a_model_that_overwrites_its_input_is_always_measured(self):
        model = nn.Sequential(nn.ReLU(inplace=True), Function(regular))
        snug_torch.fit(model, torch.randn(64, 32), "1MiB")(torch.randn(60, 32))
        self.assertTrue(model.plan.measured)
