"""PyTorch's settings, and a process that trains in one of them."""

import json
import os
import subprocess
from dataclasses import dataclass
from typing import Any

from measure import Bench, script_command

TUNED_MALLOC = ":".join(
    f"glibc.malloc.{option}" for option in ("mmap_max=0", f"trim_threshold={2**36}", "hugetlb=1")
)


@dataclass(frozen=True)
class Setting:
    tuned_malloc: bool = False
    openblas: bool = False  # in place of MKL
    bf16: str = ""  # "autocast" or "pure-bf16"
    channels_last: bool = False
    compile: bool = False
    checkpoint: bool = False
    micro_batches: int = 1

    def flags(self) -> list[str]:
        """For time_step.py, without their dashes."""
        wanted = {
            self.bf16: bool(self.bf16),
            "channels-last": self.channels_last,
            "compile": self.compile,
            "checkpoint": self.checkpoint,
            f"micro-batches={self.micro_batches}": self.micro_batches > 1,
        }
        return [flag for flag, is_set in wanted.items() if is_set]

    def __str__(self) -> str:
        words = ["tuned malloc"] * self.tuned_malloc + ["OpenBLAS"] * self.openblas + self.flags()
        return ", ".join(words) or "eager"


class Trainer:
    """It waits between turns, since starting and compiling take longer than the steps."""

    def __init__(self, bench: Bench, workload: str, setting: Setting) -> None:
        self.setting = setting
        self.process = subprocess.Popen(
            script_command(
                "openblas" if setting.openblas else "reference",
                "time_step.py",
                bench.path_of(workload).resolve(),
                *(f"--{flag}" for flag in setting.flags()),
            ),
            env=os.environ | {"GLIBC_TUNABLES": TUNED_MALLOC if setting.tuned_malloc else ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.answer()  # it has warmed up

    def answer(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return str(line)
        raise SystemExit(f"PyTorch ({self.setting}) ended with status {self.process.wait()}")

    def run(self, steps: int) -> Any:
        print(steps, file=self.process.stdin, flush=True)
        return json.loads(self.answer())

    def close(self) -> None:
        self.process.communicate()


def in_pytorch(bench: Bench, workload: str, setting: Setting, steps: int) -> Any:
    """One run in a fresh process."""
    trainer = Trainer(bench, workload, setting)
    result = trainer.run(steps)
    trainer.close()
    return result
