"""Runs clang-tidy once on each given source file: run_tidy.py BUILD_DIR[,BUILD_DIR...] FILE..."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> int:
    builds, *names = sys.argv[1:]
    units = [Path(name).resolve() for name in names if name.endswith((".c", ".cpp", ".cppm"))]

    # The build lists a file once per compiled interface and instruction set; one check is enough.
    commands: dict[Path, dict[str, str]] = {}
    for build in builds.split(","):
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            if "@synth" not in command["output"]:
                commands.setdefault(Path(command["file"]).resolve(), command)
    if unbuilt := [str(unit) for unit in units if unit not in commands]:
        print("no target builds", ", ".join(unbuilt))
        return 1

    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(unit: Path) -> bool:
            command = ["clang-tidy", "--quiet", "-p", database, str(unit)]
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
