"""licences.py TREE ENVIRONMENT adds to an installed tree the licences of what it bundles."""

import json
import shutil
import sys
from pathlib import Path

from bundle import RUNTIME, public_name


def add_licences(tree: Path, environment: Path) -> None:
    bundled = {f"lib/{public_name(file.name)}" for file in (tree / RUNTIME).iterdir()}
    # These have no library, but their headers are compiled in.
    compiled_in = {"cli11", "indicators", "libboost-headers", "nanobind", "xsimd", "xtensor", "xtl"}
    notices = []
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        name = package["name"]
        if name not in compiled_in and bundled.isdisjoint(package["files"]):
            continue
        notices.append(f"{name} {package['version']}: {package['license']}\n")
        texts = Path(package.get("extracted_package_dir", ""), "info/licenses")
        own = [environment / file for file in package["files"] if "share/licenses/" in file]
        folder = tree / "share/snug/licences" / name
        folder.mkdir(parents=True)
        for text in own + [file for file in texts.rglob("*") if file.is_file()]:
            shutil.copy(text, folder)
    (tree / "share/snug/THIRD-PARTY.txt").write_text("".join(notices))


if __name__ == "__main__":
    add_licences(*map(Path, sys.argv[1:]))
