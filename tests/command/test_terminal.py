"""What the command prints: help, names as text, and whole lines."""

import json
import os
import pty
import re
import shlex
import socket
import subprocess
import tty
from contextlib import suppress

from support import HOSTILE, OUT, SNUG, CommandTest, gpt2, linear, sequential, synthetic_run

ACTIVE = "[\x1b\r\x9b\u202e]"


class Terminal(CommandTest):
    def on_a_terminal(self, *words):
        screen, terminal = pty.openpty()
        tty.setraw(terminal)
        with subprocess.Popen([SNUG, *words], cwd=self.folder, stdout=terminal, stderr=terminal):
            os.close(terminal)
            shown = b""
            with suppress(OSError):  # a terminal has no other end of file
                while piece := os.read(screen, 4096):
                    shown += piece
        os.close(screen)
        return shown.decode()

    def test_every_command_has_help_with_an_example(self):
        listing = self.command("--help").out
        verbs = re.findall(r"(?m)^  (\w+)  ", listing.partition("SUBCOMMANDS")[2])
        self.assertGreaterEqual(len(verbs), 10)
        for verb in verbs:
            example = shlex.split(self.command(verb, "--help").out.partition("Example:")[2])
            self.assertEqual(example[:2], ["snug", verb])
            words = example[1 : example.index(">")] if ">" in example else example[1:]
            self.assertNotIn("--help", self.command(*words, status=2).err)  # its file is absent

    def test_names_in_messages_stay_text(self):
        for keys in ({HOSTILE: 1}, {"loss": HOSTILE}, {"checkpointing": {"strategy": HOSTILE}}):
            result = self.snug("plan", synthetic_run() | keys, status=2)
            self.assertNotRegex(result.err + result.out, ACTIVE)
            self.assertIn(r"\u001b[2J\u000d\u009b\u202e", result.err)
            self.assertIn("\x1b[2J\r\x9b\u202e", result.json["error"])
        result = self.command("plan", os.fsdecode(b"\xff\x9b.json"), "--json", status=2)
        self.assertIn("\ufffd\ufffd.json", result.json["error"])

    def test_results_are_exact_in_a_pipe_and_text_on_a_terminal(self):
        name = "é\x1b[2J\x9b\u202e€"
        self.write("graph.json", {"nodes": [{"name": name, "size": 1, "cost": 1, "inputs": []}]})
        self.write("buffers.csv", f"id,lower,upper,size\n{name},0,1,1\n")
        self.write("rows.csv", f"x,y\n1,{name}a\n2,{name}b\n")
        run = synthetic_run(sequential([1], linear(2)))
        self.snug(
            "train", run | {"data": {"format": "csv", "path": "rows.csv", "target": "y"}}, OUT
        )
        self.write("text.json", synthetic_run(gpt2(n_layer=1, n_embd=8, n_head=1)))
        for words in (
            ["solve", "graph.json", "--budget", "9"],
            ["pack", "buffers.csv"],
            ["predict", "run.json", "rows.csv", "--set", OUT],
            ["generate", "text.json", "--prompt", name, "--tokens", "1"],
        ):
            with self.subTest(words[0]):
                piped = subprocess.run([SNUG, *words], cwd=self.folder, capture_output=True)
                self.assertIn(name.encode(), piped.stdout)
                for flags in ([], ["--json"]):
                    shown = self.on_a_terminal(*words, *flags)
                    self.assertNotRegex(shown, ACTIVE)
                    self.assertIn(r"é\u001b[2J\u009b\u202e€", shown)

    def test_json_leaves_in_one_write(self):
        """mpirun joins a part of a line to whichever stream comes next."""
        run = self.write("run.json", synthetic_run(sequential([4], *[linear(4)] * 40)))
        for words in (["plan"], ["train"], ["plan", "--set", "memory.budget=1"], ["eval"]):
            near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with near, far:
                subprocess.run([SNUG, *words, run, "--json"], stdout=far, stderr=subprocess.DEVNULL)
                first = near.recv(1 << 20)
            self.assertTrue(json.loads(first) and first.endswith(b"\n"))
