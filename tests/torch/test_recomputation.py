"""A recomputation that differs from the forward pass is refused by name, and no other is."""

import copy
import ctypes
import itertools
from types import SimpleNamespace

import snug_torch
import torch
from snug_torch._fingerprint import fingerprints, row_sums
from support import DEVICE, Case, Function, minimum_of
from torch import nn

ALL = {"strategy": "all"}


def gradients_of(model, x):
    torch.manual_seed(1)
    model.zero_grad()
    model(x).sum().backward()
    return [weight.grad for weight in model.parameters()]


def chain(block, depth=4):
    """`block` is number 1. The others save their input."""
    others = [Function(lambda m, x: m.linear(x).sin()) for _ in range(depth - 1)]
    return nn.Sequential(others[0], block, *others[1:])


def with_last_bit_flipped(tensor):
    changed = tensor.clone()
    changed.data.view(torch.int32)[-1, -1] ^= 1
    return changed


def with_nan(tensor):
    return tensor.index_fill(1, torch.tensor(0), torch.nan)


class Differing(Case):
    """Each function takes the block, its input and whether a shared setting has changed."""

    def check(self, function, around_forward=torch.enable_grad):
        config = SimpleNamespace(changed=False)
        block = Function(lambda m, x: function(m, x, m.config.changed))
        block.config = config
        model, x = chain(block), torch.randn(64, 32)
        with around_forward():
            snug_torch.fit(model, x, "1GiB", checkpointing=ALL)
            right, wrong = model(x).sum(), model(x).sum()
        right.backward()
        config.changed = True
        block.zero_grad()
        with self.refuses(r'block "1" \(Function\) did other things'):
            wrong.backward(retain_graph=True)
        with self.refuses("earlier error"):
            wrong.backward()
        self.assertIsNone(block.linear.weight.grad)

    def test_any_change_of_a_saved_tensor(self):
        for name, change in {
            "scale": lambda h: h + h.detach() * 0.01,
            "one bit": with_last_bit_flipped,
            "rows swapped": lambda h: h.flip(0),
            "columns rolled": lambda h: h.roll(1, 1),
            "signs": torch.neg,
            "transposed": lambda h: h.view(2, 32, 32).mT.reshape(64, 32),
        }.items():

            def function(m, x, changed, change=change):
                hidden = m.linear(x)
                return (
                    change(hidden.detach()) + (hidden - hidden.detach()) if changed else hidden
                ).cos()

            with self.subTest(name):
                self.check(function)

    def test_beside_a_nan(self):
        self.check(lambda m, x, changed: with_nan(m.linear(x) + changed).sin())

    def test_a_mask_or_indices_though_the_output_is_the_same(self):
        def masked(m, x, changed):
            hidden = m.linear(x)
            return torch.where(torch.arange(32) % 2 == changed, hidden, hidden.detach())

        def gathered(m, x, changed):
            return m.linear(x).repeat(1, 2).index_select(1, torch.arange(32) + 32 * changed)

        self.check(masked)
        self.check(gathered)

    def test_a_dropout_rate(self):
        self.check(lambda m, x, changed: torch.dropout(m.linear(x), 0.1 + changed / 10, True))

    def test_under_autocast(self):
        self.check(
            lambda m, x, changed: (m.linear(x) + changed).sin(),
            lambda: torch.autocast(DEVICE, torch.bfloat16),
        )

    def test_a_hook_that_is_added_between_the_passes(self):
        model, x = chain(Function(lambda m, x: m.linear(x).sin())), torch.randn(64, 32)
        loss = snug_torch.fit(model, x, "1GiB", checkpointing=ALL)(x).sum()
        model[1].linear.register_forward_hook(lambda _, __, output: output + 1)
        with self.refuses('block "1"'):
            loss.backward()

    def test_in_any_plan_the_gradient_is_right_or_the_block_is_named(self):
        """The change comes after all that the block saves, and its output is nested."""

        class Nested(nn.Module):
            def __init__(self):
                super().__init__()
                self.blocks = nn.ModuleList(Function(block, 64) for _ in range(8))

            def forward(self, x):
                for each in self.blocks:
                    x = each(x)["hidden"][0]
                return x

        def block(module, x):
            return {"hidden": (module.linear(x).tanh().sin() + (module in shifted),)}

        shifted, refusals = set(), 0
        model, x = Nested(), torch.randn(256, 64)
        expected = gradients_of(copy.deepcopy(model), x)
        least = minimum_of(model, x)
        for budget in (least, least * 3 // 2, least * 2):
            snug_torch.fit(model, x, budget)
            for index, each in enumerate(model.blocks):
                model.zero_grad()
                loss = model(x).sum()
                shifted.add(each)
                try:
                    loss.backward()
                    self.assert_identical([weight.grad for weight in model.parameters()], expected)
                except snug_torch.Error as error:
                    self.assertIn(f'block "blocks.{index}"', str(error))
                    refusals += 1
                shifted.clear()
        self.assertGreater(refusals, 0)

    def test_a_generator_that_acts_rarely(self):
        draws = itertools.repeat(0)
        model = chain(Function(lambda m, x: (m.linear(x) + next(draws)).sin()))
        x = torch.randn(64, 32)
        snug_torch.fit(model, x, "1GiB", checkpointing=ALL)
        draws = iter([0, 0, 1, 0])
        model(x).sum().backward()
        with self.refuses('block "1"'):
            model(x).sum().backward()

    def test_a_write_to_the_input_that_measuring_did_not_see(self):
        def function(_, x):
            x.data.mul_(scale)
            return x.sin()

        scale = 1
        model, x = chain(Function(function), depth=8), torch.randn(256, 32)
        snug_torch.fit(model, x, minimum_of(model, x))
        scale = 2
        with self.refuses('block "1"'):
            model(x).sum().backward()

    def test_the_last_of_many_like_blocks_is_checked_while_measuring(self):
        def block(module, x):
            return module.linear(x) * torch.tensor(next(module.scales))

        model = nn.Sequential(*(Function(block) for _ in range(8)))
        for each in model:
            each.scales = itertools.count(1) if each is model[7] else itertools.repeat(1)
        with self.refuses('block "7" .* gives another result'):
            snug_torch.fit(model, torch.randn(64, 32), "1GiB")

    def test_a_permutation_is_refused_while_measuring(self):
        shifts = itertools.count()
        model = chain(Function(lambda _, x: x.sign().roll(next(shifts), 0)))
        with self.refuses('block "1" .* gives another result'):
            snug_torch.fit(model, torch.randn(64, 32), "1GiB")


class Repeating(Case):
    def check(self, function, **parts):
        """With other bytes in fresh memory at each run."""
        fills = itertools.count(1)
        perturb = -6  # M_PERTURB
        self.addCleanup(ctypes.CDLL(None).mallopt, perturb, 0)

        def in_other_memory(block, x):
            ctypes.CDLL(None).mallopt(perturb, next(fills) % 255 + 1)
            return function(block, x)

        block = Function(in_other_memory)
        for name, part in parts.items():
            setattr(block, name, part)
        plain, x = chain(block), torch.randn(60, 32)
        fitted = snug_torch.fit(copy.deepcopy(plain), x, "1GiB", checkpointing=ALL)
        found, expected = gradients_of(fitted, x), gradients_of(plain, x)
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)

    def test_kernels_that_leave_gaps_in_what_they_save(self):
        def ctc(m, x):
            scores = m.linear(x).view(20, 3, 32).log_softmax(2)
            return x * nn.functional.ctc_loss(scores, torch.ones(3, 5), (20, 9, 14), (5, 2, 3))

        self.check(ctc)
        self.check(lambda m, x: m.lstm(x.view(20, 3, 32))[0].view(60, 32), lstm=nn.LSTM(32, 32))

    def test_noise_that_is_saved_before_it_is_drawn(self):
        self.check(lambda m, x: torch.rrelu(m.linear(x), training=True))

    def test_nans_views_and_other_types(self):
        self.check(lambda m, x: with_nan(m.linear(x)).sin())
        self.check(lambda m, x: m.linear(x)[:, ::2].sin().repeat(1, 2) * x[:1].expand(60, 32))
        self.check(lambda m, x: (torch.complex(m.linear(x), x).conj() * 1j).abs())
        self.check(lambda m, x: m.linear(x) + x[:0].sin().exp().sum())

    def test_an_expanded_buffer_beside_state_that_changes(self):
        scale = nn.Buffer(torch.rand(32).expand(60, 32))
        self.check(lambda m, x: m.norm(x) * m.scale, norm=nn.BatchNorm1d(32), scale=scale)

    def test_an_input_whose_data_the_block_replaces(self):
        def binarized(m, x):
            x.data = x.data.sign()
            return m.linear(x)

        self.check(binarized)


