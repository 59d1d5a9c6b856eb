"""Under DistributedDataParallel, each rank gets the gradient of the mean over all ranks' targets.

One set of processes runs all cases in step, since to start them takes longer than the cases do.
"""

import copy
import io
import math
import os
import tempfile
import unittest
import warnings
from datetime import timedelta
from unittest import mock

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the ranks are forked, and talk through Gloo

import snug_torch
import torch
import torch._dynamo  # DistributedDataParallel imports it; here, that happens once for all ranks
import torch.distributed as dist
from support import Case, Residual
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.algorithms.join import Join
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

RANKS = 3
IGNORED = -100
UNEVEN = ((7, 6), (2, 1), (12, 3))  # each rank's samples, and how many of them count


def network(norm=nn.LayerNorm):
    return nn.Sequential(*(Residual(nn.Linear(8, 8), norm(8), nn.Tanh()) for _ in range(3)))


def batches_of(shares):
    batches = [(torch.randn(samples, 8), torch.randint(8, (samples,))) for samples, _ in shares]
    for (_, targets), (_, counted) in zip(batches, shares, strict=True):
        targets[counted:] = IGNORED
    return batches


def loss_of(model):
    return lambda x, y: (nn.functional.cross_entropy(model(x), y), (y != IGNORED).sum())


def accumulator_of(model, micro_batch=2, **accumulation):
    return snug_torch.Accumulator(
        model, 12, accumulation={"micro_batch": micro_batch} | accumulation
    )


