"""Input past a limit of docs/reference/run-file.md is refused by its cause, in little memory."""

import gzip
import json
import os
import struct
import zlib

from support import (
    CHECKOUT,
    MIB,
    OUT,
    SANITIZED,
    CommandTest,
    gpt2,
    linear,
    npy,
    repeat,
    sequential,
    synthetic_run,
)

TIB = 2**40
FIXTURES = CHECKOUT / "tests/fixtures"


def safetensors(header):
    return struct.pack("<Q", len(header)) + header.encode()


def zeros(count):
    return "[" + "0," * (count - 1) + "0]"


def residual(*layers):
    return {"type": "residual", "layers": sequential([1], *layers)["layers"]}


class LimitTest(CommandTest):
    def sparse(self, name, size, start=b""):
        path = self.write(name, start)
        os.truncate(path, size)
        return path

    def past(self, *words, says, mib=32):
        result = self.command(*words, status=2)
        self.assertIn(says, result.err)
        if not SANITIZED:
            self.assertLess(result.peak, mib * MIB)

    def run_past(self, run, *words, **keys):
        self.past("train", self.write("run.json", run), *words, **keys)


class Documents(LimitTest):
    def test_a_large_file_is_not_read(self):
        huge = self.sparse("config.json", TIB)
        self.past("train", huge, says="config.json: it is larger than the limit of 1 MiB")
        self.run_past(synthetic_run({"type": "transformer", "path": "."}), says="limit of 16 MiB")
        self.past("solve", huge, "--budget", 1, says="limit of 32 MiB")
        self.past("tokenize", huge, huge, says="limit of 128 MiB")
        self.past("pack", huge, says="limit of 64 MiB")

    def test_a_stream_without_an_end_is_cut_off(self):
        self.past("train", "/dev/zero", says="limit of 1 MiB")

    def test_a_run_may_fill_its_size(self):
        text = json.dumps(synthetic_run())
        self.command("plan", self.write("run.json", text.ljust(MIB)))
        self.run_past(text.ljust(MIB + 1), says="limit of 1 MiB")

    def test_json_has_bounds(self):
        for text, says in (
            ("[" * 65 + "]" * 65, "nests more than 64 deep"),
            (zeros(200_001), "a list has more than 200000 items"),
            (json.dumps(dict.fromkeys(range(10_001))), "an object has more than 10000 keys"),
            (json.dumps("x" * 65_537), "a string is longer than 64 KiB"),
            (json.dumps({"x" * 65_537: 0}), "a string is longer than 64 KiB"),
        ):
            self.run_past(text, says=says)
        many = self.write("graph.json", "[" + ",".join([zeros(100_000)] * 20) + "]")
        self.past("solve", many, "--budget", 1, says="more than 2000000 values")

    def test_a_setting_cannot_nest_without_end(self):
        key = "checkpointing.options" + ".a" * 60_000
        self.run_past(synthetic_run(), "--set", f"{key}=1", says="nests more than 64 deep")

    def test_a_table_of_buffers_has_bounds(self):
        header = "id,lower,upper,size"
        for text, says in (
            ("title\n" * 1001 + header, "a title may have at most 1000 lines"),
            (header + ",more" * 997, "more than 1000 columns"),
            (f"{header}\n{'x' * 4097},0,1,1", "the id is longer than 4096 bytes"),
            (header + "\na,0,1,1" * 1_000_001, "more than 1000000 lines"),
        ):
            self.past("pack", self.write("buffers.csv", text), says=says, mib=48)
        widest = "title\n" * 1000 + f"{header}{',more' * 996}\n{'x' * 4096},0,1,1"
        self.assertIn("x" * 4096 + ",0,1,1,0", self.command("pack", self.write("b", widest)).out)

    def test_a_tokenizer_has_bounds(self):
        rules = json.loads((FIXTURES / "tokenizers/llama3.json").read_text())
        split = {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "a" * 16_385}}
        template = {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "s"}}] * 200 + [{"Sequence": {"id": "A"}}],
            "special_tokens": {"s": {"ids": [0] * 200}},
        }
        for change, says in (
            ({"added_tokens": [{"content": "x" * 1025}]}, "longer than 1024 bytes"),
            ({"pre_tokenizer": split}, "pattern is longer than 16 KiB"),
            ({"post_processor": template}, "adds more than 256 tokens"),
        ):
            file = self.write("tokenizer.json", rules | change)
            self.past("tokenize", file, file, says=says)


