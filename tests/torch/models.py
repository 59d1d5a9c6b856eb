"""The models that the budget is tested on, and the benchmark runs."""

import torch
from torch import nn


def deep_cnn(batch, side=32, channels=32, depth=32):
    def block(inputs):
        convolution = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))

    blocks = [block(3), *(block(channels) for _ in range(depth - 1))]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)]
    return nn.Sequential(*blocks, *head), torch.randn(batch, 3, side, side)


def gpt2(batch, length=256, width=256, depth=12, dropout=0.1, use_cache=False):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=256,
        n_positions=length,
        n_embd=width,
        n_layer=depth,
        n_head=4,
        resid_pdrop=dropout,
        embd_pdrop=dropout,
        attn_pdrop=dropout,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=use_cache,
    )
    model = GPT2LMHeadModel(config)
    model.loss_type = "ForCausalLM"
    tokens = torch.randint(256, (batch, length))
    return model, {"input_ids": tokens, "labels": tokens}
