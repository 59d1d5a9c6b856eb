"""Billions of weights in budgets far below their size, with offload."""

import json
import math
import os
import shutil
import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random
from threading import Event, Thread, get_native_id
from typing import Any

from measure import MIB, PEAK, SECONDS, Bench, fitting, in_turns, ratio_of, scratch

GIB = 1024 * MIB
SMOL = {"path": "HuggingFaceTB/SmolLM2-1.7B-Instruct", "lora": {}}


def llama(width: int, inner: int, blocks: int, heads: tuple[int, int], **keys: Any) -> Any:
    return {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": blocks,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "vocab_size": 128_256,
        "tie_word_embeddings": True,
    } | keys


SMOL_360M = llama(960, 2560, 32, (15, 5), vocab_size=49_152)
LLAMA_1B = llama(2048, 8192, 16, (32, 8))
LLAMA_8B = llama(4096, 14_336, 32, (32, 8), tie_word_embeddings=False)


def shapes_of(config: Any) -> dict[str, list[int]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    block = {"input_layernorm": [width], "post_attention_layernorm": [width]}
    block |= {f"self_attn.{name}_proj": [width, width] for name in "qo"}
    block |= {f"self_attn.{name}_proj": [keys, width] for name in "kv"}
    block |= {f"mlp.{name}_proj": [inner, width] for name in ("gate", "up")}
    block |= {"mlp.down_proj": [width, inner]}
    table = [config["vocab_size"], width]
    shapes = {"model.embed_tokens": table, "model.norm": [width], "lm_head": table}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in block.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_random_bf16(folder: Path, config: Any) -> None:
    """Each matrix consists of runs from one pool of normal values, which is quick to write."""
    random, run = Random(0), 2 * MIB

    def halves(values: list[float]) -> bytes:
        return array("H", array("f", values).tobytes())[1::2].tobytes()

    pool = halves([random.gauss(0, 0.02) for _ in range(run)])
    header, end = {}, 0
    for name, shape in shapes_of(config).items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    (folder / "config.json").write_text(json.dumps(config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes_of(config).values():
            size = 2 * math.prod(shape)
            for done in range(0, size, run):
                first = 2 * random.randrange(run // 2)
                part = pool[first : first + min(run, size - done)]
                file.write(part if len(shape) == 2 else halves([1] * shape[0]))
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def uncached() -> Iterator[None]:
    """Keeps the large files of child processes out of the page cache, as a small machine would."""
    done, children = Event(), Path(f"/proc/self/task/{get_native_id()}/children")

    def evict() -> None:
        while not done.wait(0.5):
            with suppress(OSError):  # the child has ended
                for child in children.read_text().split():
                    for link in Path(f"/proc/{child}/fd").iterdir():
                        if link.stat().st_nlink > 0 and link.stat().st_size > GIB:
                            with link.open("rb") as file:
                                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    thread = Thread(target=evict)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def snug(bench: Bench, verb: str, model: Any, budget: int | None, tokens: tuple[int, int]) -> Any:
    """Two updates on the same samples. Without a budget, there is no disk."""
    batch, length = tokens
    with scratch() as folder, uncached():
        run = {
            "model": {"type": "transformer"} | model,
            "data": {"format": "synthetic", "samples": batch, "sequence": length},
            "train": {"batch": batch, "steps": 2},
            "memory": {"budget": budget, "offload": {"dir": folder}} if budget else {},
        }
        (file := Path(folder, "run.json")).write_text(json.dumps(run))
        return fitting(bench.snug(verb, file))


def train(
    bench: Bench, what: str, model: Any, budget: int, tokens: tuple[int, int] = (1, 256)
) -> Any:
    seconds = snug(bench, "plan", model, budget, tokens)["seconds"]
    result = snug(bench, "train", model, budget, tokens)
    figure = f"peak {result[PEAK] / MIB:.1f} MiB, {result[SECONDS]:.0f} s a step"
    bench.report(what, figure, f"{budget // MIB} MiB", result[PEAK] <= budget)
    losses = result["first_loss"], result["loss"]
    bench.report("  loss", "{:.3f} to {:.3f}".format(*losses), "falls", losses[1] < losses[0])
    keys = ("offload_bytes", "read_bytes_per_update", "written_bytes_per_update")
    sizes = ", ".join(f"{result[key] / GIB:.2f}" for key in keys)
    bench.report("  held, read, written", f"{sizes} GiB", "", True)
    bench.report("  planning", f"{seconds:.1f} s", "5 s", seconds < 5)
    return result


def large(bench: Bench) -> None:
    """large: 256 tokens a batch, unless a row says otherwise; it needs 20 GiB of disk"""
    held = train(bench, "SmolLM2-1.7B, LoRA", SMOL, 96 * MIB)["offload_bytes"]
    bench.report("  scratch disk", f"{held / GIB:.2f} GiB", "1 GiB", held < GIB)
    train(bench, "1B Llama, AdamW", {"config": LLAMA_1B}, 96 * MIB)
    with scratch() as folder:
        if shutil.disk_usage(folder).free < 17 * GIB:
            raise SystemExit(f"{folder} has no room for 8B weights")
        write_random_bf16(Path(folder), LLAMA_8B)
        train(bench, "8B Llama, LoRA", {"path": folder, "lora": {}}, 128 * MIB)

    result = train(bench, "360M, AdamW, 16 x 512", {"config": SMOL_360M}, 256 * MIB, (16, 512))
    for what, most in (("read", 9), ("written", 7)):
        size = result[f"{what}_bytes_per_update"] / GIB
        bench.report(f"  {what}", f"{size:.2f} GiB", f"{most} GiB", size <= most)


def large_speed(bench: Bench) -> None:
    """large_speed: SmolLM2-1.7B with LoRA in 256 MiB, against its step with all in memory"""
    for tokens in ((8, 256), (1, 2048)):
        tight, roomy = in_turns(
            min(bench.rounds, 2),
            partial(snug, bench, "train", SMOL, 256 * MIB, tokens),
            partial(snug, bench, "train", SMOL, None, tokens),
        )
        ratio, figure = ratio_of(tight, roomy)
        what = f"{tokens[0]} x {tokens[1]} tokens"
        bench.report(what, f"{figure}, against {roomy[0][SECONDS]:.0f} s", "1.25", ratio <= 1.25)
        same = tight[0]["loss"] == roomy[0]["loss"]
        bench.report("  the last loss", "identical" if same else "different", "identical", same)
