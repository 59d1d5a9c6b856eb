"""Writes rows from Python as the files that the command reads, one row at a time."""

import csv
import decimal
import hashlib
import io
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ._errors import InputError
from ._values import json_of

Rows: TypeAlias = Iterable[Mapping[str, Any] | str]
Row: TypeAlias = dict[str, Any]


def write_rows(
    given: Rows, folder: Path, table: bool, target: str | None
) -> tuple[Path, dict[str, Any]]:
    """Returns their path, and the keys of a run file that say what the file cannot.

    The name follows from the contents, so an earlier run's data is never replaced.
    """
    names = _class_names(given)
    rows = _checked(given, names)
    first = next(rows, None)
    if first is None:
        raise InputError("there are no rows; an iterator gives its rows only once")
    rows = itertools.chain([first], rows)
    label = target or next((key for key in ("label", "labels") if key in first), "label")
    classes = names.get(label, [])
    settings: dict[str, Any] = {} if target is None else {"data.target": target}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        written = Path(scratch, "rows")
        if table:
            name = _write_lines(_csv_lines(rows, list(first)), written) + ".csv"
            settings["data.header"], classes = True, []
        elif picture := next((key for key, value in first.items() if _is_picture(value)), None):
            name, settings = _write_files(_picture_files(rows, picture, label), written), {}
            found = [each.name for each in written.iterdir()]
            if not classes and all(each.isdecimal() for each in found):
                classes = sorted(found, key=int)
        else:
            name = _write_lines(_json_lines(rows), written) + ".jsonl"
        if not (folder / name).exists():
            written.rename(folder / name)
    if classes:
        settings["model.config.id2label"] = dict(enumerate(classes))
    return folder / name, settings


def _write_lines(lines: Iterable[bytes], path: Path) -> str:
    digest = hashlib.blake2s(digest_size=8)
    with path.open("wb") as file:
        for line in lines:
            file.write(line)
            digest.update(line)
    return digest.hexdigest()


def _write_files(files: Iterable[tuple[str, bytes]], folder: Path) -> str:
    digest = hashlib.blake2s(digest_size=8)
    for name, content in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        digest.update(name.encode() + content)
    return digest.hexdigest()


def _class_names(given: Rows) -> dict[str, list[str]]:
    """Of each ClassLabel of a Hugging Face data set."""
    features = getattr(given, "features", None)
    kinds = features.items() if isinstance(features, Mapping) else ()
    return {key: kind.names for key, kind in kinds if hasattr(kind, "names")}


def _checked(given: Any, names: dict[str, list[str]]) -> Iterator[Row]:
    """A gap becomes None, and a class gets its name."""
    if isinstance(given, Mapping):
        raise InputError(
            f"the data is a dict with the keys {list(given)}, and not rows; "
            "give one split, or part of one with its select method"
        )
    if hasattr(given, "itertuples"):  # a DataFrame would give its columns' names
        given = given.to_dict("records")
    elif hasattr(given, "columns"):
        raise InputError("the data is a table of columns; give its rows, as dicts")
    for number, row in enumerate(given):
        if not isinstance(row, Mapping | str):
            raise InputError(f"row {number} is a {type(row).__name__}, not a dict")
        items = [("text", row)] if isinstance(row, str) else row.items()
        cells = {str(key): _plain(value) for key, value in items}
        for key in names.keys() & cells.keys():
            if isinstance(cells[key], int):
                cells[key] = names[key][cells[key]] if cells[key] >= 0 else None
        yield cells


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' gaps
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float | decimal.Decimal):
        return None if np.isnan(float(value)) else float(value)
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
        image, label = row.get(picture), row.get(target)
        if not _is_picture(image):
            raise InputError(f'row {number} has no Pillow image in "{picture}"')
        if not isinstance(label, str | int):
            raise InputError(
                f'row {number} needs a name or a whole number in "{target}", not {label!r}; '
                "target names the key of the class"
            )
        if label == "" or str(label).startswith(".") or {"/", "\0"} & set(str(label)):
            raise InputError(
                f'row {number} has the class "{label}", which cannot name a folder; '
                "rename it, with no slash and no period at its start"
            )
        yield f"{label}/{number:09}.png", _png_of(image, number)


def _png_of(image: Any, number: int) -> bytes:
    if image.mode in ("F", "I"):
        raise InputError(f"row {number} has a picture of mode {image.mode}; scale it to 8 bits")
    png_has_mode = image.mode in ("1", "L", "LA", "I;16", "I;16B", "P", "RGB", "RGBA")
    content = io.BytesIO()
    (image if png_has_mode else image.convert("RGB")).save(
        content, "PNG", compress_level=1, exif=image.getexif()
    )
    return content.getvalue()
