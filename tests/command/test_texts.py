"""Text as people save it trains as the clean file does."""

import codecs
import gzip
import json
import random
import shutil

from support import NOWHERE, CommandTest, gpt2, synthetic_run

STORY = "".join(f"Zeile {i}: süß, 5 €\n" for i in range(40))
ROWS = "".join(json.dumps({"text": line}, ensure_ascii=False) + "\n" for line in STORY.splitlines())
MODEL = gpt2(n_layer=1, n_embd=8, n_head=1, n_positions=32)


def forms_of(text):
    windows = text.replace("\n", "\r\n")
    return {
        "gzip": gzip.compress(text.encode()),
        "gzip in two parts": gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
        "Notepad": windows.encode("utf-8-sig"),
        "PowerShell": windows.encode("utf-16"),
        "old Mac": text.replace("\n", "\r").encode(),
        "big-endian": codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        "unmarked UTF-16": text.encode("utf-16-le"),
        "UTF-32": text.encode("utf-32"),
        "gzipped UTF-16": gzip.compress(windows.encode("utf-16")),
    }


def run_on(path, kind="text", **data):
    return synthetic_run(MODEL, batch=40, steps=1, data={"format": kind, "path": path} | data)


class Files(CommandTest):
    def test_every_form_trains_the_same_weights(self):
        for kind, text in (("text", STORY), ("jsonl", ROWS)):
            self.write("data", text)
            clean = self.learned(run_on("data", kind))
            for name, content in forms_of(text).items():
                self.write("data", content)
                self.assertEqual(self.learned(run_on("data", kind)), clean, f"{kind}, {name}")

    def test_an_encoding_that_a_file_does_not_tell_must_be_named(self):
        for kind, text in (("text", STORY), ("jsonl", ROWS)):
            self.write("data", text)
            clean = self.learned(run_on("data", kind))
            self.write("data", text.encode("cp1252"))
            self.refused(run_on("data", kind), NOWHERE, says="line 1")
            self.assertEqual(self.learned(run_on("data", kind, encoding="windows-1252")), clean)
            self.refused(run_on("data", kind, encoding="klingon"), NOWHERE, says="klingon")

    def test_a_binary_file_that_is_named_is_refused(self):
        unmarked = "Привет, мир\n".encode("utf-16-le") * 40
        for content in (random.Random(0).randbytes(4000), bytes(4000), unmarked):
            self.write("data", content)
            self.refused(run_on("data"), says="is a binary file")


class Folders(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("corpus/a.txt", STORY)
        self.clean = self.learned(run_on("corpus"))

    def test_binary_files_are_left_out_and_named(self):
        junk = random.Random(0).randbytes(4000)
        files = {"p.jpg": b"\xff\xd8" + junk, "b.bin.gz": gzip.compress(junk), "zeros": bytes(999)}
        files["ids"] = b"".join(number.to_bytes(2, "little") for number in range(1, 999))
        self.write("rows/a.jsonl", ROWS)
        rows = self.learned(run_on("rows", "jsonl"))
        for name, content in files.items():
            self.write(f"corpus/deep/{name}", content)
            self.write(f"rows/{name}", content)
        self.assertEqual(self.learned(run_on("rows", "jsonl")), rows)
        self.assertEqual(self.learned(run_on("corpus")), self.clean)
        for name in files:
            self.assertRegex(self.last.err, f"left out of the data: .*{name}")

    def test_links_are_followed_once(self):
        (self.folder / "links").mkdir()
        for name, target in (("one", "../corpus"), ("two", "../corpus"), ("loop", ".")):
            (self.folder / "links" / name).symlink_to(target)
        (self.folder / "corpus/latest.txt").symlink_to("a.txt")
        self.assertEqual(self.learned(run_on("links")), self.clean)

    def test_the_runs_own_files_are_left_out(self):
        for name in ("v.txt", "copy of v.txt"):
            self.write(f"corpus/{name}", STORY.upper())
        for _ in range(2):
            run = run_on(".", validation={"path": "corpus/v.txt"})
            self.assertEqual(self.learned(run), self.clean)
        for reason in ("the output folder", "the run file", "validation data"):
            self.assertIn(f"({reason})", self.last.err)

    def test_so_are_those_of_other_runs(self):
        shutil.rmtree(self.folder / "out/snapshots")
        (self.folder / "out").rename(self.folder / "corpus/earlier")
        self.assertEqual(self.learned(run_on("corpus")), self.clean)


class Truncation(CommandTest):
    def test_rows_that_lose_every_target_are_left_out_and_counted(self):
        kept = [{"prompt": "a", "completion": "b" * length} for length in (3, 30)]
        self.write_rows(kept)
        run = run_on("rows.jsonl", "jsonl", sequence=8, truncate=True)
        expected = self.learned(run)
        self.write_rows([kept[0], {"prompt": "p" * 20, "completion": "c"}, kept[1]])
        self.assertEqual(self.learned(run), expected)
        self.assertEqual(
            [self.last.json[key] for key in ("truncated_rows", "left_out_rows")], [1, 1]
        )

    def test_no_sequence_is_advised_that_the_model_would_refuse(self):
        self.write("rows", json.dumps({"text": "long " * 99}))
        for keys in ({}, {"sequence": 8}):
            self.refused(run_on("rows", "jsonl", **keys), says="the model has only")

    def test_a_file_may_lose_all_its_rows_if_another_has_some(self):
        self.write("rows/a", json.dumps({"prompt": "p" * 20, "completion": "c"}))
        run = run_on("rows", "jsonl", sequence=8, truncate=True)
        self.refused(run, says="nothing to learn from")
        self.write("rows/b", json.dumps({"text": "short"}))
        self.assertEqual(self.snug("train", run).json["left_out_rows"], 1)
