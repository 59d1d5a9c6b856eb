"""Refuses `torch.compile`, whose fused graphs cannot be measured or recomputed op by op."""

import torch
from torch import nn

from ._errors import Error

REFUSAL = "torch.compile cannot be used with a fitted model; leave it out, or call snug_torch.unfit"


def is_compiled(module: nn.Module) -> bool:
    return module._compiled_call_impl is not None or "_orig_mod" in module._modules


def refuse_compiling() -> None:
    if torch.compiler.is_compiling():
        # On an error in code that it traces, the compiler would just run that code uncompiled.
        torch.compiler.disable(_refuse, reason=REFUSAL)()


def _refuse() -> None:
    raise Error(REFUSAL)
