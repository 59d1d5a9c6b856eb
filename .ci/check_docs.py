"""Checks that the manual's code is taken from examples/, which CI builds, and that each relative
link leads to a file, and to a heading in it if the link has an anchor."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CODE = re.compile(r"^```(?:c|cpp|cmake)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
# Both [text](target) and the definition [name]: target, unless the target is a URL.
LINK = re.compile(r"(?:\]\(|^\[[^\]]+\]: +)(?!\w+:)([^)\s]+)", re.MULTILINE)
HEADING = re.compile(r"^#+ +(.+)$", re.MULTILINE)


def without_indents(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines())


def prose_of(page: Path) -> str:
    return FENCED.sub("", page.read_text())


@cache
def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them: a heading that occurs again gets -1, -2 and so on."""
    counts = Counter(
        re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        for heading in HEADING.findall(prose_of(page))
    )
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def link_faults(page: Path) -> Iterator[str]:
    for link in LINK.findall(CODE_SPAN.sub("", prose_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{path} does not exist"
        elif anchor and target.suffix == ".md" and anchor not in anchors_of(target):
            yield f"{link} names no heading"


def code_faults(page: Path, examples: list[str]) -> Iterator[str]:
    for code in map(without_indents, CODE.findall(page.read_text())):
        if not any(code in example for example in examples):
            yield f"no example has the code that starts {code.splitlines()[0]!r}"


def faults() -> Iterator[str]:
    examples = [
        without_indents(file.read_text())
        for pattern in ("*/*.c", "*/*.cpp", "*/CMakeLists.txt")
        for file in (ROOT / "examples").glob(pattern)
    ]
    for page in sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]):
        for fault in (*code_faults(page, examples), *link_faults(page)):
            yield f"{page.relative_to(ROOT)}: {fault}"


if __name__ == "__main__":
    found = list(faults())
    print("\n".join(found) or "docs: all code is from the examples, and every link holds")
    sys.exit(1 if found else 0)
