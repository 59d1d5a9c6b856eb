"""Makes the wheel beside an installed tree, and prints its path.

make_wheel.py TREE PACKAGES TOOLS takes the Python packages as built, and the folder that has the
commands wheel and auditwheel.
"""

import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from bundle import CXX_LIBRARIES, RUNTIME, link_to_bundle, patchelf

ROOT = Path(__file__).resolve().parent.parent
PLATFORM = f"manylinux_2_34_{platform.machine()}"
TAG = f"cp311-abi3-{PLATFORM}"
MOST_BYTES = 60_000_000


def add_engine(tree: Path, package: Path) -> None:
    """manylinux promises the C++ library, and allows no MPI."""
    shutil.copytree(tree / "bin", package / "bin")
    left_out = shutil.ignore_patterns("include", "ranks", *CXX_LIBRARIES)
    shutil.copytree(tree / "lib/snug", package / "lib/snug", ignore=left_out)
    shutil.copy(tree / "lib/libsnug.so.1", package / "lib")


def add_binary(source: Path, copy: Path, runtime: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy)
    link_to_bundle(copy, runtime)


def add_packages(tree: Path, built: Path, root: Path) -> None:
    for source in (ROOT / "runtime/python", ROOT / "runtime/torch/python"):
        left_out = shutil.ignore_patterns("__pycache__", "*.cpp", "CMakeLists.txt")
        shutil.copytree(source, root, ignore=left_out, dirs_exist_ok=True)
    add_engine(tree, root / "snug")
    runtime = root / "snug" / RUNTIME

    # snug_torch looks for plugins in its own folder.
    for kind in ("accumulation", "checkpointing"):
        for plugin in (ROOT / "plugins" / kind).iterdir():
            name = f"lib/snug/plugins/{plugin.name}.so"
            add_binary(tree / name, root / "snug_torch" / name, runtime)
    for module in built.glob("*/lib/native.*.so"):
        add_binary(module, root / module.relative_to(built), runtime)
    for module in root.glob("snug/lib/native.*.so"):
        patchelf(module, "--force-rpath", "--add-rpath", "$ORIGIN")


def metadata_of(project: dict[str, Any]) -> str:
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {project['name']}",
        f"Version: {project['version']}",
        f"Summary: {project['description']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"Classifier: {each}" for each in project["classifiers"]),
        *(f"Requires-Dist: {each}" for each in project["dependencies"]),
    ]
    for extra, needs in project["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {each}; extra == "{extra}"' for each in needs]
    lines += ["Description-Content-Type: text/markdown", "", (ROOT / project["readme"]).read_text()]
    return "\n".join(lines)


def add_metadata(tree: Path, project: dict[str, Any], folder: Path) -> None:
    shutil.copytree(tree / "share/snug/licences", folder / "licenses")
    shutil.copy(tree / "share/snug/THIRD-PARTY.txt", folder / "licenses")
    (folder / "METADATA").write_text(metadata_of(project))
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: snug\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    )
    scripts = "".join(f"{name} = {entry}\n" for name, entry in project["scripts"].items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


def check(wheel: Path, tools: Path) -> None:
    shown = subprocess.check_output([tools / "auditwheel", "show", wheel], text=True)
    if f'following platform tag: "{PLATFORM}"' not in " ".join(shown.split()):
        sys.exit(f"{shown}\nauditwheel does not confirm {PLATFORM}; see packaging/backports.cpp")
    if wheel.stat().st_size > MOST_BYTES:
        sys.exit(f"{wheel} has more than {MOST_BYTES:,} bytes")


def make_wheel(tree: Path, built: Path, tools: Path) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    release = f"{project['name']}-{project['version']}"
    with tempfile.TemporaryDirectory(dir=tree.parent) as root:
        add_packages(tree, built, Path(root))
        add_metadata(tree, project, Path(root, f"{release}.dist-info"))
        subprocess.check_output([tools / "wheel", "pack", root, "--dest-dir", tree.parent])
    wheel = tree.parent / f"{release}-{TAG}.whl"
    check(wheel, tools)
    return wheel


if __name__ == "__main__":
    print(make_wheel(*map(Path, sys.argv[1:])))
