"""Whether the cost model leads `auto` to the plan that really is the fastest."""

from functools import partial
from itertools import product
from typing import Any

from measure import LARGE_WORKLOADS, SECONDS, Bench, in_turns, median_step, ratio_of

STRATEGIES = ("none", "all", "sqrt", "cost_based", "adaptive", "optimal", "anneal")
STEPS = {"mlp": 3, "resnet": 5, "gpt": 2} | dict.fromkeys(LARGE_WORKLOADS, 1)


def identity(plan: Any) -> tuple[int, int, str]:
    return plan["micro_batch"], plan["recomputed_ops"], f"{plan['predicted_step_seconds']:.5g}"


def rivals(bench: Bench, name: str, chosen: Any) -> list[tuple[str, ...]]:
    """The settings of each other plan that fits, from an eighth of auto's micro-batch upwards."""
    own = chosen["micro_batch"]
    sizes = {
        min(max(int(own * factor), 1), chosen["batch"])
        for factor in (1 / 8, 1 / 4, 1 / 2, 1, 1.5, 2, 4)
    }
    found: dict[object, tuple[str, ...]] = {}
    for size, strategy in product(sorted(sizes), STRATEGIES):
        settings = (f"accumulation.micro_batch={size}", f"checkpointing.strategy={strategy}")
        plan = bench.workload("plan", name, *settings)
        if plan["fits"] and identity(plan) != identity(chosen):
            found.setdefault(identity(plan), settings)
    return list(found.values())


def ranking(bench: Bench) -> None:
    """ranking: the time of `auto`'s plan, against the best of a sweep"""
    for name in bench.workloads:
        train = partial(bench.workload, "train", name, f"train.steps={STEPS[name]}")
        chosen = bench.workload("plan", name)
        others = rivals(bench, name, chosen)
        if not others:
            bench.report(name, "no other plan fits", "", True)
            continue
        # The quickest of many single runs is mostly the luckiest, so three are measured again.
        finalists = sorted(others, key=lambda settings: train(*settings)[SECONDS])[:3]
        auto, *rest = in_turns(bench.rounds, train, *(partial(train, *each) for each in finalists))
        best = min(rest, key=median_step)
        slower, figure = ratio_of(auto, best)
        bench.report(f"{name}: {len(others)} other plans", figure, "1.05", slower <= 1.05)
        plans = (f"{plan['strategy']} by {plan['micro_batch']}" for plan in (chosen, best[0]))
        bench.report("  auto, and its best rival", "; ".join(plans), "", True)
