"""Prints each benchmark's figures beside their targets, and fails if one is missed."""

import argparse
import os
import sys
from pathlib import Path

import finetune
import large
import planner
import precision
import scaling
import tools
from accumulator import accumulator
from adapter import adapter
from adapter_processes import lengths, resident
from classifiers import classifiers, embedding
from generating import generating
from kernels import kernels
from measure import WORKLOADS, Bench, processor
from optimizers import adamw8bit_training, optimizers
from quantized import quantized
from ranking import ranking
from ranks import ranks
from speed import memory, speed

SELF_CONTAINED = [tools.optimum, planner.chain, accumulator, kernels, adapter, resident, lengths]
SELF_CONTAINED += [generating, precision.bf16_gradient, precision.bf16_training]
SELF_CONTAINED += [large.large, large.large_speed, adamw8bit_training, quantized]
SELF_CONTAINED += [classifiers, embedding]
WITH_DATA = [speed, memory, precision.bf16, scaling.threads, scaling.scaling, ranking, ranks]
WITH_DATA += [tools.solve, tools.pack, planner.auto, planner.depth, planner.recomputing]
WITH_DATA += [finetune.finetune, finetune.offload, finetune.lora, finetune.disk, optimizers]


def main() -> int:
    benchmarks = {run.__name__: run for run in WITH_DATA + SELF_CONTAINED}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(benchmarks)}; default all")
    parser.add_argument(
        "--data", type=Path, default="../shared", help="see docs/internals/benchmarks.md"
    )
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default all")
    parser.add_argument(
        "--rounds", type=int, default=Bench.rounds, help="of runs that are compared"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - benchmarks.keys():
        parser.error(f"no benchmark is called {unknown.pop()}")

    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    # Some systems hold OpenBLAS to an older processor's kernels, which would flatter Snug.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)

    workloads = arguments.workload or WORKLOADS
    bench = Bench(arguments.programs, arguments.data, workloads, arguments.rounds)
    name, family, model = map(processor, ("model name", "cpu family", "model"))
    print(f"processor: {name} (family {family}, model {model})")  # a virtual one's name says little
    for run in (benchmarks[name] for name in arguments.names or benchmarks):
        print(run.__doc__, flush=True)
        if run in WITH_DATA and not bench.data.is_dir():
            print(f"  skipped: {bench.data} is absent")
        else:
            run(bench)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
