"""Saving memory changes no bit of the gradients, the buffers or the random state."""

import copy
import random
from functools import partial

import numpy
import snug_torch
import torch
from models import deep_cnn
from support import (
    DEVICE,
    Case,
    Function,
    Residual,
    minimum_of,
    random_state,
    step,
    step_peak,
    trace,
)
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parametrizations, parametrize

ALL = {"strategy": "all"}
BF16 = partial(torch.autocast, DEVICE, torch.bfloat16)


def mixed_block(width=32):
    return Residual(
        nn.Linear(width, 2 * width),
        nn.BatchNorm1d(2 * width),
        nn.GELU(),
        nn.Dropout(0.2),
        nn.Linear(2 * width, width),
    )


def mixed(depth=6):
    return nn.Sequential(*(mixed_block() for _ in range(depth))), torch.randn(512, 32)


def recomputed(*blocks, sample):
    """A last block follows, since that one is never recomputed."""
    model = snug_torch.fit(nn.Sequential(*blocks, nn.Identity()), sample, "1GiB", checkpointing=ALL)
    assert "recomputed" in str(model.plan).splitlines()[-2], model.plan
    return model


def scalar(value, frozen=False):
    linear = nn.Linear(1, 1, bias=False).requires_grad_(not frozen)
    nn.init.constant_(linear.weight, value)
    return linear


