"""Runs the built command as a user would, in a folder of its own."""

import json
import os
import resource
import struct
import subprocess
import tempfile
import unittest
from array import array
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

SNUG = os.environ["SNUG"]
PEAK = Path(SNUG).with_name("peak")
PLUGINS = Path(os.environ["SNUG_TEST_PLUGINS"])
CHECKOUT = Path(__file__).resolve().parents[2]
MIB = 2**20
OUT = "output.dir=out"
NOWHERE = "output.dir=false"
RESUME = {"flags": ["--resume"]}
OVERWRITE = {"flags": ["--overwrite"]}
SANITIZED = os.environ["SNUG_SANITIZED"] == "1"
# A missing path may be taken for a hub name. No test may then download, or see the user's cache.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(PLUGINS / "no-cache"))

measures_memory = unittest.skipIf(SANITIZED, "a sanitizer's own memory is outside any budget")


def sequential(shape, *layers):
    layers = [{"type": layer} if isinstance(layer, str) else layer for layer in layers]
    return {"type": "sequential", "input": shape, "layers": layers}


def linear(out):
    return {"type": "linear", "out": out}


def gpt2(**keys):
    return {"type": "transformer", "config": {"model_type": "gpt2", "vocab_size": 256} | keys}


def repeat(times, *layers):
    return {"type": "repeat", "times": times, "layers": sequential([1], *layers)["layers"]}


def synthetic_run(model=None, batch=8, steps=3, **more):
    return {
        "threads": 2,
        "model": model or sequential([4], linear(8), "relu", linear(3)),
        "data": {"format": "synthetic", "samples": 2 * batch + 1},
        "train": {"steps": steps, "batch": batch},
    } | more


# It has every kind of state that a snapshot holds.
RUN = synthetic_run(
    sequential([4], linear(32), "batch_norm", "relu", "dropout", linear(3)),
    steps=20,
    optimizer={"lr": 0.01},
    output={"dir": "out", "snapshot_every": 5},
)
# Its labels can only be learned by heart, so its validation loss soon rises.
OVERFITTING = synthetic_run(
    sequential([8], linear(64), "relu", linear(3)),
    data={"format": "synthetic", "samples": 24, "validation": {"samples": 40}},
    optimizer={"lr": 0.002},
    train={"steps": 60, "batch": 8, "validate_every": 2, "keep": "best"},
    output={"dir": "out", "keep_snapshots": 1},
    seed=3,
)
CONV = {"type": "conv2d", "out": 16, "kernel": 3, "padding": 1}
# Text that acts where it is not kept as text: in a page, and on a terminal.
HOSTILE = '</script><!--<img src=x onerror="document.title=1">\x1b[2J\r\x9b\u202e'


def npy(values, shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    size = struct.pack("<H", len(header))
    return b"\x93NUMPY\1\0" + size + header + struct.pack(f"<{len(values)}f", *values)


def read_safetensors(path):
    """The metadata, and each float32 tensor's values."""
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + size])
    metadata = header.pop("__metadata__", {})
    return metadata, {
        name: array("f", data[8 + size :][slice(*entry["data_offsets"])])
        for name, entry in header.items()
        if entry["dtype"] == "F32"
    }


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def disk(self):
        """A folder to offload to. It is in the build tree, since /tmp is often held in memory."""
        return Path(self.enterContext(tempfile.TemporaryDirectory(dir=PLUGINS.parent)))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_rows(self, rows):
        self.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def command(self, *words, status=0, env=None, limits=None, given=b""):
        """`peak` is the kernel's own record of the process's greatest resident size."""

        def set_limits():
            for kind, most in (limits or {}).items():
                resource.setrlimit(kind, (most, most))

        with tempfile.NamedTemporaryFile() as record:
            child = subprocess.run(
                [PEAK, record.name, SNUG, *map(str, words)],
                input=given.encode() if isinstance(given, str) else given,
                capture_output=True,
                cwd=self.folder,
                env=os.environ | (env or {}),
                preexec_fn=set_limits,
            )
            peak = int(record.read()) * 1024
        out, err = child.stdout.decode(), child.stderr.decode()
        self.assertEqual(child.returncode, status, err)
        result = SimpleNamespace(out=out, err=err, peak=peak, json=None)
        if "--json" in words and words[0] == "chat":
            result.lines = list(map(json.loads, out.rstrip("\n").split("\n")))
        elif "--json" in words:
            result.json = json.loads(out)
        return result

    def snug(self, verb, run, *settings, flags=(), **keys):
        path = self.write("run.json", run) if isinstance(run, dict) else run
        words = [word for setting in settings for word in ("--set", setting)]
        return self.command(verb, path, "--json", *flags, *words, **keys)

    def refused(self, run, *settings, says, status=2, verb="train", **keys):
        result = self.snug(verb, run, *settings, status=status, **keys)
        self.assertIn(says, result.json["error"])
        self.assertEqual(result.err.count(result.json["error"]), 1)

    def minimum(self, run, *settings, verb="train"):
        result = self.snug(verb, run, "memory.budget=1MiB", *settings, status=3)
        minimum = result.json["minimum_budget_bytes"]
        self.assertIn(f"{minimum // MIB}MiB", result.err)
        self.assertIn("weights", result.err)
        if not SANITIZED:
            self.assertLessEqual(result.peak, minimum)
        return minimum

    def metrics(self, key=None, out="out"):
        lines = map(json.loads, (self.folder / out / "metrics.jsonl").read_text().splitlines())
        return [line[key] if key else line for line in lines]

    def weights(self, out="out"):
        return (self.folder / out / "model.safetensors").read_bytes()

    def learned(self, run, *settings):
        """The weights that a new run ends with."""
        self.last = self.snug("train", run, OUT, *settings, **OVERWRITE)
        return read_safetensors(self.folder / "out/model.safetensors")[1]

    def snapshots(self):
        return sorted((self.folder / "out/snapshots").iterdir())

    def assert_ends_as(self, straight):
        self.assertEqual(self.weights(), self.weights(straight))
        for key in ("step", "epoch", "samples", "loss", "lr"):
            self.assertEqual(self.metrics(key), self.metrics(key, straight))

    @contextmanager
    def running(self, run, flag="--resume", **options):
        command = [SNUG, "train", self.write("running.json", run), flag]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as child:
            try:
                yield child
            finally:
                child.kill()
                child.wait()
                # OpenMP leaves this behind, and half made it crashes a later process with that id.
                Path(f"/dev/shm/__KMP_REGISTERED_LIB_{child.pid}_{os.getuid()}").unlink(True)

    def await_an_update(self, child):
        return any(line.startswith("step ") for line in child.stderr)

    def train_within(self, run, budget, *settings, flag="--overwrite"):
        result = self.snug("train", run, f"memory.budget={budget}", *settings, flags=[flag])
        predicted = result.json["predicted_peak_bytes"]
        self.assertLessEqual(result.peak, predicted)
        self.assertLessEqual(predicted, budget)
        self.assertLessEqual(predicted, 1.05 * result.peak + 8 * MIB)
        self.assertAlmostEqual(result.json["measured_peak_bytes"], result.peak, delta=MIB)
        for counter, count in result.json["executed"].items():
            self.assertEqual(count, result.json[counter])
        return result.json
