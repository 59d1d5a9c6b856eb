"""Most cases have one weight of 1, and an item's loss is that weight times the item."""

import copy
import math
import warnings

import snug_torch
import torch
from support import DEVICE, Case, Residual, peak_of
from torch import nn

IGNORED = math.nan


class OneWeight:
    def __init__(self, batch, dtype=torch.float32, **accumulation):
        self.model = nn.Linear(1, 1, bias=False, dtype=dtype)
        nn.init.ones_(self.model.weight)
        self.accumulator = snug_torch.Accumulator(self.model, batch, accumulation=accumulation)

    def loss(self, items):
        counted = items[~items.isnan()]
        return self.model(counted[:, None]).mean(), len(counted)

    def gradient(self, *items):
        batch = torch.tensor(items, dtype=self.model.weight.dtype)
        self.update = self.accumulator.backward(self.loss, batch)
        return self.model.weight.grad


def network(norm=nn.LayerNorm):
    blocks = (Residual(nn.Linear(32, 64), norm(64), nn.Tanh(), nn.Linear(64, 32)) for _ in range(4))
    return nn.Sequential(*blocks), torch.randn(1000, 32), torch.randint(32, (1000,))


def loss_of(model):
    return lambda x, y: nn.functional.cross_entropy(model(x), y)


class KnownFaults(Case):
    def test_the_mean_is_over_counted_targets(self):
        one = OneWeight(6, micro_batch=3)
        self.assertEqual(one.gradient(8, IGNORED, IGNORED, 0, 0, 0), 2)
        self.assertEqual(one.update, snug_torch.Update(2, 4, (3, 3)))

    def test_a_short_batch_is_not_underscaled(self):
        one = OneWeight(4, micro_batch=1)
        self.assertEqual([one.gradient(1, 1, 1, 1).item(), one.gradient(1, 1).item()], [1, 1])

    def test_ignored_micro_batches_and_batches(self):
        one = OneWeight(4, micro_batch=2)
        self.assertEqual(one.gradient(IGNORED, IGNORED, 2, 4), 3)
        self.assertIsNone(one.gradient(IGNORED, IGNORED, IGNORED))
        self.assertTrue(math.isnan(one.update.loss) and one.update.counted == 0)

    def test_half_precision_is_summed_wide(self):
        one = OneWeight(512, torch.bfloat16, micro_batch=1, mode="sum")
        self.assert_identical(one.gradient(*[1] * 512), torch.tensor([[512.0]]).bfloat16())

    def test_a_batch_need_not_be_a_multiple(self):
        one = OneWeight(100, micro_batch=32)
        self.assertAlmostEqual(one.gradient(*range(100)).item(), 49.5, places=4)
        self.assertEqual(one.update.micro_batches, (32, 32, 32, 4))

    def test_a_weight_outside_the_model_gets_the_mean_too(self):
        one, outside = OneWeight(4, micro_batch=2), nn.Parameter(torch.ones(()))
        for _ in range(2):
            one.accumulator.backward(lambda x: one.model(x).mean() * outside, torch.ones(4, 1))
            self.assertEqual((one.model.weight.grad, outside.grad), (1, 1))
        one.gradient(1, 1)
        self.assertIsNone(outside.grad)

    def test_a_generator_in_the_batch_draws_anew(self):
        one, draws = OneWeight(4, micro_batch=1), set()

        def loss(items, generator):
            draws.add(torch.rand((), generator=generator).item())
            return one.loss(items)

        one.accumulator.backward(loss, torch.ones(4), torch.Generator(DEVICE).manual_seed(0))
        self.assertEqual(len(draws), 4)

    def test_a_failure_midway_leaves_nothing_in_the_next_update(self):
        one = OneWeight(4, torch.bfloat16, micro_batch=2)
        losses = [one.loss]
        with self.assertRaises(IndexError):
            one.accumulator.backward(lambda x: losses.pop()(x), torch.ones(4).bfloat16())
        self.assertEqual(one.gradient(2, 2, 4, 4), 3)
        self.assertEqual(one.accumulator.state_dict()["update"], 2)

    def test_batch_norm_is_split_only_on_request(self):
        model, x, y = network(nn.BatchNorm1d)
        snug_torch.fit(model, x, "2MiB")
        update = snug_torch.Accumulator(model, 1000).backward(loss_of(model), x, y)
        self.assertEqual(update.micro_batches, (1000,))
        self.assertGreater(model.plan.extra_compute, 0)
        split = snug_torch.Accumulator(model, 1000, accumulation={"steps": 2})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                split.backward(loss_of(model), x, y)
        self.assertEqual([str(w.message)[:24] for w in caught], ['batch norm ("0.body.1") '])


class Accumulating(Case):
    def test_it_picks_the_largest_micro_batch_that_needs_no_recomputing(self):
        model, x, y = network()
        plain = copy.deepcopy(model)
        loss_of(plain)(x, y).backward()
        accumulator = snug_torch.Accumulator(snug_torch.fit(model, x[:1], "1MiB"), 1000)
        sizes = accumulator.backward(loss_of(model), x, y).micro_batches
        for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad)

        self.assertEqual(model.plan.extra_compute, 0)
        peak = peak_of(lambda: accumulator.backward(loss_of(model), x, y))
        self.assertLessEqual(peak, (1 << 20) + sum(w.nbytes for w in model.parameters()))
        model(x[: math.ceil(1000 / (len(sizes) - 1))])
        self.assertGreater(model.plan.extra_compute, 0)

    def test_a_schedule_with_a_probe_resumes_from_its_state(self):
        def make(model):
            options = {"window": 5}
            accumulation = {"schedule": "noise_scale", "options": options, "micro_batch": 24}
            return snug_torch.Accumulator(model, 32, accumulation=accumulation)

        def train(accumulator, updates):
            sizes = []
            for _ in range(updates):
                chosen = torch.randint(1000, (accumulator.next_batch(),))
                accumulator.backward(loss_of(model), x[chosen], y[chosen])
                sizes.append(len(chosen))
            return sizes

        model, x, y = network()
        first, second = make(model), make(model)
        train(first, 7)
        second.load_state_dict(first.state_dict())
        with torch.random.fork_rng():
            expected = train(first, 25)
        self.assertEqual(train(second, 25), expected)
        self.assertGreater(expected[-1], 32)

    def test_wrong_uses_are_refused(self):
        model, x, y = network()
        with self.refuses("fit the model"):
            snug_torch.Accumulator(model, 8)
        with self.refuses('"constant"'):
            snug_torch.Accumulator(model, 8, accumulation={"schedule": "constnt"})
        accumulator = snug_torch.Accumulator(model, 8, accumulation={"micro_batch": 4})
        for pattern, arguments in (
            ("from 1 to 8 samples, not 1000", (loss_of(model), x, y)),
            ("one number of samples", (loss_of(model), x[:8], y[:4])),
            ("scalar", (model, x[:8])),
            ("scalar", (lambda x: (model(x).mean(), x), x[:8])),
            ("scalar", (lambda x: (model(x).mean(), 1, 2), x[:8])),
            ("whole number of targets, not 2.5", (lambda x: (model(x).mean(), 2.5), x[:8])),
        ):
            with self.subTest(pattern), self.refuses(pattern):
                accumulator.backward(*arguments)
        for state in ({}, {"update": 0, "schedule": ""}, {"update": 2, "schedule": "zz"}):
            with self.refuses("not .* state"):
                accumulator.load_state_dict(state)
