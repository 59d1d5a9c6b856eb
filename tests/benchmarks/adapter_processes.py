"""`snug_torch` on models from the hub, each run in a process of its own with default settings."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from measure import MIB, ROOT, Bench, in_turns, ratio_of

BUDGETS = {"ResNet-50": 250 * MIB, "SmolLM2 with LoRA": 350 * MIB, "Whisper-tiny": 300 * MIB}
WITH_CHECKPOINTING = ("SmolLM2 with LoRA", "Whisper-tiny")  # Transformers has none for ResNet
UPDATES_FOR_A_PEAK = 3
TRAINER_UPDATES = 100
TRAINER_BUDGET = 320 * MIB


@cache
def environment() -> dict[str, str]:
    """That of `dev run-torch`, without any setting for malloc."""
    listed = subprocess.check_output([ROOT / "dev", "run-torch", "env", "-0"], text=True)
    pairs = (entry.split("=", 1) for entry in listed.split("\0") if entry)
    return {key: value for key, value in pairs if not key.startswith(("MALLOC_", "GLIBC_"))}


@contextmanager
def worker(*words: object) -> Iterator[Callable[[], Any]]:
    """Gives a function that has it make one update."""
    script = ROOT / "tests/torch/hub_worker.py"
    with subprocess.Popen(
        ["python", "-B", script, *map(str, words)],
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def update() -> Any:
            assert process.stdout
            print(file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise SystemExit("hub_worker.py failed")
            return json.loads(line)

        yield update


def last_update(*words: object) -> Any:
    with worker(*words) as update:
        return [update() for _ in range(UPDATES_FOR_A_PEAK)][-1]


def resident(bench: Bench) -> None:
    """resident: the share of `snug_torch`'s planned saving that shows in the process's peak size"""
    for name, budget in BUDGETS.items():
        plain, fitted = last_update(name), last_update(name, "--budget", budget)
        planned = fitted["plain_peak_bytes"], fitted["predicted_peak_bytes"]
        real = plain["peak_bytes"], fitted["peak_bytes"]
        share = (real[0] - real[1]) / (planned[0] - planned[1])
        sizes = (f"{size / MIB:.0f}" for size in (*planned, *real))
        figure = "{:.0%}: plan {} to {}, real {} to {}".format(share, *sizes)
        bench.report(f"{name}, MiB", figure, "80%", share >= 0.8)
        if name in WITH_CHECKPOINTING:
            against_checkpointing(bench, name, outside=real[1] - planned[1])


def against_checkpointing(bench: Bench, name: str, outside: int) -> None:
    """`outside` is what a fitted process takes beside its plan."""
    with worker(name, "--checkpointing") as rival:
        peak = [rival() for _ in range(UPDATES_FOR_A_PEAK)][-1]["peak_bytes"]
        budget = peak - peak // 100 - outside  # sizes vary a little from run to run
        with worker(name, "--budget", budget) as fitted:
            fitted()
            theirs, ours = in_turns(bench.rounds, rival, fitted)
    speed, figure = ratio_of(theirs, ours, key="seconds")
    peaks = ours[-1]["peak_bytes"], theirs[-1]["peak_bytes"]
    figure += f", {peaks[0] / MIB:.0f} of {peaks[1] / MIB:.0f} MiB"
    bench.report(
        "  speed over its checkpointing", figure, "1.0", speed >= 1 and peaks[0] <= peaks[1]
    )


def lengths(bench: Bench) -> None:
    """lengths: the Trainer on padded batches with `snug_torch`, over plain plus recomputation"""
    words = "SmolLM2 with LoRA", "--trainer", TRAINER_UPDATES
    with worker(*words) as first:
        plain = [first()]
        with worker(*words, "--budget", TRAINER_BUDGET) as second:
            fitted = [second()]
            rest = in_turns(TRAINER_UPDATES - 1, first, second)
    plain, fitted = plain + rest[0], fitted + rest[1]
    base, total = (sum(update["seconds"] for update in run) for run in (plain, fitted))
    extra = sum(a["seconds"] * b["extra_compute"] for a, b in zip(plain, fitted, strict=True))
    ratio = total / (base + extra)
    figure = f"{ratio:.2f}: {total:.0f} s, over {base:.0f} s and {extra:.0f} s"
    bench.report(f"{TRAINER_UPDATES} updates, with fitting", figure, "at most 1.1", ratio <= 1.1)