class Experts(nn.Module):
    """A sample's first number picks its layer, and none picks the last."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(RANKS + 1))

    def forward(self, x):
        return torch.stack([self.layers[int(row[0])](row) for row in x])


class InStep:
    """The cases, which every rank runs with the same seed."""

    def check(self, accumulator, model, plain, batches, times=2):
        """`plain` is a twin of `model` that takes all ranks' samples at once."""
        plain.zero_grad()
        mean, counted = loss_of(plain)(*map(torch.cat, zip(*batches, strict=True)))
        mean.backward()
        for _ in range(times):
            update = accumulator.backward(loss_of(model), *batches[dist.get_rank()])
            self.assertEqual(update.counted, counted)
            self.assertAlmostEqual(update.loss, mean.item(), places=5)
            found = [weight.grad for weight in model.parameters()]
            torch.testing.assert_close(found, [weight.grad for weight in plain.parameters()])
            self.assert_alike_on_all_ranks(found)
        return update

    def assert_alike_on_all_ranks(self, value):
        values = [None] * RANKS
        dist.all_gather_object(values, value)
        self.assert_identical(values[1:], values[:-1])

    def twins(self, plain=None, **options):
        plain = plain or network()
        return DistributedDataParallel(copy.deepcopy(plain), **options), plain

    def test_any_shares_of_samples_and_targets(self):
        for options in (
            {},
            {"find_unused_parameters": True},
            {"static_graph": True},
            {"gradient_as_bucket_view": True},
        ):
            model, plain = self.twins(**options)
            accumulator = accumulator_of(model, micro_batch=1 + dist.get_rank())
            for shares in (((0, 0), (5, 0), (3, 2)), UNEVEN, ((4, 4), (4, 1), (4, 2))):
                update = self.check(accumulator, model, plain, batches_of(shares))
                self.assertEqual(sum(update.micro_batches), shares[dist.get_rank()][0])

    def test_no_rank_has_a_target(self):
        model, _ = self.twins()
        for shares in (((3, 0), (0, 0), (1, 0)), ((0, 0),) * RANKS):
            batch = batches_of(shares)[dist.get_rank()]
            update = accumulator_of(model).backward(loss_of(model), *batch)
            self.assertTrue(math.isnan(update.loss) and update.counted == 0)
            self.assertEqual({weight.grad for weight in model.parameters()}, {None})

    def test_each_gradient_is_sent_once(self):
        model, plain = self.twins()
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as reduce:
            self.check(accumulator_of(model), model, plain, batches_of(UNEVEN), times=1)
        sent = [call.args[0].numel() for call in reduce.mock_calls if call.args[0].itemsize > 1]
        self.assertEqual(sent, [sum(weight.numel() for weight in model.parameters())])

    def test_a_communication_hook_does_the_reduction(self):
        def counting(calls, bucket):
            calls.append(bucket.index())
            return allreduce_hook(None, bucket)

        model, plain = self.twins()
        model.register_comm_hook(calls := [], counting)
        self.check(accumulator_of(model), model, plain, batches_of(UNEVEN), times=1)
        self.assertEqual(calls, [0])
        model, plain = self.twins()
        model._register_builtin_comm_hook(dist.BuiltinCommHookType.ALLREDUCE)
        self.check(accumulator_of(model), model, plain, batches_of(UNEVEN))

    def test_fitted_inside_or_around_the_wrapper(self):
        plain, batches = network(), batches_of(UNEVEN)
        plain.register_buffer("broadcast", torch.zeros(1))
        for fits_wrapper, is_given_wrapper in ((False, True), (False, False), (True, True)):
            model, _ = self.twins(plain)
            fitted = model if fits_wrapper else model.module
            budget = snug_torch.fit(fitted, batches[0][0], "1MiB").plan.plain_peak_bytes
            snug_torch.fit(fitted, batches[0][0], budget - 1, checkpointing={"strategy": "all"})
            accumulator = snug_torch.Accumulator(model if is_given_wrapper else model.module, 12)
            update = self.check(accumulator, model, plain, batches)
            self.assertEqual(len(update.micro_batches) > 1, dist.get_rank() != 1)

    def test_weights_that_some_ranks_or_none_use(self):
        batches = batches_of(UNEVEN)
        for rank, (x, _) in enumerate(batches):
            x[:, 0] = rank
        model, plain = self.twins(Experts())
        self.check(accumulator_of(model), model, plain, batches)

    def test_weights_that_are_frozen_or_thawed_later(self):
        plain = network()
        plain[0].requires_grad_(False)
        model, _ = self.twins(plain)
        for each in (model.module, plain):
            each[0].requires_grad_(True), each[1].requires_grad_(False)
        self.check(accumulator_of(model), model, plain, batches_of(UNEVEN))

    def test_sparse_gradients(self):
        model, plain = self.twins(nn.Embedding(5, 8, sparse=True))
        batches = [(y % 5, y) for _, y in batches_of(((0, 0), (5, 4), (3, 3)))]
        accumulator_of(model).backward(loss_of(model), *batches[dist.get_rank()])
        loss_of(plain)(*map(torch.cat, zip(*batches, strict=True)))[0].backward()
        torch.testing.assert_close(
            model.module.weight.grad.to_dense(), plain.weight.grad.to_dense()
        )

    def test_half_precision_is_summed_wide(self):
        model, _ = self.twins(nn.Linear(1, 1, bias=False, dtype=torch.bfloat16))
        items = torch.tensor([[256, 1], [], [1]][dist.get_rank()]).bfloat16()
        accumulator_of(model, 1, mode="sum").backward(lambda x: model(x).sum(), items)
        self.assertEqual(model.module.weight.grad.item(), 258)

    def test_weights_outside_the_wrapper_or_in_a_second(self):
        plain = nn.Sequential(network(), nn.Linear(8, 8))
        for wrap_head in (DistributedDataParallel, lambda head: head):
            body, head = copy.deepcopy(plain)
            whole = nn.Sequential(DistributedDataParallel(body), wrap_head(head))
            accumulator = accumulator_of(whole[0])
            self.check(accumulator, whole, plain, batches_of(((7, 6), (2, 0), (3, 3))))
            self.check(accumulator, whole, plain, batches_of(((7, 6), (0, 0), (3, 3))))
        nn.init.constant_(head.bias, dist.get_rank())
        with self.refuses("different weights outside"):
            accumulator.backward(loss_of(whole), *batches_of(UNEVEN)[0])

    def test_buffers_are_those_of_rank_0_and_batch_norm_is_split_only_on_request(self):
        model, _ = self.twins(network(nn.BatchNorm1d))
        batch = batches_of(((4, 4), (0, 0), (8, 8)))[dist.get_rank()]
        accumulator = accumulator_of(model)
        for _ in range(2):
            with warnings.catch_warnings(action="ignore"):
                accumulator.backward(loss_of(model), *batch)
        self.assertEqual(model.module[0].body[1].num_batches_tracked, (4, 2, 6)[dist.get_rank()])
        snug_torch.fit(model.module, torch.randn(4, 8), "1MiB")
        with self.refuses('ranks would split .*"module.0.body.1"'):
            snug_torch.Accumulator(model, 12).backward(loss_of(model), *batch)

    def test_plain_steps_before_and_after(self):
        model, plain = self.twins()
        batches = batches_of(((4, 4),) * RANKS)
        accumulator = accumulator_of(model)
        for _ in range(2):
            model.zero_grad()
            loss_of(model)(*batches[dist.get_rank()])[0].backward()
            self.assert_alike_on_all_ranks([weight.grad for weight in model.parameters()])
            self.check(accumulator, model, plain, batches_of(((0, 0), (5, 2), (3, 3))), times=1)
            model(batches[0][0])  # with no backward pass
            self.check(accumulator, model, plain, batches_of(UNEVEN), times=1)

    def test_a_failure_on_one_rank_is_raised_on_all(self):
        model, plain = self.twins()
        accumulator, batches = accumulator_of(model), batches_of(UNEVEN)
        x, y = batches[dist.get_rank()]
        with self.refuses("one number of samples" if dist.get_rank() == 1 else "rank 1 failed"):
            accumulator.backward(loss_of(model), x, y[:1] if dist.get_rank() == 1 else y)
        self.check(accumulator, model, plain, batches)
        with self.refuses("empty batch"), Join([model]):
            accumulator.backward(loss_of(model), x, y)

    def test_fsdp_is_refused(self):
        model = network()
        fully_shard(model)
        with self.refuses("FSDP"):
            accumulator_of(model)

    def test_the_schedule_is_the_same_on_all_ranks(self):
        model, _ = self.twins()
        accumulator = accumulator_of(model, 8, schedule="noise_scale", options={"window": 3})
        for _ in range(10):
            samples = accumulator.next_batch()
            batches = batches_of(((0, 0), (samples, samples), (samples - 1, 5)))
            accumulator.backward(loss_of(model), *batches[dist.get_rank()])
        self.assertGreater(accumulator.next_batch(), 12)
        self.assert_alike_on_all_ranks(list(accumulator.state_dict()["schedule"].encode()))


def run_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", f"file://{store}", timedelta(minutes=2), world_size=RANKS, rank=rank
    )
    cases = unittest.defaultTestLoader.loadTestsFromTestCase(type("InStep", (InStep, Case), {}))
    report = io.StringIO()
    if not unittest.TextTestRunner(report, failfast=True).run(cases).wasSuccessful():
        raise AssertionError(report.getvalue())
    dist.destroy_process_group()


class Ranks(unittest.TestCase):
    def test_all_cases(self):
        with tempfile.TemporaryDirectory() as folder:
            store = os.path.join(folder, "store")
            torch.multiprocessing.start_processes(run_rank, (store,), RANKS, start_method="fork")
