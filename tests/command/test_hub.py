"""Hub names, with a cache that the test lays out and a stand-in for the `hf` command."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from folders import PRETRAINED, TEXT
from support import (
    MIB,
    NOWHERE,
    OUT,
    PEAK,
    RESUME,
    SNUG,
    CommandTest,
    measures_memory,
    synthetic_run,
)

NAME = "some-one/tiny_1.0"
COMMIT = "c0ffee"
# It serves the folders in hub/, and answers as the real one does.
FAKE_HF = f"""#!{sys.executable} -SE
import fnmatch, os, sys, time
verb, name, *wanted = sys.argv[1:]
here, mood = os.environ["FAKE_HUB"], os.environ.get("FAKE_MOOD")
with open(here + "/calls", "a") as calls:
    print(os.getpid(), *wanted, file=calls)
if mood == "slow":
    time.sleep(60)
ballast = b"x" * (100 << 20) if mood == "large" else None
if not os.path.isdir(f"{{here}}/{{name}}"):
    sys.exit(f"\\x1b[31mError: Access denied. '{{name}}' requires approval.\\x1b[0m\\nHint: more")
found = [f for f in os.listdir(f"{{here}}/{{name}}") if any(fnmatch.fnmatch(f, w) for w in wanted)]
if mood == "flaky" and "config.json" not in wanted:
    sys.exit("Error: Connection reset")
if not found if len(wanted) == 1 else mood == "no listing":
    sys.exit("Error: Client error '404 Not Found'")
home = os.environ["HF_HUB_CACHE"] + "/models--" + name.replace("/", "--")
for folder in ("blobs", "refs", "snapshots/{COMMIT}"):
    os.makedirs(f"{{home}}/{{folder}}", exist_ok=True)
with open(home + "/refs/main", "w") as ref:
    ref.write("{COMMIT}")
for file in found:
    if not os.path.exists(link := f"{{home}}/snapshots/{COMMIT}/{{file}}"):
        os.link(f"{{here}}/{{name}}/{{file}}", f"{{home}}/blobs/of-{{file}}")
        os.symlink("../../blobs/of-" + file, link)
