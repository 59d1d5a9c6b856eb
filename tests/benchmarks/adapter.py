"""`snug_torch` against PyTorch's own checkpointing."""

import json
import os
import subprocess

from measure import MIB, ROOT, SECONDS, Bench, ratio_of
from pytorch import TUNED_MALLOC


def adapter(bench: Bench) -> None:
    """adapter: how many times as fast `snug_torch` is, at the rival's peak or half the plain one"""
    script = ROOT / "tests/torch/rivals.py"
    command = list(map(str, [ROOT / "dev", "run-torch", "python", "-B", script, bench.rounds]))
    # With the default, page faults would be a large and uneven part of both times.
    tunables = {"GLIBC_TUNABLES": TUNED_MALLOC}
    for line in subprocess.check_output(command, env=os.environ | tunables).splitlines():
        pair = json.loads(line)
        target = 1.1 if pair.get("is_half") else 1.0
        if "turns" not in pair:
            needs = f"needs {pair['minimum_budget_bytes'] / MIB:.1f} MiB"
            bench.report(pair["name"], needs, f"{pair['rival_peak_bytes'] / MIB:.1f} MiB", False)
            continue
        theirs, ours = ([{SECONDS: turn[side]} for turn in pair["turns"]] for side in (0, 1))
        speed, figure = ratio_of(theirs, ours)
        figure += f", {pair['peak_bytes'] / MIB:.1f} of {pair['budget_bytes'] / MIB:.1f} MiB"
        fits = pair["peak_bytes"] <= pair["budget_bytes"]
        bench.report(pair["name"], figure, str(target), speed >= target and fits)
