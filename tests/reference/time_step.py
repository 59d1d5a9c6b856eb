"""Times PyTorch's step with fused AdamW on a workload.

After a step to warm up, it prints an empty line. Each line of input is then a number of steps to
take, and is answered with a line of JSON.
"""

import argparse
import json
import math
import re
import sys
import time
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from workloads import model_and_batch, step_flops

SPIN_SECONDS = 0.25  # OpenMP's idle threads spin for 0.2 s, which would slow whatever runs next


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
    parser.add_argument("--autocast", action="store_true", help="to bf16")
    parser.add_argument("--pure-bf16", action="store_true", help="even the optimizer's state")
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
    if options.pure_bf16:
        model = model.bfloat16()
        inputs = inputs.bfloat16() if inputs.is_floating_point() else inputs
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=run["optimizer"]["lr"], fused=True)
    *recomputed, last = segments_of(model) if options.checkpoint else [model]

    def loss_of(x: Tensor, wanted: Tensor) -> Tensor:
        for segment in recomputed:
            x = checkpoint(segment, x, use_reentrant=False)
        loss = functional.cross_entropy(last(x).flatten(0, -2), wanted.flatten())
        return loss * (len(wanted) / len(targets))

    forward = torch.compile(loss_of) if options.compile else loss_of
    parts = [tensor.chunk(options.micro_batches) for tensor in (inputs, targets)]

    def timed_step() -> float:
        start = time.perf_counter()
        for x, wanted in zip(*parts, strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=options.autocast):
                loss = forward(x, wanted)
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    def answer(text: str) -> None:
        time.sleep(SPIN_SECONDS)
        print(text, flush=True)

    timed_step()  # compiles and allocates
    answer("")
    for line in sys.stdin:
        step = median(timed_step() for _ in range(int(line)))
        found = {"median_step_seconds": step, "measured_peak_bytes": peak_resident_bytes()}
        answer(json.dumps(found | {"flops": flops}))


if __name__ == "__main__":
    main()
