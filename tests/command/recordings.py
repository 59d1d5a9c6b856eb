"""Runs that are worth a picture, and the data in a page."""

import json
import re

from support import CommandTest, gpt2, linear, repeat, sequential, synthetic_run

TEN_OPS = synthetic_run(sequential([64], linear(64), "gelu", linear(3)))
MANY_OPS = synthetic_run(sequential([16], repeat(1430, linear(16), "gelu")), steps=1)
MANY_OPS |= {"checkpointing": {"strategy": "sqrt"}}
GPT = synthetic_run(gpt2(n_layer=3, n_embd=96, n_head=3, n_positions=128), batch=16)
WIDE = synthetic_run(sequential([512], repeat(8, linear(512), "gelu"), linear(3)), batch=2048)
WIDE |= {"accumulation": {"steps": 1}}
KINDS = ("parameters", "state", "gradients", "activations", "inputs", "scratch")


class RecordingTest(CommandTest):
    def record(self, verb, run, *settings, flags=(), **keys):
        self.page = self.folder / "page.html"
        flags = ["--report", self.page, *flags]
        flags += [] if verb == "compare" else ["--trace", "trace.json"]
        return self.snug(verb, run, *settings, flags=flags, **keys).json

    def part(self, name):
        found = re.search(f'id="{name}-data">(.*?)</script>', self.page.read_text(), re.DOTALL)
        return found and json.loads(found[1])

    def events(self, phase):
        trace = json.loads((self.folder / "trace.json").read_text())
        return [event for event in trace["traceEvents"] if event["ph"] == phase]

    def offloading(self, run, above_minimum=0):
        """The settings that leave a run little more than the least that offload needs."""
        disk = f"memory.offload.dir={self.disk()}"
        return [disk, f"memory.budget={self.minimum(run, disk, verb='plan') + above_minimum}"]
