"""See native.cpp, and the headers in ../planning."""

from collections.abc import Callable, Sequence

class Block:
    def __init__(self, name: str, type: str, /) -> None: ...
    name: str
    type: str
    forward_seconds: float
    product_seconds: float
    backward_seconds: float
    output: int
    saved: int
    products: int
    saved_products: int
    gradient: int
    saves_input: bool
    saves_output: bool
    products_suffice: bool
    forward_peak: int
    backward_peak: int
    held_forward: int
    held_backward: int
    lead_in_forward_peak: int
    lead_in_backward_peak: int

class Chain:
    def __init__(self, blocks: Sequence[Block], turning_peak: int, /) -> None: ...
    blocks: list[Block]
    turning_peak: int
    plain_peak: int

class BlockRun:
    block: int
    from_products: bool
    keeps_input: bool
    keeps_products: bool
    keeps_saved: bool
    keeps_output: bool

class BlockPlan:
    first: BlockRun
    before_backward: list[BlockRun]
    repeats: int
    repeats_from_products: int
    plain: bool

class Plan:
    budget_bytes: int
    predicted_peak_bytes: int
    plain_peak_bytes: int
    extra_compute: float
    strategy: str
    warnings: list[str]
    text: str

class ChainPlan:
    blocks: list[BlockPlan]
    summary: Plan

class Planner:
    def __init__(self, settings: str, /) -> None: ...
    budget: int
    full_effort: float
    def plan(self, chain: Chain, effort: float, /) -> ChainPlan: ...

class BatchTotals:
    def __init__(self, samples: int, /) -> None: ...
    counted: int
    loss: float
    gradient_norm: float
    probe_counted: int
    probe_gradient_norm: float

class Batches:
    def __init__(self, settings: str, /) -> None: ...
    mean: bool
    micro_batch: int | None
    probe_samples: int
    def next_batch(self) -> int: ...
    def cut(self, samples: int, micro_batch: int, /) -> list[int]: ...
    def cut_for_batch_norm(
        self, samples: int, name: str, warn: Callable[[str], None], /
    ) -> list[int]: ...
    def finish(self, totals: BatchTotals, /) -> None: ...
    def state(self) -> tuple[int, bytes]: ...
    def restore(self, update: int, schedule: bytes, /) -> None: ...

class Solution:
    schedule: list[str]
    peak: int
    cost: float
    baseline_peak: int
    baseline_cost: float
    strategy: str
    warnings: list[str]

class TensorPool:
    def __init__(self, spare_bytes: int, /) -> None: ...

def trim_heap() -> None: ...
def hash_arrays(
    places: Sequence[tuple[int, Sequence[int], Sequence[int], int]], parallel_for: int, /
) -> list[int]: ...
def pick_micro_batch(samples: int, budget: int, plain_peak: Callable[[int], int], /) -> int: ...
def solve(graph: str, budget: str, strategy: str | None, seconds: float, /) -> Solution: ...
def pack(
    rows: Sequence[tuple[int, int, int]], capacity: str | None, seconds: float, /
) -> tuple[list[int], int, int]: ...
