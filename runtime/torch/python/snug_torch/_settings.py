"""Arguments as the JSON of a run file, which the planner reads and checks."""

import json
import os
from collections.abc import Iterable

from ._errors import Error

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def to_json(value: object) -> str:
    def plain(item: object) -> object:
        if hasattr(item, "tolist"):  # of PyTorch or NumPy
            return item.tolist()
        if isinstance(item, Iterable):
            return dict(item) if hasattr(item, "keys") else list(item)
        raise Error(f"{item!r} is no JSON value")

    try:
        return json.dumps(value, default=plain, allow_nan=False)
    except ValueError as error:
        raise Error(f"every number must be finite: {error}") from None


def settings_text(plugins: Paths, **sections: object) -> str:
    paths = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
    return to_json({"plugins": [os.path.abspath(path) for path in paths], **sections})
