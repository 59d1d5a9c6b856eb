"""Starts the snug command. It is outside the package, whose imports would count toward a budget."""

import os
import signal
import sys
import sysconfig

COMMAND = os.path.join(os.path.dirname(__file__), "snug", "bin", "snug")


def environment() -> dict[str, str]:
    """With `hf` on the path, even if its virtual environment is not activated."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    return os.environ | {"PATH": os.pathsep.join(folders)}


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which exec would keep
    os.execve(COMMAND, ["snug", *sys.argv[1:]], environment())
