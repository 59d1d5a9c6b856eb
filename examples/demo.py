"""Trains demo.json inside its budget, and measures what the same run takes without one."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

RUN = Path(__file__).with_name("demo.json")


def train(snug: str, settings: list[str], quiet: bool = False) -> Any:
    command = [snug, "train", str(RUN), "--json", "--overwrite"]
    command += [word for setting in settings for word in ("--set", setting)]
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE if quiet else None, text=True
    )
    if result.returncode != 0:
        sys.exit(result.stderr or result.returncode)
    return json.loads(result.stdout)


def main(snug: str) -> None:
    run = train(snug, [])
    # Memory is flat from the first update on, so two of them show the peak.
    unbudgeted = [
        "checkpointing.strategy=none",
        "accumulation.steps=1",
        "memory.budget=auto",
        "train.steps=2",
        "output.dir=false",
    ]
    plain = train(snug, unbudgeted, quiet=True)

    peak, plain_peak = (result["measured_peak_bytes"] / 2**20 for result in (run, plain))
    print(
        f"\nLoss:                     {run['first_loss']:.2f} at first, {run['loss']:.2f} at last"
    )
    print(f"Peak memory, plain run:   {plain_peak:5.1f} MiB (strategy none, no accumulation)")
    print(f"Peak memory, with Snug:   {peak:5.1f} MiB ({peak / plain_peak:.0%} of that)")


if __name__ == "__main__":
    main(sys.argv[1])
