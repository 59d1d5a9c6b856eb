"""Checks imports against the table in docs/internals/architecture.md. Plugins may have none."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROW = re.compile(r"^\| `((?:modules|runtime)/[\w/]+)` \|[^|]*\|([^|]*)\|$", re.MULTILINE)
IMPORT = re.compile(r"^\s*(?:export\s+)?import\s+snug(?:\.(\w+))?\s*;", re.MULTILINE)
OUTSIDE_INCLUDE = re.compile(r'^\s*#\s*include\s+"[^"]*\.\./', re.MULTILINE)


def allowed_imports() -> dict[Path, set[str]]:
    allowed: dict[Path, set[str]] = {}
    above: set[str] = set()
    for folder, cell in ROW.findall((ROOT / "docs/internals/architecture.md").read_text()):
        named = set(re.findall(r"\w+", cell))
        if not named <= above:
            sys.exit(f"architecture.md: {folder} imports {named - above}, listed after it")
        above = above | {Path(folder).name}
        allowed[ROOT / folder] = named | {"core", Path(folder).name}
    return allowed


def faults() -> Iterator[str]:
    allowed = allowed_imports()
    for top in ("modules", "runtime", "plugins"):
        for file in sorted((ROOT / top).rglob("*.[ch]*")):
            name = file.relative_to(ROOT)
            folder = next((each for each in file.parents if each in allowed), file.parent)
            if top != "plugins" and folder not in allowed:
                yield f"{name}: its folder is not in the table"
            text = file.read_text()
            for module in IMPORT.findall(text):
                if (module or "api") not in allowed.get(folder, set()):
                    yield f"{name}: may not import {module or 'api'}"
            if OUTSIDE_INCLUDE.search(text):
                yield f"{name}: includes a header from outside its folder"


if __name__ == "__main__":
    found = list(faults())
    print("\n".join(found) or "layering: every import follows the table")
    sys.exit(1 if found else 0)
