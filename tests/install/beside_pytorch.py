"""beside_pytorch.py FIRST SECOND imports snug and torch in that order, and prints Snug's loss."""

import importlib
import sys
from pathlib import Path


def use_torch(torch):
    torch.set_num_threads(3)
    x = torch.ones(16, 8, 32, 32, requires_grad=True)
    torch.nn.functional.conv2d(x, torch.ones(8, 8, 3, 3)).sum().backward()
    assert x.grad.max() == 72 and torch.get_num_threads() == 3


def use_snug(snug):
    trainer = snug.Trainer(Path(__file__).with_name("convolution.json"))
    trainer.step()
    return trainer.step().loss


uses = {"snug": use_snug, "torch": use_torch}
results = {uses[name](importlib.import_module(name)) for name in sys.argv[1:] * 2}
(loss,) = results - {None}
print(f"loss {loss:.17g}")
