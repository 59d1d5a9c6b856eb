"""`snug tune` from Python. It runs the command, so that the budget bounds a whole process."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._processes import run_training
from ._results import TuneResult, Update
from ._rows import write_rows
from ._values import FilePath, Size, bytes_of, json_of


def tune(
    model: FilePath,
    data: FilePath | Iterable[Mapping[str, Any]],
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
    on_update: Callable[[Update], object] = lambda update: None,
    quiet: bool = False,
) -> TuneResult:
    """Works out a run for a model and its data, trains it, and saves the model in `out`.

    `model` is a folder, a hub name, or "mlp" for a table. `data` is a path, or any iterable of
    dicts. `settings` has keys of the run file, such as {"train.epochs": 3}. After Ctrl-C, or an
    exception from `on_update`, it saves a snapshot and raises; `resume=True` then goes on.
    """
    switches = {"full": full, "resume": resume, "overwrite": overwrite}
    switches |= {"new-data": new_data, "dry-run": dry_run}
    words = [
        "tune",
        f"--out={os.fspath(out)}",
        *(f"--{name}" for name, on in switches.items() if on),
    ]
    if budget is not None:
        words.append(f"--budget={budget if isinstance(budget, str) else bytes_of(budget)}")
    words += [f"--set={key}={json_of(value)}" for key, value in (settings or {}).items()]
    name = model if isinstance(model, str) else os.path.abspath(model)

    with contextlib.ExitStack() as cleanup:
        if not isinstance(data, str | os.PathLike):
            folder = cleanup.enter_context(_folder_for_rows(Path(out).resolve()))
            data = write_rows(data, folder, table=name == "mlp", target=target or "label")
            target = None if data.is_dir() else target
        if target is not None:
            words.append(f"--target={target}")
        figures = run_training(
            [*words, "--", name, os.fspath(data)], lambda line: on_update(Update._from(line)), quiet
        )
    return TuneResult._from(figures, out=Path(out))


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
