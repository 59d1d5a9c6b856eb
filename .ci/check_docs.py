"""Checks that the manual's code is taken from examples/, which CI builds, and that its links lead
somewhere."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CODE = re.compile(r"^```(?:c|cpp|cmake)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")


def without_indents(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines())


def faults() -> Iterator[str]:
    examples = [
        without_indents(file.read_text())
        for pattern in ("*/*.c", "*/*.cpp", "*/CMakeLists.txt")
        for file in (ROOT / "examples").glob(pattern)
    ]
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        text = page.read_text()
        for code in map(without_indents, CODE.findall(text)):
            if not any(code in example for example in examples):
                yield f"{page.name}: no example has the code that starts {code.splitlines()[0]!r}"
        for target in LINK.findall(CODE.sub("", text)):
            if not (page.parent / target).exists():
                yield f"{page.name}: {target} does not exist"


if __name__ == "__main__":
    found = list(faults())
    print("\n".join(found) or "docs: all code is from the examples, and every link holds")
    sys.exit(1 if found else 0)
