"""`snug tune` from Python. It runs the command, so that the budget bounds a whole process."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError
from ._processes import run_training
from ._results import TuneResult, Update
from ._rows import Rows, write_rows
from ._values import FilePath, Size, bytes_of, json_of, path_of


def tune(
    model: FilePath,
    data: FilePath | Rows,
    *,
    out: FilePath,
    budget: Size | None = None,
    target: str | None = None,
    full: bool = False,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    new_data: bool = False,
    dry_run: bool = False,
    on_update: Callable[[Update], object] | None = None,
    quiet: bool = False,
) -> TuneResult:
    """Works out a run for a model and its data, trains it, and saves the model in `out`.

    `model` is a folder, a hub name, or "mlp" for a table. `data` is a path, or any iterable of
    dicts. `settings` has keys of the run file, such as {"train.epochs": 3}. After Ctrl-C, or an
    exception from `on_update`, it saves a snapshot and raises; `resume=True` then goes on.
    """
    switches = {"full": full, "resume": resume, "overwrite": overwrite}
    switches |= {"new-data": new_data, "dry-run": dry_run}
    words = ["tune", f"--out={path_of(out)}", *(f"--{key}" for key, on in switches.items() if on)]
    if budget is not None:
        words.append(f"--budget={budget if isinstance(budget, str) else bytes_of(budget)}")
    name = path_of(model) if isinstance(model, str) else os.path.abspath(path_of(model))

    def run(path: FilePath, keys: Mapping[str, Any]) -> TuneResult:
        sets = [
            f"--set={key}={json_of(value)}" for key, value in {**keys, **(settings or {})}.items()
        ]
        figures = run_training(
            [*words, *sets, "--", name, path_of(path)],
            lambda line: on_update and on_update(Update._from(line)),
            quiet,
        )
        return TuneResult._from(figures, out=Path(path_of(out)))

    if isinstance(data, str | os.PathLike):
        words += [] if target is None else [f"--target={target}"]
        return run(data, {})
    with _folder_for_rows(Path(path_of(out)).resolve()) as folder:
        file, keys = write_rows(
            data, folder, name == "mlp", None if target is None else str(target)
        )
        try:
            return run(file, keys)
        except InputError as error:
            raise InputError(_in_terms_of_rows(str(error), file)) from None


def _in_terms_of_rows(message: str, file: Path) -> str:
    """The caller has not seen that file, and counts rows from 0."""
    if file.suffix == ".jsonl":
        line = re.escape(f"{file}: line ") + r"(\d+)"
        message = re.sub(line, lambda found: f"row {int(found[1]) - 1}", message)
    return message.replace(str(file), "the rows as CSV" if file.suffix == ".csv" else "the rows")


@contextlib.contextmanager
def _folder_for_rows(out: Path) -> Iterator[Path]:
    """It is beside `out`, which people publish. What no run file there names is not kept."""
    folder = out.with_name(out.name + ".rows")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    earlier = set(folder.iterdir())
    try:
        yield folder
    finally:
        run_file = out / "run.json"
        named = run_file.read_bytes() if run_file.is_file() else b""
        for path in set(folder.iterdir()) - earlier:
            if path.name.encode() not in named:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
