"""Greedy decoding, against llama.cpp with weights of the same type."""

import re
import subprocess
from functools import partial
from os.path import commonprefix
from pathlib import Path
from statistics import median
from typing import Any

from measure import ROOT, Bench, fitting, in_turns, ratio_of
from pretrained import SMOL, folder_of, gguf_of

PROMPT = "Once upon a time"
TOKENS = 128  # that are timed. They follow the first, which comes from the prompt's own pass.
THREADS = 2


def in_snug(bench: Bench, folder: Path) -> Any:
    """Snug's time includes the prompt, so that of a run with only the first token is taken off."""
    words = ["--prompt", PROMPT, "--set", "data.chat=false", "--set", f"threads={THREADS}"]
    whole, first = (
        fitting(bench.snug("generate", folder, *words, "--tokens", count))
        for count in (1 + TOKENS, 1)
    )
    if whole["ended"]:
        raise SystemExit("the text ends too early to be timed")
    return {"rate": TOKENS / (whole["own_seconds"] - first["own_seconds"]), "text": whole["text"]}


def in_llama_cpp(model: Path) -> Any:
    command = [ROOT / "dev", "run-llama-cpp", "llama-completion", "--model", model]
    command += ["--prompt", PROMPT, "--n-predict", 1 + TOKENS, "--threads", THREADS]
    command += ["--temp", 0, "--samplers", "temperature", "--ctx-size", 256, "--ignore-eos"]
    result = subprocess.run(list(map(str, command)), input="", capture_output=True, text=True)
    timing = re.search(rf"eval time = *([\d.]+) ms / *{TOKENS} runs", result.stderr)
    if not timing:
        raise SystemExit(result.stderr)
    return {"rate": 1e3 * TOKENS / float(timing[1]), "text": result.stdout}


def generating(bench: Bench) -> None:
    """generating: SmolLM2-135M's tokens a second, without loading and the prompt"""
    for weight_type in ("BF16", "F32"):
        ours, theirs = in_turns(
            bench.rounds,
            partial(in_snug, bench, folder_of(SMOL, weight_type)),
            partial(in_llama_cpp, gguf_of(SMOL, weight_type)),
        )
        rates = (f"{median(run['rate'] for run in runs):.1f}" for runs in (ours, theirs))
        bench.report(f"{weight_type}: Snug and llama.cpp", " and ".join(rates), "", True)
        # Rounding parts the texts sooner or later, but a wrong conversion would at once.
        text = ours[0]["text"]
        figure = f"{len(commonprefix([text, theirs[0]['text']]))} of {len(text)} characters"
        bench.report(f"{weight_type}: the texts agree for", figure, "", True)
        speed, figure = ratio_of(ours, theirs, key="rate")
        bench.report(f"{weight_type}: speed", figure, "1.0", speed >= 1)