print("100%", file=sys.stderr)
print(home)
"""


class Hub(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("bin/hf", FAKE_HF).chmod(0o755)
        self.served = self.folder / "hub" / NAME
        shutil.copytree(PRETRAINED / "llama", self.served)
        for other in ("pytorch_model.bin", "consolidated.safetensors", "chat_template.jinja"):
            (self.served / other).write_text("x")
        self.cache = self.folder / "cache"
        self.env = {"PATH": str(self.folder / "bin"), "FAKE_HUB": str(self.folder / "hub")}
        self.env |= {"HF_HUB_CACHE": str(self.cache), "HF_HUB_OFFLINE": "0"}
        model = {"type": "transformer", "path": NAME}
        self.job = synthetic_run(model, batch=1, steps=1, data=TEXT, threads=1)
        self.job["output"] = {"dir": "out"}

    def command(self, *words, env=None, **keys):
        return super().command(*words, env=self.env | (env or {}), **keys)

    def calls(self):
        """Since it was last asked."""
        log = self.folder / "hub/calls"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [line.split() for line in lines]

    def snapshot(self, cache=None):
        return (cache or self.cache) / f"models--{NAME.replace('/', '--')}/snapshots/{COMMIT}"

    def lay_out(self, cache=None):
        shutil.copytree(self.served, self.snapshot(cache))
        self.write(self.snapshot(cache).parents[1] / "refs/main", COMMIT)

    def test_only_what_is_needed_is_downloaded_and_only_once(self):
        needed = set(os.listdir(self.served)) - {"pytorch_model.bin", "consolidated.safetensors"}
        for mood in ("", "no listing"):
            shutil.rmtree(self.cache, ignore_errors=True)
            self.assertIn("100%", self.snug("plan", self.job, env={"FAKE_MOOD": mood}).err)
            self.assertEqual(set(os.listdir(self.snapshot())), needed)
            self.calls()
            self.assertEqual(self.snug("plan", self.job).err, "")
            self.assertEqual(self.calls(), [])

    @measures_memory
    def test_the_download_is_outside_the_peak(self):
        self.calls()
        self.lay_out()
        min(self.snapshot().glob("model-*")).unlink()
        self.env["FAKE_MOOD"] = "large"
        self.train_within(self.job, 64 * MIB)
        self.assertEqual(len(self.calls()), 1)

    def test_the_output_stands_alone_and_resumes_from_a_moved_cache(self):
        self.snug("train", self.job, "model.lora={}")
        self.assertFalse(any(path.is_symlink() for path in (self.folder / "out").rglob("*")))
        config = json.loads((self.folder / "out/adapter/adapter_config.json").read_text())
        self.assertEqual(config["base_model_name_or_path"], NAME)
        self.calls()
        self.env["HF_HUB_CACHE"] = str(self.cache.rename(self.folder / "moved"))
        result = self.snug("train", self.job, "model.lora={}", "train.steps=2", **RESUME)
        self.assertNotIn("warning", result.err)
        self.assertEqual(self.calls(), [])

    def test_a_name_works_wherever_a_folder_does(self):
        prose = PRETRAINED / "prose.txt"
        ids = self.command("tokenize", NAME, prose).out
        self.assertEqual(ids, self.command("tokenize", self.served, prose).out)
        self.assertEqual(list(self.snapshot().glob("*.safetensors")), [])

        self.job["data"] = TEXT | {"validation": {"path": str(prose)}}
        trained = self.snug("train", self.job, "model.lora={}").json["validation_loss"]
        (self.folder / "out/adapter").rename(self.folder / "hub/adapter")
        (self.folder / "out").rename(self.folder / "hub/tuned")
        for settings, flags in [
            (["model.lora.path=adapter"], []),
            (["model.weights=tuned"], []),
            ([], ["--weights", "tuned"]),
        ]:
            result = self.snug("eval", self.job, NOWHERE, *settings, flags=flags)
            self.assertAlmostEqual(result.json["loss"], trained, delta=1e-5)

    def test_each_variable_finds_the_cache(self):
        places = {"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HOME": "hub"}
        places |= {"XDG_CACHE_HOME": "huggingface/hub", "HOME": ".cache/huggingface/hub"}
        self.env |= {name: str(self.folder / name) for name in places}
        for name, below in places.items():
            self.lay_out(self.folder / name / below)
            self.snug("plan", self.job)
            self.assertEqual(self.calls(), [], name)
            self.env[name] = ""

    def test_a_partial_download_is_completed_or_named(self):
        self.lay_out()
        listing = {"files": {name: {} for name in os.listdir(self.served)}}
        self.write(self.snapshot().parents[1] / f"trees/{COMMIT}.json", listing)
        shard = max(self.served.glob("model-*")).name
        for name in ("config.json", "tokenizer.json", "chat_template.jinja", shard):
            (self.snapshot() / name).unlink()
            self.refused(self.job, says=f"lacks its {name}", env={"HF_HUB_OFFLINE": "true"})
            self.assertEqual(self.calls(), [])
            self.snug("plan", self.job)
            self.assertTrue((self.snapshot() / name).exists())
            self.calls()

    def test_a_local_path_wins_and_no_other_text_reaches_the_tool(self):
        shutil.copytree(self.served, self.folder / NAME)
        self.snug("plan", self.job)
        for text in ("--help", "-x/y", "a/../b", "../b", "./b", "a/b/c", "a b", "a--b", "/b", "é"):
            self.refused(self.job, f"model.path={text}", says="no folder with a config.json")
        self.refused(self.job, "model.weights=w.safetensors", says="w.safetensors")
        self.assertEqual(self.calls(), [])

    def test_a_failure_gives_its_reason(self):
        for key in ("path", "weights", "lora.path"):
            error = self.snug("train", self.job, f"model.{key}=a/gated", status=2).json["error"]
            self.assertIn(f"model.{key}: {self.folder / 'a/gated'} does not exist", error)
            self.assertTrue(error.endswith("Access denied. 'a/gated' requires approval."), error)
        shutil.rmtree(self.cache)
        self.refused(self.job, says="Connection reset", env={"FAKE_MOOD": "flaky"})
        for weights in self.served.glob("model*"):
            weights.unlink()
        self.refused(self.job, says="only from safetensors")
        (self.folder / "bin/hf").unlink()
        self.refused(self.job, says="pip install -U huggingface_hub")
        self.refused(self.job, says=f"hf download {NAME}")

    def test_an_unknown_family_costs_no_weights(self):
        (self.served / "config.json").write_text('{"model_type": "mamba"}')
        self.refused(self.job, says="mamba")
        self.assertEqual(list(self.snapshot().glob("model*")), [])

    def test_a_resumed_run_needs_no_starting_weights(self):
        run = synthetic_run()
        self.snug("train", run, "output.dir=first")
        self.snug("train", run, OUT, "model.weights=first")
        shutil.rmtree(self.folder / "first")
        self.snug("train", run, OUT, "model.weights=first", "train.steps=4", **RESUME)

    def start(self, **env):
        command = [SNUG, "plan", self.write("shared.json", self.job)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return lambda: subprocess.Popen(command, env=os.environ | self.env | env, **quiet)

    def test_several_processes_download_each_file_once(self):
        start = self.start()
        self.assertEqual([child.wait() for child in [start(), start(), start()]], [0, 0, 0])
        calls = [tuple(call[1:]) for call in self.calls()]
        self.assertCountEqual(calls, set(calls))

    def test_the_tool_ends_with_the_command(self):
        def runs(process):
            try:
                return Path(f"/proc/{process}/stat").read_text().split()[2] != "Z"
            except OSError:
                return False

        log = self.write("hub/calls", "")
        with self.start(FAKE_MOOD="slow")() as child:
            while not log.read_text() and child.poll() is None:
                time.sleep(0.01)
            child.send_signal(signal.SIGTERM)
            self.assertEqual(child.wait(), -signal.SIGTERM)
        for _ in range(1000):
            if not runs(log.read_text().split()[0]):
                return
            time.sleep(0.01)
        self.fail("the tool still runs")

    def test_a_host_reads_the_cache_and_never_downloads(self):
        self.job["data"] = TEXT | {"validation": {"path": TEXT["path"]}}

        def host():
            command = [PEAK.with_name("run_file_host"), self.write("run.json", self.job)]
            command.append(self.folder / "saved")
            env = os.environ | self.env
            return subprocess.run(command, env=env, capture_output=True, text=True)

        self.assertIn(
            f"only the snug command downloads; to fetch it, run: hf download {NAME}", host().stderr
        )
        self.lay_out()
        self.assertEqual(host().returncode, 0)
        self.assertEqual(self.calls(), [])
