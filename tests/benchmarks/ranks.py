"""Several ranks on this host."""

from functools import partial

from measure import MIB, Bench, in_turns, ratio_of


def ranks(bench: Bench) -> None:
    """ranks: the speed of two with one thread each, and what sharding saves"""
    run = partial(bench.workload, "train", "gpt", "train.steps=4", "threads=1")
    one, two = in_turns(bench.rounds, run, partial(run, ranks=2))
    speed, figure = ratio_of(one, two)
    bench.report("gpt: two ranks against one", figure, "1.8", speed >= 1.8)
    peak, budget = max(max(each["rank_peak_bytes"]) for each in two), two[0]["budget_bytes"]
    bench.report(
        "gpt: the greatest peak", f"{peak / MIB:.0f} MiB", f"{budget // MIB} MiB", peak <= budget
    )

    plan = partial(bench.workload, "plan", "gpt2", "threads=1", "memory.budget=1", ranks=2)
    whole, sharded = (
        plan(f"memory.shard={shard}")["minimum_budget_bytes"] // MIB for shard in ("false", "true")
    )
    figure = f"{whole:,} MiB, and sharded {sharded:,}"
    bench.report("gpt2: the least budget", figure, "400 MiB less", whole - sharded >= 400)
    trained = bench.workload(
        "train", "gpt2", "threads=1", "train.steps=2", f"memory.budget={sharded}MiB", ranks=2
    )
    peak = max(trained["rank_peak_bytes"])
    figure = f"{peak / MIB:,.0f} MiB, {trained['median_step_seconds']:.1f} s a step"
    bench.report("gpt2: trained in that", figure, f"{sharded:,} MiB", peak <= sharded * MIB)