class Models(LimitTest):
    def test_layers_are_counted_before_they_are_made(self):
        nested = repeat(2**31 - 1, repeat(2**31 - 1, "relu"))
        spread = repeat(10, repeat(10, repeat(10, repeat(11, "relu"))))
        deep = "relu"
        for _ in range(28):  # no list alone is past the limit
            deep = residual(repeat(9900, "relu"), deep)
        for layer in (nested, spread, deep):
            run = synthetic_run(sequential([4], layer))
            self.run_past(run, says="more than 10000 layers")

    def test_the_deepest_model_trains(self):
        layer = linear(4)
        for _ in range(30):
            layer = residual(layer)
        self.snug("train", synthetic_run(sequential([4], layer)))
        self.run_past(synthetic_run(sequential([4], residual(layer))), says="more than 64 deep")

    def test_an_image_is_never_so_wide_that_planning_takes_gigabytes(self):
        model = sequential([2, 8, 2**26], {"type": "conv2d", "out": 4, "kernel": 3})
        self.run_past(synthetic_run(model), says="may be at most 262144 wide")

    def test_a_transformer_has_bounds(self):
        llama = {"model_type": "llama", "hidden_size": 2**26, "num_attention_heads": 1}
        for model, says in (
            (gpt2(n_layer=1001), "n_layer must be at most 1000,"),
            (gpt2(model_type="llama", num_hidden_layers=1001), "must be at most 1000,"),
            (gpt2(vocab_size=2**26 + 1), "vocab_size must be at most 67108864"),
            (gpt2(**llama), "head_dim comes to 67108864, but may be at most 65536"),
        ):
            self.run_past(synthetic_run(model), says=says)


class Arrays(LimitTest):
    def array_past(self, kind, content, says):
        self.write("x", content)
        data = {"format": kind, "inputs": "x", "targets": "x"}
        self.run_past(synthetic_run(data=data), says=says)

    def test_a_header_may_claim_terabytes(self):
        idx = b"\0\0\x0d\2" + struct.pack(">2I", 2**32 - 1, 1024)
        for kind, content in (("npy", npy([], (TIB, 4))), ("idx", idx)):
            self.array_past(kind, content, "cannot hold its array")
            self.array_past(kind, gzip.compress(content), "cannot hold its array")
        self.array_past("npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", "the limit is 64 KiB")

    def test_a_gzip_bomb_stops_early(self):
        bomb = gzip.compress(bytes(16 * MIB)) * 1024
        self.array_past("npy", gzip.compress(npy([], (2**30, 4))) + bomb, "more than 200 times")
        table = {"format": "csv", "path": "x", "target": 0}
        self.run_past(synthetic_run(data=table), says="more than 200 times")

    def test_a_small_file_may_pack_to_nothing(self):
        rows = MIB // 4
        self.write("x", gzip.compress(npy([], (rows, 4)) + bytes(16 * rows)))
        self.write("y", gzip.compress(npy([], (rows,)) + bytes(4 * rows)))
        self.snug("train", synthetic_run(data={"format": "npy", "inputs": "x", "targets": "y"}))


class Weights(LimitTest):
    def weights_past(self, name, says):
        self.run_past(synthetic_run(), "--set", f"model.weights={name}", says=says)

    def test_a_header_has_bounds(self):
        tensor = {"dtype": "F32", "shape": [TIB], "data_offsets": [0, 4 * TIB]}
        for content, says in (
            (struct.pack("<Q", TIB), "the limit is 100000000"),
            (safetensors(json.dumps({"w": tensor})), "cannot hold its array"),
            (safetensors(f'{{"w": {zeros(4_000_000)}}}'), "more than 4000000 values"),
            (safetensors("[" * 33), "too deep"),
        ):
            self.weights_past(self.write("w", content), says)
        self.weights_past(self.sparse("w", TIB, struct.pack("<Q", 10**8)), "no JSON object")

    def test_an_index_has_bounds(self):
        self.weights_past(self.sparse("index.json", TIB), "limit of 32 MiB")
        self.weights_past(self.write("index.json", zeros(500_000)), "more than 500000 values")

    def test_an_index_names_only_files_in_its_folder(self):
        self.snug("train", synthetic_run(), OUT)
        whole = self.folder / "out/model.safetensors"
        names = ["0.weight", "0.bias", "2.weight", "2.bias"]
        (self.folder / "model").mkdir()

        def index(shard):
            self.write(
                "model/model.safetensors.index.json", {"weight_map": dict.fromkeys(names, shard)}
            )

        for shard in (str(whole), "../out/model.safetensors", "..", ".", "", "shard\0"):
            index(shard)
            self.weights_past("model", "which is not in its folder")
        # As in Hugging Face's cache.
        (self.folder / "model/shard").symlink_to("../out/model.safetensors")
        index("shard")
        self.snug("train", synthetic_run(), "model.weights=model")

    def test_a_snapshot_has_bounds(self):
        run = synthetic_run(output={"dir": "out"})
        self.snug("train", run)
        (snapshot,) = self.snapshots()
        whole = snapshot.read_bytes()
        end = 8 + struct.unpack_from("<Q", whole)[0]

        def resume_with(metadata, says):
            header = json.loads(whole[8:end])
            header["__metadata__"] |= metadata
            body = safetensors(json.dumps(header)) + whole[end:-4]
            snapshot.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
            self.run_past(run, "--resume", says=says)

        for key in ("snug.step", "snug.applied", "snug.epoch", "snug.sample", "snug.micro_batch"):
            resume_with({key: str(2**63 - 1)}, f"no valid {key}")
        resume_with({"snug.table": zeros(MIB)}, "do not fit this model")
        # Its checksum would take an hour.
        self.sparse(snapshot, TIB, struct.pack("<Q", TIB - 8))
        self.run_past(run, "--resume", says="the limit is 100000000")
