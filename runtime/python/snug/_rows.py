"""Writes rows from Python as the files that the command reads, one row at a time."""

import csv
import hashlib
import io
import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError
from ._values import json_of

Row = dict[str, Any]


def write_rows(given: Iterable[Mapping[str, Any]], folder: Path, table: bool, target: str) -> Path:
    """The name follows from the contents, so an earlier run's data is never replaced."""
    rows = _checked(given)
    first = next(rows, None)
    if first is None:
        raise InputError("there are no rows; an iterator gives its rows only once")
    rows = itertools.chain([first], rows)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        written, digest = Path(scratch, "rows"), hashlib.sha256()
        if picture := next((key for key, value in first.items() if _is_picture(value)), None):
            suffix = ""
            for name, content in _picture_files(rows, picture, target):
                (written / name).parent.mkdir(parents=True, exist_ok=True)
                (written / name).write_bytes(content)
                digest.update(name.encode() + content)
        else:
            suffix = ".csv" if table else ".jsonl"
            with written.open("wb") as file:
                for line in _csv_lines(rows, list(first)) if table else _json_lines(rows):
                    file.write(line)
                    digest.update(line)
        final = folder / (digest.hexdigest()[:16] + suffix)
        return final if final.exists() else written.rename(final)


def _checked(given: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    """A gap becomes None, and a class of a Hugging Face data set gets its name."""
    if isinstance(given, Mapping):
        raise InputError(f"the data is a dict with the keys {list(given)}; give one split's rows")
    features = getattr(given, "features", None) or {}
    names = {key: kind.names for key, kind in features.items() if hasattr(kind, "names")}
    for number, row in enumerate(given):
        if not isinstance(row, Mapping):
            raise InputError(
                f"row {number} is a {type(row).__name__}, not a dict; "
                'a DataFrame gives its rows with to_dict("records")'
            )
        cells = {str(key): _plain(value) for key, value in row.items()}
        for key in names.keys() & cells.keys():
            if isinstance(cells[key], int):
                cells[key] = names[key][cells[key]] if cells[key] >= 0 else None
        yield cells


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and math.isnan(value):
        return None
    return value.isoformat() if hasattr(value, "isoformat") else value


def _json_lines(rows: Iterable[Row]) -> Iterator[bytes]:
    for number, row in enumerate(rows):
        try:
            line = json_of({key: value for key, value in row.items() if value is not None})
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
        yield line.encode() + b"\n"


def _csv_lines(rows: Iterable[Row], columns: list[str]) -> Iterator[bytes]:
    yield _csv_line(columns)
    for number, row in enumerate(rows):
        for key, value in row.items():
            if key not in columns:
                raise InputError(f'row {number} has the column "{key}", which the first row lacks')
            if not isinstance(value, str | int | float | None):
                kind = type(value).__name__
                raise InputError(f'row {number} has a {kind} in "{key}", not a number or a text')
        yield _csv_line([row.get(key) for key in columns])


def _csv_line(cells: list[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode(errors="surrogateescape")


def _is_picture(value: object) -> bool:
    return any(kind.__module__ == "PIL.Image" for kind in type(value).__mro__)


def _picture_files(rows: Iterable[Row], picture: str, target: str) -> Iterator[tuple[str, bytes]]:
    """A folder for each class."""
    for number, row in enumerate(rows):
        if row.get(target) is None or not _is_picture(row.get(picture)):
            raise InputError(
                f'row {number} needs a picture in "{picture}" and a class in "{target}"'
            )
        label = str(row[target])
        if not label or label.startswith(".") or "/" in label or "\0" in label:
            raise InputError(f'row {number} has the class "{label}", which cannot name a folder')
        content = io.BytesIO()
        image = row[picture]
        keeps_mode = image.mode in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")  # as PNG has them
        (image if keeps_mode else image.convert("RGB")).save(
            content, "PNG", compress_level=1, exif=image.getexif()
        )
        yield f"{label}/{number:09}.png", content.getvalue()
