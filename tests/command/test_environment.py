"""What the system and the launcher say counts as much as the run file."""

import os
import resource
from pathlib import Path

from support import MIB, CommandTest, gpt2, linear, measures_memory, sequential, synthetic_run


class Environment(CommandTest):
    @measures_memory
    def test_a_limit_on_address_space_is_a_limit_on_the_budget(self):
        run = synthetic_run(sequential([64], linear(4096), "gelu", linear(2)), batch=16384, steps=1)
        large = synthetic_run(sequential([100], linear(10**6), linear(2)))
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
            limits = {kind: 500 * MIB}
            for budget in ("auto", "8GiB"):
                fitted = self.snug("train", run, f"memory.budget={budget}", limits=limits).json
                self.assertLess(fitted["budget_bytes"], 500 * MIB)
                self.assertIn(
                    "ulimit",
                    self.snug(
                        "train", large, f"memory.budget={budget}", limits=limits, status=3
                    ).err,
                )

    @measures_memory
    def test_the_threads_stacks_count_against_that_limit(self):
        many = {"env": {"OMP_NUM_THREADS": "64"}, "limits": {resource.RLIMIT_AS: 400 * MIB}}
        self.assertLess(self.snug("train", synthetic_run(threads=None), **many).json["threads"], 64)
        self.refused(synthetic_run(threads=200), says="ulimit", **many)

    def test_omp_num_threads_is_the_default(self):
        def threads(value, *settings):
            env = {"OMP_NUM_THREADS": value}
            return self.snug("plan", synthetic_run(threads=None), *settings, env=env).json[
                "threads"
            ]

        self.assertEqual([threads("1"), threads("1,4"), threads("1", "threads=2")], [1, 1, 2])
        self.assertGreater(threads(""), 0)
        for value in ("many", "-1", "2x", " "):
            self.refused(synthetic_run(), says="OMP_NUM_THREADS", env={"OMP_NUM_THREADS": value})

    def test_tasks_of_other_launchers_are_refused(self):
        for name in ("SLURM_STEP_NUM_TASKS", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "WORLD_SIZE"):
            self.refused(synthetic_run(), says=name, env={name: "4"})
            self.snug("train", synthetic_run(), env={name: "1"})
        self.snug("train", synthetic_run(), env={"SLURM_NTASKS": "4"})  # a batch script's

    def test_temporary_files_are_on_a_disk_whatever_tmpdir_says(self):
        self.write_rows([{"text": "some words"}] * 9)
        data = {"format": "jsonl", "path": "rows.jsonl"}
        run = synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=1), steps=10**9, data=data)
        disk = str(self.disk())
        for folder, is_used in (("/dev/shm", False), (disk, True)):
            with self.running(run, "--overwrite", env=os.environ | {"TMPDIR": folder}) as child:
                self.await_an_update(child)
                files = [os.readlink(fd) for fd in Path(f"/proc/{child.pid}/fd").iterdir()]
            nameless = [file for file in files if file.endswith("(deleted)")]
            self.assertEqual({file.startswith(folder) for file in nameless}, {is_used})