class Apply(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


class KnownFaults(Case):
    def test_dropout_draws_the_same_mask(self):
        x = torch.ones(1000, requires_grad=True)
        y = recomputed(nn.Dropout(0.5), sample=x)(x)
        y.sum().backward()
        self.assert_identical(x.grad, y)

    def test_running_statistics_update_once(self):
        x, norm = torch.tensor([[1.0], [3.0]]), nn.BatchNorm1d(1)
        recomputed(norm, sample=x)(x).sum().backward()
        self.assertAlmostEqual(norm.running_mean.item(), 0.2, places=6)
        self.assertAlmostEqual(norm.running_var.item(), 1.1, places=6)
        self.assertEqual(norm.num_batches_tracked, 1)

    def test_a_frozen_input_stops_no_gradient(self):
        x = torch.tensor([[2.0]])
        lora = Apply(
            lambda m, x: m.w(x) + m.b(m.a(x)), w=scalar(1, frozen=True), a=scalar(3), b=scalar(0)
        )
        recomputed(lora, sample=x)(x).sum().backward()
        self.assertEqual([lora.b.weight.grad, lora.a.weight.grad, lora.w.weight.grad], [6, 0, None])

    def test_tied_weights_get_one_sum(self):
        x, tied = torch.tensor([[2.0]]), scalar(3)
        block = Residual(tied, nn.ReLU())
        block.forward = block.body.forward
        model = recomputed(block, block, sample=x)
        model(x).sum().backward()
        self.assertEqual(tied.weight.grad, 12)
        self.assertEqual(len(list(model.parameters())), 1)

    def test_a_write_to_a_view_keeps_the_gradient(self):
        x = torch.zeros(5)
        block = Apply(lambda m, x: (x + m.p).view(5, 1).relu_(), p=nn.Parameter(torch.ones(1)))
        recomputed(block, sample=x)(x).sum().backward()
        self.assertEqual(block.p.grad, 5)


class SameResult(Case):
    def test_with_every_strategy(self):
        model, x = mixed()
        options = {"uniform": {"every": 2}, "selective": {"layers": [2, 5]}}
        for name in [
            "auto",
            "none",
            "all",
            "uniform",
            "sqrt",
            "selective",
            "cost_based",
            "adaptive",
            "optimal",
            "anneal",
        ]:
            with self.subTest(name):
                chosen = {"strategy": name, "options": options.get(name)}
                plans = self.assert_same_in_any_budget(model, x, checkpointing=chosen)
                self.assertEqual(plans[0].extra_compute > 0, name != "none")

    def test_in_evaluation_mode(self):
        model, x = mixed()
        self.assert_same_in_any_budget(model.eval(), x)

    def test_under_autocast_around_the_forward_pass(self):
        model, x = mixed()
        model[4].body[0].weight = model[1].body[0].weight
        self.assert_same_in_any_budget(model, x, BF16)

    def test_with_kernels_that_are_picked_around_the_forward_pass(self):
        def attend(block, x):
            heads = block.linear(x).view(1, 2, -1, 32)
            return nn.functional.scaled_dot_product_attention(heads, heads, heads).view_as(x)

        model, x = nn.Sequential(*(Function(attend) for _ in range(4))), torch.randn(256, 32)
        math = partial(sdpa_kernel, SDPBackend.MATH)
        plans = self.assert_same_in_any_budget(model, x, math)
        self.assertGreater(plans[0].extra_compute, 0)
        snug_torch.fit(model, x, plans[0].budget_bytes)  # with fused attention
        self.assertLessEqual(step_peak(model, x, math), plans[0].budget_bytes)
        self.assertTrue(torch.backends.cuda.flash_sdp_enabled())

        without_onednn = partial(torch.backends.mkldnn.flags, enabled=False, allow_tf32=None)
        self.assert_same_in_any_budget(*deep_cnn(2, 8, 4, depth=3), without_onednn)

    def test_with_cached_parametrizations(self):
        def glue(model, x):
            for block in model.blocks:
                x = block(x) + block.linear(x)
            return x

        shared = parametrizations.weight_norm(nn.Linear(32, 32))
        model = Stack(glue, lambda: Function(lambda m, x: m.shared(m.linear(m.linear(x).sin()))), 4)
        model.first = shared
        for block in model.blocks:
            block.shared = shared
            parametrizations.spectral_norm(block.linear)
        model.blocks[2].linear = model.blocks[1].linear
        plans = self.assert_same_in_any_budget(model, torch.randn(64, 32), parametrize.cached)
        self.assertGreater(plans[0].extra_compute, 0)

    def test_with_weights_that_were_cached_before_the_call(self):
        plain = nn.Sequential(*(Function(lambda m, x: m.linear(x).sin()) for _ in range(3)))
        for block in plain:
            parametrizations.weight_norm(block.linear)
        x, gradients = torch.randn(64, 32), []
        for model in (recomputed(*copy.deepcopy(plain), sample=x), plain):
            with parametrize.cached():
                penalty = model[1].linear.weight.square().sum()
                (model(x).sum() + model(x + 1).sum() + penalty).backward()
            gradients.append([weight.grad for weight in model.parameters()])
        self.assert_identical(*gradients)

    def test_with_tied_and_frozen_weights(self):
        model, x = mixed(8)
        model[5] = model[3]
        for frozen in (model[0], model[1], model[4]):
            frozen.requires_grad_(False)
        self.assert_same_in_any_budget(model, x)

    def test_with_python_random_and_generators_of_its_own(self):
        def noisy(block, x):
            noise = torch.rand(x.shape, generator=block.generator)
            noise += sum(generator.random() for generator in block.others)
            return (block.linear(x) * noise * random.random()).tanh()

        model = nn.Sequential(*(Function(noisy) for _ in range(5)))
        for block in model:
            block.generator = torch.Generator(DEVICE).manual_seed(3)
            block.others = (
                random.Random(4),
                numpy.random.default_rng(5),
                numpy.random.RandomState(6),
            )
        self.assert_same_in_any_budget(model, torch.randn(512, 32))

    def test_with_numpy_random(self):
        def noisy(block, x):
            return (block.linear(x) * numpy.random.rand()).tanh().sin()

        plain, x = nn.Sequential(*(Function(noisy) for _ in range(3))), torch.randn(64, 32)
        results = []
        for prepare in (lambda model: model, lambda model: recomputed(*model, sample=x)):
            numpy.random.seed(1)
            model = prepare(copy.deepcopy(plain))
            step(model, x)
            results.append(([w.grad for w in model.parameters()], numpy.random.rand()))
        self.assert_identical(*results)

    def test_with_state_in_attributes_and_buffers(self):
        def counting(block, x):
            block.calls += 1
            block.history.append(block.calls)
            block.scale.mul_(1.5)
            return (block.linear(x) * len(block.history) * block.scale.clone()).sin()

        model = nn.Sequential(*(Function(counting) for _ in range(4)))
        for block in model:
            block.calls, block.history = 0, []
            block.register_buffer("scale", torch.ones(32))
            parametrizations.spectral_norm(block.linear)
        x = torch.randn(512, 32)
        self.assert_same_in_any_budget(model, x)
        step(snug_torch.fit(model, x, minimum_of(model, x)), x)
        self.assertEqual([(block.calls, block.history) for block in model], [(1, [1])] * 4)

    def test_a_long_recomputation_before_a_write_to_a_view(self):
        view = [nn.Linear(32, 32), nn.Unflatten(1, (4, 8)), nn.SiLU(inplace=True), nn.Flatten()]
        model = nn.Sequential(mixed_block(), nn.Tanh(), *view, mixed_block(), nn.Linear(32, 2))
        self.assert_same_in_any_budget(model, torch.randn(1024, 32))

    def test_on_random_chains(self):
        choose = random.Random(0).choice
        kinds = [
            lambda: [nn.Linear(32, 32)],
            lambda: [nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 32)],
            lambda: [nn.Linear(32, 32), nn.ReLU(inplace=True)],
            lambda: [
                nn.Linear(32, 32),
                nn.Unflatten(1, (4, 8)),
                nn.Flatten(),
                nn.SiLU(inplace=True),
            ],
            lambda: [Function(lambda _, x: x.t()), Function(lambda _, x: x.sin().t())],
            lambda: [Function(lambda m, x: m.linear(x).relu_() + m.linear(x).tanh())],
            lambda: [nn.Identity()],
            lambda: [nn.Dropout(0.3)],
            lambda: [nn.BatchNorm1d(32)],
            lambda: [nn.LayerNorm(32).requires_grad_(False)],
            lambda: [nn.Tanh()],
            lambda: [mixed_block()],
        ]
        for _ in range(12):
            layers = [layer for _ in range(8) for layer in choose(kinds)()]
            model = nn.Sequential(*layers, nn.Linear(32, choose([4, 32, 96])))
            with self.subTest(model=model):
                self.assert_same_in_any_budget(model, torch.randn(1024, 32))


