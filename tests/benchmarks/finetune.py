"""GPT-2 small in tight budgets, with and without the disk, and against PyTorch."""

import filecmp
import mmap
import os
import time
from pathlib import Path
from typing import Any

from measure import MIB, Bench, in_turns, median_step, peak_of, ratio_of, scratch
from pytorch import Setting, in_pytorch

LORA = 'model.lora={"rank": 8, "alpha": 16}'


def in_memory(bench: Bench, budget: int, *settings: str) -> Any:
    result = bench.workload("train", "gpt2", f"memory.budget={budget}", *settings)
    return result | {"budget_bytes": budget}


def on_disk(bench: Bench, budget: int, *settings: str) -> Any:
    with scratch() as folder:
        return in_memory(bench, budget, f"memory.offload.dir={folder}", *settings)


def time_and_peak(runs: list[Any]) -> tuple[str, int]:
    peak = peak_of(runs)
    return f"{median_step(runs):.2f} s, peak {peak / MIB:.1f} MiB", peak


def report_runs(bench: Bench, what: str, *runs: Any) -> bool:
    """Reports repeats of one run against their budget, and returns whether they ran."""
    first = runs[0]
    target = f"{first['budget_bytes'] / MIB:.0f} MiB"
    if not first["fits"]:
        bench.report(what, f"needs {first['minimum_budget_bytes'] / MIB:.0f} MiB", target, False)
        return False
    figure, peak = time_and_peak(list(runs))
    bench.report(
        what, f"{figure}, by {first['micro_batch']}", target, peak <= first["budget_bytes"]
    )
    if first["offload_bytes"]:
        keys = ("offload_bytes", "read_bytes_per_update", "written_bytes_per_update")
        sizes = ", ".join(f"{first[key] / MIB:.0f}" for key in keys)
        bench.report("  held, read, written", f"{sizes} MiB", "", True)
    return True


def same_weights(bench: Bench, micro_batch: int) -> None:
    """Runs of their own, so that saving weights disturbs no timing."""
    pinned = [f"accumulation.micro_batch={micro_batch}", "train.steps=3"]
    with scratch() as roomy, scratch() as tight:
        fit = [
            in_memory(bench, 2048 * MIB, *pinned, f"output.dir={roomy}")["fits"],
            on_disk(bench, 384 * MIB, *pinned, f"output.dir={tight}")["fits"],
        ]
        first, second = (Path(folder, "model.safetensors") for folder in (roomy, tight))
        same = all(fit) and filecmp.cmp(first, second, shallow=False)
    figure = "identical" if same else "different" if all(fit) else "one does not fit"
    bench.report(f"weights, by {micro_batch}", figure, "identical", same)


def finetune(bench: Bench) -> None:
    """finetune: `gpt2` with offload, in turns with eager PyTorch; time, peak and micro-batch"""
    pytorch, tight = in_turns(
        min(bench.rounds, 3),
        lambda: in_pytorch(bench, "gpt2", Setting(), steps=3),
        lambda: on_disk(bench, 384 * MIB),
    )
    bench.report("PyTorch", time_and_peak(pytorch)[0], "", True)
    if report_runs(bench, "offload", *tight):
        slower, figure = ratio_of(tight, pytorch)
        bench.report("  time against PyTorch", figure, "1.25", slower <= 1.25)
        same_weights(bench, tight[0]["micro_batch"])


def offload(bench: Bench) -> None:
    """offload: `gpt2` with clipping, and in the least budget"""
    report_runs(bench, "clipping", on_disk(bench, 384 * MIB, "optimizer.clip_norm=1"))
    least = on_disk(bench, MIB)["minimum_budget_bytes"]
    report_runs(bench, "least budget", on_disk(bench, least))


def lora(bench: Bench) -> None:
    """lora: `gpt2` with adapters of rank 8"""
    report_runs(bench, "no disk", in_memory(bench, 768 * MIB, LORA))
    report_runs(bench, "offload", on_disk(bench, 256 * MIB, LORA))


def disk(bench: Bench) -> None:
    """disk: direct I/O where the others offload, over 1 GiB in pieces of 8 MiB"""
    size, piece = 1024 * MIB, 8 * MIB
    with scratch() as folder, mmap.mmap(-1, piece) as buffer:  # direct I/O needs alignment
        buffer.write(os.urandom(piece))
        try:
            file = os.open(Path(folder, "file"), os.O_RDWR | os.O_CREAT | os.O_DIRECT)
        except OSError as error:
            print(f"  skipped: no direct I/O here ({error.strerror})")
            return
        for what, move in (("first write", os.pwritev), ("write", os.pwritev), ("read", os.preadv)):
            start = time.perf_counter()
            moved = sum(move(file, [buffer], offset) for offset in range(0, size, piece))
            os.fdatasync(file)
            bench.report(what, f"{moved / MIB / (time.perf_counter() - start):.0f} MiB/s", "", True)
        os.close(file)
