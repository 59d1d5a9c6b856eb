"""Starts real ranks on this host."""

import json
import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from support import OUT, PEAK, SANITIZED, SNUG, CommandTest, read_safetensors

MPIRUN = [os.environ["SNUG_MPIRUN"], "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
# Open MPI leaks, and rewrites the code of mmap, where a sanitizer has its own.
BESIDE_A_SANITIZER = {"ASAN_OPTIONS": "detect_leaks=0", "OMPI_MCA_memory": "^patcher"}
ENVIRONMENT = os.environ | (BESIDE_A_SANITIZER if SANITIZED else {})


def mpirun(commands):
    """One command for each rank."""
    words = [word for command in commands for word in (":", "-n", 1, *command)]
    return MPIRUN + list(map(str, words[1:]))


class RanksTest(CommandTest):
    def commands(self, ranks, run, settings, verb="train", flags=("--overwrite",)):
        """`ranks` is a count, or a list with the further settings of each."""
        path = self.write("run.json", run)
        commands = []
        for own in [[]] * ranks if isinstance(ranks, int) else ranks:
            words = [word for setting in [*settings, *own] for word in ("--set", setting)]
            commands.append(
                [SNUG, verb, path, "--json", *(flags if verb == "train" else ()), *words]
            )
        return commands

    def on(self, ranks, run, *settings, status=0, **keys):
        """`peaks` are the kernel's own records of each rank's greatest resident size."""
        commands = self.commands(ranks, run, settings, **keys)
        records = [self.write(f"peak{rank}", "0") for rank in range(len(commands))]
        child = subprocess.run(
            mpirun([PEAK, record, *each] for record, each in zip(records, commands, strict=True)),
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=ENVIRONMENT,
            timeout=120,
        )
        self.assertEqual(child.returncode, status, child.stderr)
        self.assertRegex(child.stdout, r"^\{.*\}\n$")
        return SimpleNamespace(
            err=child.stderr,
            json=json.loads(child.stdout),
            peaks=[1024 * int(record.read_text() or 0) for record in records],
        )

    def trained(self, ranks, run, *settings):
        self.last = self.on(ranks, run, OUT, *settings)
        return self.values()

    def values(self, out="out"):
        return read_safetensors(self.folder / out / "model.safetensors")[1]

    def assert_close(self, these, those, tolerance=2e-6):
        self.assertEqual(these.keys(), those.keys())
        for name in these:
            worst = max(abs(a - b) for a, b in zip(these[name], those[name], strict=True))
            self.assertLess(worst, tolerance, name)

    @contextmanager
    def running_on(self, ranks, run, *settings):
        command = mpirun(self.commands(ranks, run, settings, flags=["--resume"]))
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.folder, env=ENVIRONMENT, **pipes) as child:
            try:
                self.assertTrue(self.await_an_update(child))
                yield child
            finally:
                child.terminate()
