"""Times PyTorch's float32 step with fused AdamW on a workload, and prints JSON."""

import argparse
import json
import math
import re
import time
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from workloads import model_and_batch, step_flops


def segments_of(model: nn.Sequential) -> list[nn.Sequential]:
    """About the root of the layers' number. None starts with a layer that works in place."""
    starts = [index for index, layer in enumerate(model) if not isinstance(layer, nn.ReLU)]
    cuts = starts[:: math.isqrt(len(starts)) - 1]
    return [model[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]


def peak_resident_bytes() -> int:
    """Not getrusage's figure, which a process inherits from its parent."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--checkpoint", action="store_true")
    parser.add_argument("--micro-batches", type=int, default=1, help="at most")
    options = parser.parse_args()

    run = json.loads(options.workload.read_text())
    torch.set_num_threads(run["threads"])
    torch.set_flush_denormal(True)
    torch.manual_seed(run["seed"])
    model, inputs, targets = model_and_batch(run)
    flops = step_flops(model, inputs)
    if options.channels_last:
        model = model.to(memory_format=torch.channels_last)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=run["optimizer"]["lr"], fused=True)
    *recomputed, last = segments_of(model) if options.checkpoint else [model]

    def loss_of(x: Tensor, wanted: Tensor) -> Tensor:
        for segment in recomputed:
            x = checkpoint(segment, x, use_reentrant=False)
        loss = functional.cross_entropy(last(x).flatten(0, -2), wanted.flatten())
        return loss * (len(wanted) / len(targets))

    forward = torch.compile(loss_of) if options.compile else loss_of
    parts = [tensor.chunk(options.micro_batches) for tensor in (inputs, targets)]
    seconds = []
    for _ in range(1 + options.steps):
        start = time.perf_counter()
        for x, wanted in zip(*parts, strict=True):
            forward(x, wanted).backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    step = median(seconds[1:])  # the first compiles and allocates
    peak = peak_resident_bytes()
    print(json.dumps({"median_step_seconds": step, "measured_peak_bytes": peak, "flops": flops}))


if __name__ == "__main__":
    main()
