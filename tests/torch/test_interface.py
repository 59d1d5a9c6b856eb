"""A fitted model is still the user's model, and what cannot work is refused by name."""

import copy
import inspect
import io
import itertools
import math
import pickle
import re
from pathlib import Path

import snug_torch
import torch
from support import Case, Function, Residual, minimum_of, step, trace
from torch import nn

ALL = {"strategy": "all"}


def small():
    blocks = (Residual(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32)) for _ in range(4))
    return nn.Sequential(*blocks), torch.randn(256, 32)


class Skipping(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.skipped = nn.ModuleList(small()[0]), None

    def forward(self, x):
        for index, block in enumerate(self.blocks):
            x = x if index == self.skipped else block(x)
        return x


class FittedModel(Case):
    def test_names_and_the_signature_are_unchanged(self):
        model, x = small()
        before = list(model.state_dict()), repr(model), inspect.signature(model.forward)
        self.assertIs(snug_torch.fit(model, x, "1MiB"), model)
        after = list(model.state_dict()), repr(model), inspect.signature(model.forward)
        self.assertEqual(after, before)

    def test_the_plan_prints_each_block(self):
        model, x = small()
        text = str(snug_torch.fit(model, x, "1 MiB", checkpointing=ALL).plan)
        self.assertRegex(text, r"budget of 1.0 MiB(.|\n)*strategy all")
        self.assertRegex(
            text, r"\n +0 +0 \(Residual\) .* recomputed\n(.|\n)*3 \(Residual\) .* kept"
        )

    def test_each_shape_and_mode_is_planned_once(self):
        model, x = small()
        first = snug_torch.fit(model, x, "1MiB").plan
        model(x.repeat(2, 1))
        longer = model.plan
        self.assertGreater(longer.predicted_peak_bytes, first.predicted_peak_bytes)
        for sample, plan in ((x + 1, first), (-x.repeat(2, 1), longer)):
            model(sample)
            self.assertIs(model.plan, plan)
        for change in (model.eval, lambda: model[0].requires_grad_(False)):
            before = model.plan
            change()
            model(x[:8])
            self.assertIsNot(model.plan, before)
        with self.assertRaises(snug_torch.BudgetError):
            model(x.repeat(64, 1))
        with torch.no_grad():
            model(x.repeat(64, 1))

    def test_copies_use_their_own_weights(self):
        model, x = small()
        expected = trace(copy.deepcopy(model), x)
        snug_torch.fit(model, x, minimum_of(model, x))
        file = io.BytesIO()
        torch.save(model, file)
        file.seek(0)
        copies = [copy.deepcopy(model), torch.load(file, weights_only=False)]
        nn.init.zeros_(model[0].body[0].weight)
        for each in copies:
            self.assert_identical(trace(each, x), expected)
            self.assertGreater(each.plan.extra_compute, 0)

    def test_fitting_again_replaces_the_budget_unless_it_fails(self):
        model, x = small()
        snug_torch.fit(snug_torch.fit(model, x, "1MiB"), x, "2MiB")
        minimum_of(model, x)
        model(x[:4])
        self.assertEqual(model.plan.budget_bytes, 2 << 20)

    def test_unfit_leaves_the_model_as_it_was(self):
        model, x = small()
        model[1].forward = model[1].body.forward
        before = [vars(module).copy() for module in model.modules()]
        snug_torch.fit(snug_torch.fit(model, x, "1MiB"), x, "2MiB")
        self.assertIs(snug_torch.unfit(snug_torch.unfit(model)), model)
        self.assertEqual([vars(module) for module in model.modules()], before)
        self.assertNotIn(b"snug_torch", pickle.dumps(model))

    def test_unfit_reaches_through_wrappers(self):
        model, x = small()
        forward = snug_torch.fit(model, x, "1MiB").forward
        model.forward = lambda x: forward(x)
        snug_torch.unfit(nn.Sequential(model))
        step(model, x.repeat(16, 1))
        self.assertFalse(hasattr(model, "plan"))

    def test_blocks_can_be_named(self):
        model, x = small()
        snug_torch.fit(model, x, "1MiB", blocks=[block.body for block in model])
        self.assertIn("2.body (Sequential)", str(model.plan))


class Refusals(Case):
    def test_wrong_settings(self):
        model, x = small()
        for pattern, options in (
            ("memory.budget", {"budget": "lots"}),
            ("memory.budget", {"budget": -1}),
            ("finite", {"budget": math.inf}),
            ("memory.budget needs a size", {"budget": "auto"}),
            ('checkpointing.stratgy.*"strategy"', {"checkpointing": {"stratgy": "all"}}),
            ('"optimal"', {"checkpointing": {"strategy": "optimum"}}),
            ("evry", {"checkpointing": {"strategy": "uniform", "options": {"evry": 2}}}),
            ("nowhere does not exist", {"plugins": "nowhere"}),
            ("no part of the model", {"blocks": [nn.ReLU()]}),
        ):
            with self.subTest(pattern), self.refuses(pattern):
                snug_torch.fit(model, x, **{"budget": "1MiB"} | options)

    def test_models_that_cannot_be_measured(self):
        counter = itertools.count(1)
        checkpointed = small()[0]
        checkpointed[2].gradient_checkpointing = True
        norm = nn.BatchNorm1d(32)
        for pattern, model in (
            ("Linear has no Sequential", nn.Linear(32, 32)),
            ('"0" is lazy', nn.Sequential(nn.LazyLinear(4))),
            ('"2" has its own checkpointing', checkpointed),
            ('"0" is fitted already', nn.Sequential(snug_torch.fit(*small(), "1MiB"))),
            (
                r'block "1" .* changes the buffer "0.num_batches_tracked"',
                nn.Sequential(norm, Function(lambda _, x: norm(x))),
            ),
            (
                r'block "1" \(Function\) gives another result',
                nn.Sequential(nn.ReLU(), Function(lambda m, x: m.linear(x) * next(counter))),
            ),
        ):
            with self.subTest(pattern), self.refuses(pattern):
                snug_torch.fit(model, torch.randn(8, 32), "1MiB")

    def test_checkpointing_that_is_turned_on_later(self):
        model, x = small()
        snug_torch.fit(model, x, "1MiB")[2].gradient_checkpointing = True
        with self.refuses('"2" has its own checkpointing'):
            model(x)

    def test_a_weight_that_the_forward_pass_writes(self):
        model = nn.Sequential(nn.Embedding(8, 32, max_norm=0.5), nn.Tanh())
        before = copy.deepcopy(model.state_dict())
        with self.refuses('"0.weight"'):
            snug_torch.fit(model, torch.arange(8), "1MiB")
        self.assert_identical(model.state_dict(), before)

    def test_another_order_of_blocks(self):
        model, x = Skipping(), torch.randn(8, 32)
        snug_torch.fit(model, x, "1MiB")
        for model.skipped, pattern in ((1, 'called block "blocks.2"'), (3, "returned where")):
            with self.refuses(pattern):
                model(x)

    def test_a_weight_or_input_that_changes_before_the_backward_pass(self):
        model, x = small()
        snug_torch.fit(model, x, "1MiB", checkpointing=ALL)
        for pattern, changed in (
            ('block "1".*weight "body.0.bias"', model[1].body[0].bias),
            ('block "0".*an input', x),
        ):
            loss = model(x).sum()
            changed.detach().add_(1)
            with self.refuses(pattern):
                loss.backward()

    def test_measuring_under_the_profiler(self):
        model, x = small()
        snug_torch.fit(model, x, "1MiB")
        with torch.profiler.profile():
            step(model, x)
            with self.refuses("profiler"):
                model(x.repeat(2, 1))

    def test_the_private_names_that_the_source_uses_are_checked_at_import(self):
        folder = Path(snug_torch.__file__).parent
        checked = (folder / "_requirements.py").read_text()
        for file in folder.glob("*.py"):
            owners = r"(?:\b_C|_autograd|parametrize|reducer|node|tensor|weight|op|_aten)"
            for name in re.findall(owners + r"\.(_[a-z]\w+)", file.read_text()):
                self.assertRegex(checked, rf"\b{name}\b", file.name)

    def test_errors_survive_a_pickle(self):
        error = pickle.loads(pickle.dumps(snug_torch.BudgetError("no", 3)))
        self.assertEqual((str(error), error.minimum), ("no", 3))


class Tools(Case):
    NODES = [
        {"name": "a", "size": 4, "cost": 1, "inputs": []},
        {"name": "b", "size": 1, "cost": 1, "inputs": ["a"]},
        {"name": "c", "size": 4, "cost": 1, "inputs": ["b"]},
        {"name": "d", "size": 1, "cost": 1, "inputs": ["c"]},
        {"name": "e", "size": 1, "cost": 1, "inputs": ["a", "d"]},
    ]

    def test_solve(self):
        found = snug_torch.solve(self.NODES, 6, seconds=0.1)
        self.assertEqual((found.schedule, found.peak, found.cost), (list("abcdae"), 6, 6))
        self.assertEqual((found.baseline_peak, found.baseline_cost), (9, 5))
        with self.assertRaises(snug_torch.BudgetError) as caught:
            snug_torch.solve(self.NODES, 5, seconds=0.1)
        self.assertEqual(caught.exception.minimum, 6)
        with self.refuses("unknown node"):
            snug_torch.solve(self.NODES[1:], 6)

    def test_pack(self):
        buffers = [(0, 2, 4), (1, 3, 2), (2, 4, 4)]
        packing = snug_torch.pack(buffers)
        self.assertEqual((packing.height, packing.lower_bound), (6, 6))
        self.assertIn(packing.offsets, ([0, 4, 0], [2, 0, 2]))
        with self.assertRaisesRegex(snug_torch.BudgetError, "impossible"):
            snug_torch.pack(buffers, 5)
        with self.assertRaises(snug_torch.Error):
            snug_torch.pack([(2, 2, 1)])
        self.assertEqual(snug_torch.pack(torch.tensor(buffers)).height, 6)
        for wrong in ((0, 2), (0, 2, 4.5), (0, 2, 1 << 70), None):
            with self.refuses("buffer 3 must be three"):
                snug_torch.pack([*buffers, wrong])
