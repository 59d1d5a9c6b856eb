"""`snug solve` and `snug pack`."""

import random
import resource

from support import CommandTest

# Far more than a bounded run takes, and far less than an unbounded one.
GENEROUS = {resource.RLIMIT_CPU: 20}


def node(name, size=1, *inputs, cost=1):
    return {"name": name, "size": size, "cost": cost, "inputs": list(inputs)}


# "a" is large and cheap, and is needed again only after the peak.
GRAPH = [
    node("a", 10),
    node("b", 1, "a"),
    node("c", 10, "b", cost=5),
    node("d", 1, "c"),
    node("e", 1, "a", "d"),
]


class Solve(CommandTest):
    def solve(self, nodes, budget, *flags, status=0):
        path = self.write("graph.json", {"version": 1, "nodes": nodes})
        return self.command(
            "solve", path, "--budget", budget, "--json", "--seconds", 0.2, *flags, status=status
        ).json

    def test_it_recomputes_only_what_the_budget_forces(self):
        roomy = self.solve(GRAPH, 21)
        self.assertEqual(
            (roomy["peak"], roomy["cost"]), (roomy["baseline_peak"], roomy["baseline_cost"])
        )
        for strategy in ("auto", "anneal", "cost_based", "adaptive"):
            tight = self.solve(GRAPH, 12, "--strategy", strategy)
            self.assertEqual(
                (tight["schedule"], tight["peak"], tight["cost"]), (list("abcdae"), 12, 10)
            )
        self.assertEqual(self.solve(GRAPH, 11, status=3)["minimum_budget_bytes"], 12)
        self.assertIn(
            "needs layers", self.solve(GRAPH, 12, "--strategy", "optimal", status=2)["error"]
        )
        self.assertEqual(self.solve([], 0)["schedule"], [])

    def test_a_bad_row_is_named(self):
        for rows, says in (
            ([node("x", 1, "y"), node("y", 1, "x")], "closes a cycle"),
            ([node("x", 1, "x")], "closes a cycle"),
            ([node("x", 1, "y"), node("y")], "comes later"),
            ([node("x", 1, "z")], '"z", an unknown node'),
            ([node("x", -1)], "at least 0"),
            ([node("x", 2**64)], "at most"),
            ([node("w", 2**62), node("x", 2**62)], "overflows"),
            ([node("x", cost=-1)], "not negative"),
            ([node("x"), node("x")], "repeats the name"),
        ):
            error = self.solve(rows, 5, status=2)["error"]
            self.assertIn(says, error)
            self.assertIn('"x"', error)

    def test_a_small_graph_is_solved_in_no_time(self):
        path = self.write("graph.json", {"version": 1, "nodes": GRAPH})
        result = self.command("solve", path, "--budget", 12, "--seconds", 0)
        self.assertEqual(result.out.split(), list("abcdae"))

    def test_seconds_bound_every_strategy(self):
        draw = random.Random(1)
        nodes = [node("0")]
        for i in range(1, 20_000):
            inputs = {i - 1, *(draw.randrange(i) for _ in range(4))}
            nodes.append(node(str(i), draw.randint(1, 1000), *map(str, inputs)))
        path = self.write("graph.json", {"version": 1, "nodes": nodes})
        for strategy in ("auto", "anneal", "cost_based", "adaptive"):
            flags = ["--budget", 10_000, "--strategy", strategy, "--seconds", 0.01]
            result = self.command("solve", path, *flags, status=3, limits=GENEROUS)
            self.assertIn("time ran out", result.err)

    def test_a_long_chain_overflows_no_stack(self):
        chain = [node("0")] + [node(str(i), 1, str(i - 1)) for i in range(1, 100_000)]
        self.assertEqual(len(self.solve(chain, 2)["schedule"]), 100_000)
        chain[0]["inputs"] = ["99999"]
        self.assertIn("cycle", self.solve(chain, 2, status=2)["error"])


class Pack(CommandTest):
    def test_it_prints_the_table_with_offsets(self):
        path = self.write("b.csv", "id,lower,upper,size\na,0,2,4\nb,1,3,4\nc,2,4,4\n")
        rows = [line.split(",") for line in self.command("pack", path).out.splitlines()]
        self.assertEqual(rows[0], ["id", "lower", "upper", "size", "offset"])
        self.assertIn([row[4] for row in rows[1:]], (["0", "4", "0"], ["4", "0", "4"]))
        self.assertIn(
            "proven impossible", self.command("pack", path, "--capacity", 7, status=3).err
        )

    def test_when_time_runs_out_it_gives_what_it_has(self):
        draw = random.Random(1)
        rows = "".join(
            f"{i},{i},{i + draw.randint(1, 100)},{draw.randint(1, 10**6)}\n" for i in range(50_000)
        )
        words = ["pack", self.write("b.csv", "id,lower,upper,size\n" + rows), "--seconds", 0.01]
        found = self.command(*words, "--json", limits=GENEROUS).json
        self.assertEqual(len(found["offsets"]), 50_000)
        words += ["--capacity", found["lower_bound"]]
        self.assertIn("time ran out", self.command(*words, status=3, limits=GENEROUS).err)

    def test_a_bad_row_is_named(self):
        for row in ("bad,2,2,4", "bad,0,1,-4", "bad,0,1,99999999999999999999"):
            error = self.command(
                "pack", self.write("b.csv", f"id,lower,upper,size\n{row}\n"), status=2
            ).err
            self.assertRegex(error, "b.csv: line 2.*bad")
