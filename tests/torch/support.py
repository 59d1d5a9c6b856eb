"""Compares a fitted model with its plain twin, and counts what a step allocates."""

import copy
import os
import random
import unittest
from contextlib import nullcontext

import snug_torch
import torch
from torch import nn

os.environ.setdefault("KINETO_LOG_LEVEL", "6")


def peak_of(step):
    with torch.profiler.profile(profile_memory=True) as profiler:
        step()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    level = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        level += event.nbytes()
        peak = max(peak, level)
    return peak


def call(model, sample):
    if isinstance(sample, dict):
        return model(**sample)
    return model(*sample) if isinstance(sample, tuple) else model(sample)


def step(model, sample, around_forward=nullcontext):
    """The output stays alive, as it does in most loops."""
    with around_forward():
        output = call(model, sample)
    output, *terms = output if isinstance(output, tuple) else (output,)
    loss = output.loss if hasattr(output, "loss") else output.log_softmax(-1).mean()
    loss = sum(terms, loss)
    loss.backward()
    return loss.detach()


def step_peak(model, sample, around_forward=nullcontext):
    """The first step makes the gradients, which no budget covers."""
    step(model, sample, around_forward)
    return peak_of(lambda: step(model, sample, around_forward))


def minimum_of(model, sample, **options):
    try:
        snug_torch.fit(model, sample, 0, **options)
    except snug_torch.BudgetError as error:
        return error.minimum
    raise AssertionError("it fits in no memory")


def trace(model, sample, around_forward=nullcontext):
    """All that two steps leave behind."""
    torch.manual_seed(1)
    random.seed(1)
    model.zero_grad()
    losses = [step(model, sample, around_forward) for _ in range(2)]
    gradients = {name: weight.grad for name, weight in model.named_parameters()}
    return losses, gradients, dict(model.state_dict()), torch.get_rng_state(), random.random()


class Residual(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x):
        return x + self.body(x)


class Function(nn.Module):
    """`function(self, x)`, with a linear layer of its own."""

    def __init__(self, function, width=32):
        super().__init__()
        self.function, self.linear = function, nn.Linear(width, width)

    def forward(self, *args):
        return self.function(self, *args)


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def assert_identical(self, these, those):
        torch.testing.assert_close(these, those, rtol=0, atol=0)

    def assert_same_in_any_budget(self, model, sample, around_forward=nullcontext, **options):
        """From the least budget upwards, each of which must hold too. Returns the plans."""
        with around_forward():
            least = minimum_of(model, sample, **options)
            most = snug_torch.fit(copy.deepcopy(model), sample, "1TiB").plan.plain_peak_bytes
        expected = trace(copy.deepcopy(model), sample, around_forward)
        plans = []
        for budget in (least, (least + max(least, most)) // 2, max(least, most)):
            with around_forward():
                fitted = snug_torch.fit(copy.deepcopy(model), sample, budget, **options)
            with self.subTest(plan=fitted.plan):
                self.assert_identical(trace(fitted, sample, around_forward), expected)
                self.assertLessEqual(step_peak(fitted, sample, around_forward), budget)
            plans.append(fitted.plan)
        return plans

    def refuses(self, pattern):
        return self.assertRaisesRegex(snug_torch.Error, pattern)