class Hooks(Case):
    def test_those_on_gradients_see_no_measuring(self):
        model, x = chain(Function(lambda m, x: m.linear(x).sin())), torch.randn(64, 32)
        seen = []
        model[1].linear.weight.register_hook(seen.append)
        model[1].linear.register_full_backward_hook(lambda *_: seen.append(None))
        model[2].register_full_backward_pre_hook(lambda *_: seen.append(None))
        snug_torch.fit(model, x, "1GiB", checkpointing=ALL)(x[:8]).sum().backward()
        self.assertEqual(len(seen), 3)
        self.assertEqual(
            sum(model[1].linear.weight.grad.equal(g) for g in seen if g is not None), 1
        )

    def test_a_tensor_from_measuring_gives_no_gradient(self):
        model, x = chain(Function(lambda m, x: m.linear(x).sin())), torch.randn(64, 32)
        kept = []
        for module in (model[1], model[1].linear):
            module.register_forward_hook(lambda _, __, output: kept.append(output.mean()))
        snug_torch.fit(model, x, "1GiB")
        self.assertGreater(len(kept), 2)
        for loss in kept:
            with self.refuses("a hook kept while the model was measured"):
                loss.backward()


class Fingerprints(Case):
    """`row_sums` is the way of accelerators."""

    def differ(self, tensor, other):
        ours, theirs = fingerprints([tensor, other])
        self.assertEqual(ours == theirs, row_sums(tensor).equal(row_sums(other)))
        return ours != theirs

    def test_every_item_counts_and_no_gap_does(self):
        views = (
            lambda t: t,
            lambda t: t.permute(2, 0, 1),
            lambda t: t[1:, 1:-1, 3:],
            lambda t: t[::2, :, ::3],
            lambda t: t[:, :1].expand(-1, 4, -1),
            lambda t: t.flatten()[1:-2],
            lambda t: t[2, 3, 4],
        )
        for dtype, view in itertools.product(
            (torch.bool, torch.bfloat16, torch.float32, torch.int64, torch.complex128), views
        ):
            base = torch.randint(2, (5, 7, 1101)).to(dtype)
            seen = set(view(torch.arange(base.numel()).view_as(base)).flatten().tolist())
            for index in (0, min(seen), max(seen), *torch.randint(base.numel(), (6,)).tolist()):
                other = base.clone()
                other.view(-1)[index] = bool(base.view(-1)[index] == 0)
                self.assertEqual(self.differ(view(base), view(other)), index in seen)

    def test_changes_that_cancel_in_a_sum(self):
        values = torch.randn(1 << 16)
        for distance in (1 << power for power in range(14)):
            pair = torch.tensor([0, distance])
            self.assertTrue(self.differ(values, values.index_put([pair], values[pair.flip(0)])))
            self.assertTrue(self.differ(values, values.index_put([pair], -values[pair])))
            self.assertTrue(self.differ(values, values.view(-1, 2, distance).flip(1).flatten()))
            inner, outer = torch.zeros(2, 1 << 16, dtype=torch.bool)
            inner[pair + distance], outer[3 * pair] = True, True
            self.assertTrue(self.differ(inner, outer))

    def test_the_number_of_threads_changes_nothing(self):
        values, found = torch.randn(1 << 20), []
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found += fingerprints([values])
        self.assertEqual(*found)
