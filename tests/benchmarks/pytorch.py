"""PyTorch's settings, and a run of one in a fresh process."""

import json
import os
import subprocess
from dataclasses import dataclass
from itertools import product
from typing import Any

from measure import ROOT, Bench

TUNED_MALLOC = ("mmap_max=0", f"trim_threshold={2**36}", "hugetlb=1")


@dataclass(frozen=True)
class Setting:
    tuned_malloc: bool = False
    flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = ["tuned malloc"] * self.tuned_malloc + [flag[2:] for flag in self.flags]
        return ", ".join(words) or "eager"


def fast_settings(has_images: bool) -> list[Setting]:
    layouts = [(), ("--channels-last",)] if has_images else [()]
    choices = product((False, True), layouts, [(), ("--compile",)])
    return [Setting(tuned, layout + mode) for tuned, layout, mode in choices]


LEAN_SETTINGS = [
    Setting(flags=("--checkpoint",)),
    Setting(tuned_malloc=True, flags=("--micro-batches=4",)),
    Setting(flags=("--checkpoint", "--micro-batches=16")),
]


def reference_script(name: str, *words: object, **variables: str) -> bytes:
    command = [ROOT / "dev", "run-reference", "python", "-B", ROOT / "tests/reference" / name]
    return subprocess.check_output(list(map(str, [*command, *words])), env=os.environ | variables)


def in_pytorch(bench: Bench, workload: str, setting: Setting, steps: int) -> Any:
    tunables = [f"glibc.malloc.{option}" for option in TUNED_MALLOC if setting.tuned_malloc]
    words = [bench.path_of(workload), f"--steps={steps}", *setting.flags]
    return json.loads(reference_script("time_step.py", *words, GLIBC_TUNABLES=":".join(tunables)))
