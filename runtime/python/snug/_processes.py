"""The programs that the package runs: the snug command, and hf."""

import json
import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from _snug_command import COMMAND, environment

from ._errors import Error, error_for

Figures = dict[str, Any]


def run_tool(words: list[str], settings: list[str], captures: bool) -> tuple[bool, str] | None:
    """For the engine: whether it succeeded and what it said, or None if there is no such tool."""
    try:
        ended = subprocess.run(
            words,
            env=environment() | dict(setting.split("=", 1) for setting in settings),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if captures else None,
            errors="replace",
        )
    except FileNotFoundError:
        return None
    return ended.returncode == 0, ended.stdout


def run_training(words: list[str], on_update: Callable[[Figures], object], quiet: bool) -> Figures:
    """Runs a subcommand that trains, and returns its result. Any exception waits for it to save."""
    last: Figures = {}
    with subprocess.Popen(
        [COMMAND, words[0], "--json", "--updates", *words[1:]],
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=None if sys.stderr and sys.stderr.isatty() and not quiet else subprocess.PIPE,
    ) as command:
        try:
            for last in map(json.loads, _lines(command, quiet)):
                if "step" in last:
                    on_update(last)
            command.wait()
        except BaseException:
            _stop(command, quiet)
            raise
    _check(command.returncode, last)
    return last


def _lines(command: subprocess.Popen[bytes], quiet: bool) -> Iterator[bytes]:
    """Those of its output. Its progress goes to sys.stderr, which is what a notebook shows."""
    with selectors.DefaultSelector() as pipes:
        for pipe in filter(None, (command.stdout, command.stderr)):
            pipes.register(pipe, selectors.EVENT_READ, data=bytearray())
        while pipes.get_map():
            for ready, _ in pipes.select():
                if not (piece := os.read(ready.fd, 1 << 16)):
                    pipes.unregister(ready.fileobj)
                *lines, ready.data[:] = (ready.data + piece).split(b"\n")
                for line in lines:
                    if ready.fileobj is command.stdout:
                        yield bytes(line)
                    elif sys.stderr and (not quiet or line.startswith(b"snug: ")):
                        print(line.decode(errors="replace"), file=sys.stderr, flush=True)


def _stop(command: subprocess.Popen[bytes], quiet: bool) -> None:
    """It saves a snapshot first, unless Ctrl-C comes again."""
    try:
        command.terminate()
        for _ in _lines(command, quiet):
            pass
    except BaseException:
        command.kill()
        raise
    finally:
        command.wait()


def _check(status: int, last: Figures) -> None:
    if "error" in last:
        raise error_for(status, last["error"], last.get("minimum_budget_bytes", 0))
    if status == 0:
        return
    number = -status if status < 0 else status - 128
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    cause = signal.strsignal(number) if number > 0 else f"status {status}"
    raise Error(f"the run ended early ({cause}); resume=True goes on from its newest snapshot")