class Stack(nn.Module):
    """Blocks with `glue(self, x)` around them."""

    def __init__(self, glue, make=mixed_block, depth=6):
        super().__init__()
        self.glue, self.first = glue, nn.Linear(32, 32)
        self.blocks = nn.ModuleList(make() for _ in range(depth))

    def forward(self, x):
        return self.glue(self, self.first(x))


class CodeAroundTheBlocks(Case):
    def check(self, glue, **options):
        self.assert_same_in_any_budget(Stack(glue, **options), torch.randn(512, 32))

    def test_skips(self):
        def u_net(model, x):
            skips = []
            for block in model.blocks[:3]:
                skips.append(x := block(x))
            for block in model.blocks[3:]:
                x = block(x * skips.pop().sigmoid())
            return x

        self.check(u_net)

    def test_branches_of_which_one_returns_its_input(self):
        kinds = iter([nn.Identity(), mixed_block(), nn.Dropout(0), mixed_block()])
        self.check(
            lambda model, x: sum(block(x) for block in model.blocks), make=kinds.__next__, depth=4
        )

    def test_a_scalar_that_is_only_a_term_of_the_loss(self):
        def glue(model, x):
            penalty = model.blocks[0](x).square().mean()
            for block in model.blocks[1:]:
                x = block(x)
            return x.repeat(1, 16), penalty

        self.check(glue)

    def test_a_later_write_to_an_input(self):
        def in_place(model, x):
            for block in model.blocks:
                x += block(x)
            return x

        self.check(in_place, make=lambda: Function(lambda m, x: m.linear(x * 2).sin().cos()))

    def test_several_inputs_and_outputs_and_a_cache(self):
        def block(module, x, pair, cache):
            cache.append(module.linear(x).detach())
            return {
                "x": (module.linear(x) + sum(cache)).tanh() * pair[0],
                "pair": (x.cos(), pair[1]),
            }

        def glue(model, x):
            pair, cache = (x, x.sin()), []
            for each in model.blocks:
                x, pair = each(x, pair, cache).values()
            assert len(cache) == len(model.blocks)
            return x + pair[1]

        self.check(glue, make=lambda: Function(block))

    def test_a_loss_that_blocks_set_aside(self):
        def block(module, x, losses):
            hidden = module.linear(x).tanh()
            losses.append(hidden.mean().square())
            return hidden.sin()

        def glue(model, x):
            losses = []
            for each in model.blocks:
                x = each(x, losses)
            return x + sum(losses)

        self.check(glue, make=lambda: Function(block))


class OtherBackwardPasses(Case):
    def twins(self):
        model, x = mixed()
        return model, snug_torch.fit(copy.deepcopy(model), x, minimum_of(model, x)), x

    def check(self, use):
        plain, fitted, x = self.twins()
        results = []
        for model in (plain, fitted):
            torch.manual_seed(2)
            use(model, x.clone().requires_grad_())
            results.append(([w.grad for w in model.parameters()], list(model.buffers())))
        self.assert_identical(*results)

    def test_a_retained_graph(self):
        def twice(model, x):
            loss = model(x).sum()
            torch.autograd.grad(loss, model[-1].body[0].weight, retain_graph=True)
            loss.backward(retain_graph=True)
            loss.backward()

        self.check(twice)

    def test_second_derivatives(self):
        def penalty(model, x):
            (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
            slope.square().sum().backward()

        self.check(penalty)

    def test_two_forward_passes_before_one_backward(self):
        self.check(lambda model, x: (model(x) * model(x + 1)).sum().backward())

    def test_a_change_of_mode_between_the_passes(self):
        def switch(model, x):
            loss = model(x).sum()
            model.eval()
            loss.backward()
            self.assertFalse(any(module.training for module in model.modules()))

        self.check(switch)

    def test_a_hook_that_is_removed_between_the_passes(self):
        def steer(model, x):
            with model[1].body[1].register_forward_hook(lambda _, __, output: output + 1):
                loss = model(x).sum()
            loss.backward()

        self.check(steer)

    def test_measuring_leaves_no_trace(self):
        model, x = mixed()
        step(model, x)

        def state():
            gradients = [weight.grad for weight in model.parameters()]
            return copy.deepcopy((model.state_dict(), gradients, random_state()))

        expected, before = trace(copy.deepcopy(model), x), state()
        snug_torch.fit(model, x, minimum_of(model, x))
        self.assert_identical(state(), before)
        self.assert_identical(trace(model, x), expected)
