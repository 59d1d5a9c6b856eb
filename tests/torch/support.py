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
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # or its sums have no fixed order

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def peak_of(step):
    """On the default device."""
    with torch.profiler.profile(profile_memory=True) as profiler:
        step()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    level, peak, device = 0, 0, torch.get_default_device().type
    for event in sorted(events, key=lambda event: event.start_ns()):
        level += event.nbytes() if event.device_type().name.lower() == device else 0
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


def random_state():
    return torch.get_rng_state(), torch.cuda.get_rng_state() if DEVICE == "cuda" else None


def trace(model, sample, around_forward=nullcontext):
    """All that two steps leave behind."""
    torch.manual_seed(1)
    random.seed(1)
    model.zero_grad()
    losses = [step(model, sample, around_forward) for _ in range(2)]
    gradients = {name: weight.grad for name, weight in model.named_parameters()}
    return losses, gradients, dict(model.state_dict()), random_state(), random.random()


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
    device = DEVICE

    def setUp(self):
        if self.device != "cpu":
            torch.set_default_device(self.device)
            self.addCleanup(torch.set_default_device, None)
            torch.use_deterministic_algorithms(True, warn_only=True)
            self.addCleanup(torch.use_deterministic_algorithms, False)
            # cuBLAS allocates its workspace at the first product of each thread.
            step(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), torch.ones(8, 8))
        torch.manual_seed(0)

    def assert_identical(self, these, those):
        torch.testing.assert_close(these, those, rtol=0, atol=0)

    def assert_same_in_any_budget(self, model, sample, around_forward=nullcontext, **options):
        """From the least budget upwards, each of which must hold too. Returns the plans."""

        def fitted_in(budget):
            with around_forward():
                return snug_torch.fit(copy.deepcopy(model), sample, budget, **options)

        with around_forward():
            least = minimum_of(model, sample, **options)
        tightest = fitted_in(least)
        most = max(least, tightest.plan.plain_peak_bytes)
        expected = trace(copy.deepcopy(model), sample, around_forward)
        plans = []
        for budget in sorted({least, (least + most) // 2, most}):
            fitted = tightest if budget == least else fitted_in(budget)
            with self.subTest(plan=fitted.plan):
                self.assert_identical(trace(fitted, sample, around_forward), expected)
                self.assertLessEqual(step_peak(fitted, sample, around_forward), budget)
            plans.append(fitted.plan)
        return plans

    def refuses(self, pattern):
        return self.assertRaisesRegex(snug_torch.Error, pattern)
