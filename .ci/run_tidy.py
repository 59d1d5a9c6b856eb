"""Runs clang-tidy once on each given source file: run_tidy.py BUILD_DIR[,BUILD_DIR...] FILE..."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SCOPE = Path(__file__).resolve().with_name("tidy_scope.cpp")
CLANG = SCOPE.parents[1] / "build/lint-env"
SCOPE_COMMAND = ["clang++", "-std=c++20", "-fPIC", f"-isystem{CLANG}/include", str(SCOPE)]


def scope_plugin() -> Path:
    plugin = CLANG / "tidy_scope.so"
    if not plugin.exists() or plugin.stat().st_mtime < SCOPE.stat().st_mtime:
        subprocess.run([*SCOPE_COMMAND, "-shared", "-o", plugin], check=True)
    return plugin


def main() -> int:
    builds, *names = sys.argv[1:]
    units = [Path(name).resolve() for name in names if name.endswith((".c", ".cpp", ".cppm"))]

    # The build lists a file once per compiled interface and instruction set; one check is enough.
    commands = {SCOPE: {"directory": "/", "file": str(SCOPE), "command": shlex.join(SCOPE_COMMAND)}}
    for build in builds.split(","):
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            if "@synth" not in command["output"]:
                commands.setdefault(Path(command["file"]).resolve(), command)
    if unbuilt := [str(unit) for unit in units if unit not in commands]:
        print("no target builds", ", ".join(unbuilt))
        return 1

    plugin = scope_plugin()
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(unit: Path) -> bool:
            command = ["clang-tidy", "--quiet", f"--load={plugin}", "-p", database, str(unit)]
            if re.search(r"^(export )?module\b", unit.read_text(), re.MULTILINE):
                command.append("--experimental-custom-checks")  # see .clang-tidy
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = sum(pool.map(passes, units))
    print(f"clang-tidy: {clean} of {len(units)} files are clean")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
