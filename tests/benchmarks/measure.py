"""What the benchmarks share: running the command, and printing a figure beside its target."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MIB = 2**20
SECONDS = "median_step_seconds"
PEAK = "measured_peak_bytes"
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
LARGE_WORKLOADS = ("gpt2", "smol", "smol_lora")  # whose steps take seconds
WORKLOADS = ("mlp", "resnet", "gpt", *LARGE_WORKLOADS)


def in_turns(rounds: int, *runs: Callable[[], Any]) -> list[list[Any]]:
    """Each one's results. Neighbouring runs meet about the same load on the machine."""
    results = [[run() for run in runs] for _ in range(rounds)]
    return [list(column) for column in zip(*results, strict=True)]


def ratio_of(these: list[Any], those: list[Any], *, key: str = SECONDS) -> tuple[float, str]:
    """The median ratio of neighbouring runs, and it with its range as text."""
    ratios = [a[key] / b[key] for a, b in zip(these, those, strict=True)]
    return median(ratios), f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def median_step(runs: list[Any]) -> float:
    return float(median(run[SECONDS] for run in runs))


def peak_of(runs: list[Any]) -> int:
    return int(max(run[PEAK] for run in runs))


def fitting(result: Any) -> Any:
    """The result of a command that has to fit its budget."""
    if not result["fits"]:
        raise SystemExit(result["error"])
    return result


def processor(field: str) -> str:
    """A field of /proc/cpuinfo, or nothing where this kind of processor lacks it."""
    found = re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def scratch() -> tempfile.TemporaryDirectory[str]:
    """Under build/, because /tmp is often held in memory."""
    return tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build")


def script_command(environment: str, name: str, *words: object) -> list[str]:
    """Runs a script of tests/reference in one of the environments of `dev`."""
    script = ROOT / "tests/reference" / name
    return list(map(str, [ROOT / "dev", f"run-{environment}", "python", "-B", script, *words]))


def reference_script(name: str, *words: object, environment: str = "reference") -> bytes:
    variables = os.environ | {"PYTHONPATH": str(ROOT / "tests/benchmarks")}
    return subprocess.check_output(script_command(environment, name, *words), env=variables)


@dataclass
class Bench:
    programs: Path  # the build's bin folder
    data: Path  # holds workloads/ and data/
    workloads: Sequence[str] = WORKLOADS  # for the benchmarks that take any
    rounds: int = 5  # of runs that are compared
    missed: int = 0

    def snug(self, *words: object, ranks: int = 1) -> Any:
        """The command's JSON, with `seconds` on the clock and whether anything `fits`.

        The command's own `seconds`, if it has them, become `own_seconds`.
        """
        launcher = [*MPIRUN, "-n", str(ranks)] if ranks > 1 else []
        start = time.perf_counter()
        result = subprocess.run(
            [*launcher, self.programs / "snug", *map(str, words), "--json"],
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        if result.returncode not in (0, 3):
            raise SystemExit(result.stderr)
        found = json.loads(result.stdout)
        times = {"seconds": seconds, "own_seconds": found.get("seconds")}
        return found | times | {"fits": result.returncode == 0}

    def workload(self, verb: str, name: str, *settings: str, ranks: int = 1) -> Any:
        words = [word for setting in settings for word in ("--set", setting)]
        return self.snug(verb, self.path_of(name), *words, ranks=ranks)

    def extremes(self, name: str, *settings: str) -> tuple[int, int]:
        """A workload's least budget, and its peak if it saves no memory."""
        refusal = self.workload("plan", name, *settings, "memory.budget=1")
        return refusal["minimum_budget_bytes"], refusal["plain_peak_bytes"]

    def path_of(self, workload: str) -> Path:
        return self.data / f"workloads/{workload}.json"

    def run_file(self, workload: str) -> Any:
        return json.loads(self.path_of(workload).read_text())

    def report(self, what: str, figure: str, target: str, met: bool) -> None:
        self.missed += not met
        print(
            f"  {what:<39} {figure:<41} {target:<26}{'' if met else 'MISSED'}".rstrip(), flush=True
        )
