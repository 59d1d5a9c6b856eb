"""A copy of a pretrained fixture, whose files a test may change."""

import json
import shutil
import struct

from support import CHECKOUT, CommandTest, synthetic_run

PRETRAINED = CHECKOUT / "tests/fixtures/pretrained"
TEXT = {"format": "text", "path": str(PRETRAINED / "prose.txt"), "sequence": 8}
# The added tokens of the llama3 fixture, whose model has four ids to spare.
START, END, END_OF_TEXT = "<|im_start|>", "<|im_end|>", "<|endoftext|>"
START_ID, END_ID, END_OF_TEXT_ID, NEW_ID = range(2057, 2061)


class FolderTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.copy("llama3")
        model = {"type": "transformer", "path": "m"}
        self.job = synthetic_run(model, batch=1, steps=1, data=TEXT, threads=1)

    def copy(self, fixture):
        shutil.rmtree(self.folder / "m", ignore_errors=True)
        shutil.copytree(PRETRAINED / fixture, self.folder / "m")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def edit(self, name, **keys):
        self.write(f"m/{name}.json", self.read(f"m/{name}.json") | keys)

    def train(self, *settings):
        self.snug("train", self.job, "output.dir=out", *settings, flags=["--overwrite"])

    def generate(self, prompt, *settings):
        flags = ["--prompt", prompt, "--tokens", 4]
        return self.snug("generate", self.job, *settings, flags=flags).json

    def ids(self, text, tokenizer="m"):
        return self.command("tokenize", tokenizer, self.write("t.txt", text), "--json").json["ids"]

    def write_ids(self, name, ids):
        header = f"{{'descr': '<i4', 'fortran_order': False, 'shape': (1, {len(ids)})}}\n".encode()
        values = struct.pack(f"<H{len(header)}s{len(ids)}i", len(header), header, *ids)
        self.write(name, b"\x93NUMPY\1\0" + values)
