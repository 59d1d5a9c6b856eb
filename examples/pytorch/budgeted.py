"""A PyTorch model under a budget."""

import snug_torch
import torch
from torch import Tensor, nn


def block() -> nn.Module:
    return nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True, norm_first=True)


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(50, 128), *(block() for _ in range(6)), nn.Linear(128, 50))
tokens = torch.randint(50, (16, 64))

model = snug_torch.fit(model, tokens, budget="24MiB")
print(model.plan)
nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()


def loss(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    mean = nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
    return mean, (targets != -100).sum()


optimizer = torch.optim.AdamW(model.parameters())
accumulator = snug_torch.Accumulator(model, batch=16)
for _ in range(10):
    update = accumulator.backward(loss, tokens, tokens)
    optimizer.step()
    print(f"loss {update.loss:.3f} in micro-batches of {update.micro_batches}")
