"""Times a fitted model against PyTorch's own checkpointing, and prints JSON for each pair.

All variants share one process and one set of weights, and take turns step by step.
"""

import argparse
import copy
import json
import time
from functools import partial

import snug_torch
import torch
from models import deep_cnn, gpt2
from support import step, step_peak
from torch.utils.checkpoint import checkpoint_sequential


def twin_of(model):
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})


def seconds_of(model, sample):
    start = time.perf_counter()
    step(model, sample)
    return time.perf_counter() - start


def compare(name, rival, model, sample, rounds, budget=None):
    """At the rival's own peak, unless there is a budget."""
    peak = step_peak(rival, sample)
    result = {"name": name, "rival_peak_bytes": peak}
    try:
        fitted = snug_torch.fit(twin_of(model), sample, budget or peak)
    except snug_torch.BudgetError as error:
        return result | {"minimum_budget_bytes": error.minimum}
    result |= {"budget_bytes": budget or peak, "peak_bytes": step_peak(fitted, sample)}
    turns = [[seconds_of(each, sample) for each in (rival, fitted)] for _ in range(rounds)]
    return result | {"turns": turns}


def cnn(rounds):
    model, images = deep_cnn(64, depth=24)
    for count in range(2, len(model) + 1):
        rival = partial(checkpoint_sequential, model, count, use_reentrant=False)
        yield compare(f"cnn, {count} segments", rival, model, images, rounds)


def transformer(rounds):
    for dropout in (0, 0.1):
        model, sample = gpt2(4, dropout=dropout)
        rival = twin_of(model)
        rival.gradient_checkpointing_enable()
        name = f"gpt2, dropout {dropout}"
        yield compare(name, rival, model, sample, rounds)
        half = step_peak(model, sample) // 2
        yield compare(f"{name}, half", rival, model, sample, rounds, half) | {"is_half": True}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int)
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    for pairs in (transformer, cnn):
        for pair in pairs(rounds):
            print(json.dumps(pair), flush=True)
