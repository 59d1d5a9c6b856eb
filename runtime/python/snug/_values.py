"""From what a caller gives to what the engine takes."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError
from .lib import native


class HasDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = ArrayLike | HasDLPack
FilePath: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = float | str
TextRow: TypeAlias = str | Mapping[str, Any]

_READ_IN_PLACE = [np.dtype(name) for name in ("float32", "float64", "int32", "int64", "uint8")]


def bytes_of(size: Size) -> int:
    return native.parse_bytes(size if isinstance(size, str) else str(int(size)))


def path_of(path: FilePath) -> str:
    """No shell has done this."""
    return os.path.expanduser(path)


def array_of(given: Any, name: str) -> NDArray[Any]:
    """It copies only elements of a type that the engine cannot read."""
    try:
        is_foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
        array: NDArray[Any] = np.from_dlpack(given) if is_foreign else np.asarray(given)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot read {name} as an array: {error}; a tensor must be in main memory, "
            "need no gradient, and have a type that NumPy has, such as float32"
        ) from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of real numbers, not of {array.dtype}")
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked values; fill them in first")
    if array.dtype in _READ_IN_PLACE and array.flags.aligned:
        return array
    return array.astype(np.float32 if array.itemsize <= 2 else np.float64)


def text_rows(rows: Any) -> list[tuple[str | None, str]]:
    """Each row's prompt and completion."""
    if not isinstance(rows, Iterable) or isinstance(rows, str | Mapping) or hasattr(rows, "shape"):
        raise InputError("give a list of rows of text, or else both inputs and targets")
    return [_text_row(row, number) for number, row in enumerate(rows)]


def _text_row(row: object, number: int) -> tuple[str | None, str]:
    match row:
        case {"prompt": str(prompt), "completion": str(completion)}:
            return prompt, completion
        case str(text) | {"text": str(text)}:
            return None, text
    raise InputError(
        f'row {number} must be a string, or a dict with the strings "text", or "prompt" and '
        '"completion"; arrays go in two arguments, and other rows in a run\'s "data"'
    )


def json_of(value: object) -> str:
    """Paths and NumPy's numbers are taken too."""
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"JSON has no form for a {type(value).__name__}")
