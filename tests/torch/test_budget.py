"""The budget holds, on the models of other libraries too."""

import copy
import gc
import re
import weakref
from functools import partial

import snug_torch
import timm
import torch
import transformers
from models import deep_cnn, gpt2
from support import Case, Function, Residual, minimum_of, step, step_peak, trace
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


class Budget(Case):
    def check_shares(self, model, sample):
        plain = step_peak(copy.deepcopy(model), sample)
        expected = trace(copy.deepcopy(model), sample)
        for share in (0.75, 0.5, 0.3):
            with self.subTest(share):
                budget = int(share * plain)
                fitted = snug_torch.fit(copy.deepcopy(model), sample, budget)
                self.assert_identical(trace(fitted, sample), expected)
                peak = step_peak(fitted, sample)
                self.assertLessEqual(peak, fitted.plan.predicted_peak_bytes)
                self.assertLessEqual(fitted.plan.predicted_peak_bytes, budget)
                self.assertGreater(peak, 0.8 * fitted.plan.predicted_peak_bytes)

    def test_a_deep_cnn(self):
        self.check_shares(*deep_cnn(8, side=16, channels=16))

    def test_gpt2(self):
        self.check_shares(*gpt2(2, length=64, width=64))

    def test_gpt2_with_its_cache_and_fused_attention(self):
        self.check_shares(*gpt2(2, length=64, width=64, dropout=0, use_cache=True))

    def test_padding_gets_a_plan_of_its_own(self):
        model, sample = gpt2(4, length=128, width=32, depth=4, dropout=0)
        full = sample | {"attention_mask": torch.ones_like(sample["labels"])}
        padded = sample | {"attention_mask": full["attention_mask"].tril(100)}
        budget = minimum_of(model, padded)
        snug_torch.fit(model, full, budget)
        self.assertLessEqual(step_peak(model, padded), budget)

    def test_llama_and_t5(self):
        tokens = torch.randint(1, 64, (4, 32))
        sizes = {"vocab_size": 64, "num_attention_heads": 4, "num_hidden_layers": 3}
        llama = transformers.LlamaConfig(hidden_size=64, intermediate_size=128, **sizes)
        t5 = transformers.T5Config(d_model=64, d_kv=16, d_ff=128, decoder_start_token_id=0, **sizes)
        t5.num_decoder_layers = 3
        for model in (
            transformers.LlamaForCausalLM(llama),
            transformers.T5ForConditionalGeneration(t5),
        ):
            with self.subTest(type(model).__name__):
                self.assert_same_in_any_budget(model, {"input_ids": tokens, "labels": tokens})

    def test_outputs_that_transformers_collects_with_hooks(self):
        tokens = torch.randint(1, 64, (4, 32))
        config = transformers.MixtralConfig(
            vocab_size=64,
            hidden_size=32,
            intermediate_size=32,
            num_hidden_layers=3,
            num_attention_heads=4,
            num_key_value_heads=4,
            num_local_experts=2,
            attn_implementation="eager",
        )
        model = transformers.MixtralForCausalLM(config)
        wanted = {f"output_{key}": True for key in ("hidden_states", "attentions", "router_logits")}
        sample = {"input_ids": tokens, "labels": tokens, **wanted}
        self.assert_same_in_any_budget(model, sample)
        expected = copy.deepcopy(model)(**sample)
        found = snug_torch.fit(model, sample, "1GiB")(**sample)
        for key in ("hidden_states", "attentions", "router_logits"):
            self.assert_identical(found[key], expected[key])

    def test_another_layout_of_weights_gets_a_plan_of_its_own(self):
        model, x = deep_cnn(2, side=8, channels=4, depth=3)
        before = snug_torch.fit(model, x, "1MiB").plan
        model.to(memory_format=torch.channels_last)(x)
        self.assertIsNot(model.plan, before)

    def test_timm(self):
        for name, first in (
            ("test_resnet", "conv1.0"),
            ("test_vit", "blocks.0"),
            ("test_convnext", "stages.1.blocks.0"),
        ):
            with self.subTest(name):
                model = timm.create_model(name, num_classes=10, drop_path_rate=0.2)
                plans = self.assert_same_in_any_budget(model, torch.randn(2, 3, 160, 160))
                self.assertIn(f" {first} (", str(plans[0]))
                self.assertGreater(plans[0].extra_compute, 0)

    def test_64_layers_in_8_segments_take_under_half(self):
        model = nn.Sequential(*(Residual(nn.Linear(32, 32), nn.Tanh()) for _ in range(64)))
        x = torch.randn(512, 32)
        plain = step_peak(model, x)
        every_8 = {"strategy": "uniform", "options": {"every": 8}}
        snug_torch.fit(model, x, "1GiB", checkpointing=every_8)
        self.assertLess(step_peak(model, x), plain / 2)

    def test_a_tight_budget_nests_recomputation(self):
        model, x = deep_cnn(8, side=16, channels=16)
        self.assertRegex(str(snug_torch.fit(model, x, minimum_of(model, x)).plan), r"\d times")

    def test_blocks_of_one_type_that_do_different_things(self):
        """Each odd one follows enough others for those to be taken as a kind."""

        def block(module, x):
            return module.linear(x.repeat(module.copies, 1)).sin()[: len(x)] + module.tied(x)

        model = nn.Sequential(*(Function(block) for _ in range(9)))
        for each in model:
            each.copies, each.tied = 1, nn.Linear(32, 32)
        model[5].copies, model[7].tied = 6, model[8].tied
        model[6].requires_grad_(False)
        self.assert_same_in_any_budget(model, torch.randn(64, 32))

    def test_products_are_kept_and_the_cheap_ops_repeated(self):
        def block():
            return Residual(nn.Linear(1024, 1024), *(nn.Softsign() for _ in range(2)))

        model, x = nn.Sequential(*(block() for _ in range(6))), torch.randn(512, 1024)
        snug_torch.fit(model, x, int(0.75 * step_peak(model, x)))
        self.assertIn("rebuilt from its products", str(model.plan))
        with FlopCounterMode(display=False) as counter:
            step(model, x)
        whole = re.findall(r"ms  recomputed(?: (\d+) times)?", str(model.plan))
        products = 3 * 6 - 1 + sum(int(times or 1) for times in whole)
        self.assertEqual(counter.get_total_flops(), products * 2 * 512 * 1024 * 1024)

    def test_a_refusal_gives_the_minimum_and_changes_nothing(self):
        model, x = deep_cnn(4, side=8, channels=8, depth=6)
        with self.assertRaisesRegex(snug_torch.BudgetError, "least budget") as caught:
            snug_torch.fit(model, x, "1KiB")
        self.assertIn(str(caught.exception.minimum), str(caught.exception))
        self.assertFalse(any("forward" in vars(module) for module in model.modules()))
        self.assertFalse(hasattr(model, "plan"))
        snug_torch.fit(model, x, caught.exception.minimum)

    def test_torch_compile_is_refused_by_name(self):
        compiled = partial(torch.compile, backend="eager")
        self.addCleanup(torch.compiler.reset)
        for name, use in {
            "the model": lambda m, x: step(compiled(m), x),
            "the step": compiled(step),
            "a block": lambda m, x: (m[1].compile(backend="eager"), step(m, x)),
            "before fitting": lambda m, x: snug_torch.fit(compiled(snug_torch.unfit(m)), x, "1MiB"),
        }.items():
            model, x = deep_cnn(2, side=4, channels=4, depth=2)
            snug_torch.fit(model, x, "1MiB")
            with self.subTest(name), self.refuses("torch.compile"):
                use(model, x)
        step(compiled(snug_torch.unfit(model), fullgraph=True), x)

    def test_a_dropped_graph_frees_its_activations_at_once(self):
        model, sample = gpt2(2, length=16, width=16, depth=3, use_cache=True)
        snug_torch.fit(model, sample, minimum_of(model, sample))
        storages = []
        for block in model.transformer.h:
            block.register_forward_pre_hook(
                lambda _, args: storages.append(weakref.ref(args[0].untyped_storage()))
            )
        gc.disable()
        self.addCleanup(gc.enable)
        model(**sample)
        loss = model(**sample).loss
        loss.backward()
        self.assertEqual([storage() for storage in storages], [None] * 6)
