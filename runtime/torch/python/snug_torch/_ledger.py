"""The bytes that PyTorch's allocator has handed out, over time."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C import _autograd, _profiler
from torch.autograd.profiler import profile, record_function

from ._errors import Error

_MARK = "snug_torch.mark"


class Ledger:
    """Marks are set while it is open, and looked up afterwards."""

    def __init__(self) -> None:
        self.is_open = False
        self._marks = 0
        self._levels = [0]
        self._positions: list[int] = []  # of each mark, among the levels

    @contextmanager
    def open(self, device: torch.device) -> Iterator[None]:
        if _autograd._profiler_enabled():
            raise Error(
                "a new input must be measured, which cannot be done while PyTorch's profiler "
                "runs; call the model with such an input before profiling"
            )
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it prints as it starts and stops
        settings = profile(profile_memory=True)
        config, activities = settings.config(), settings.kineto_activities
        _autograd._prepare_profiler(config, activities)
        # To record every op as well would take more memory than many a budget.
        scopes = {_profiler.RecordScope.USER_SCOPE}
        _autograd._enable_profiler(config, activities, scopes)  # type: ignore[call-arg]
        collects = gc.isenabled()
        gc.disable()  # what the collector frees is not the model's
        self.is_open = True
        try:
            yield
        finally:
            self.is_open = False
            results: Any = _autograd._disable_profiler()
            if collects:
                gc.enable()
        for event in sorted(results.events(), key=lambda event: event.start_ns()):
            if event.name() == _MARK:
                self._positions.append(len(self._levels) - 1)
            elif event.name() == "[memory]" and event.device_type().name.lower() == device.type:
                self._levels.append(self._levels[-1] + event.nbytes())

    def mark(self) -> int:
        with record_function(_MARK):
            self._marks += 1
        return self._marks - 1

    def level(self, mark: int) -> int:
        return self._levels[self._positions[mark]]

    def peak(self, first: int, last: int) -> int:
        return max(self._levels[self._positions[first] : self._positions[last] + 1])
