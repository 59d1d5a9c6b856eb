"""Trains a small classifier on NumPy arrays, inside a budget that changes as it goes."""

import numpy as np
import snug

random = np.random.default_rng(0)
x = random.normal(size=(4096, 32))
y = (x[:, 0] * x[:, 1] > 0).astype(int)

layers = [{"type": "linear", "out": 256}, {"type": "relu"}, {"type": "linear", "out": 2}]
run = {
    "model": {"type": "sequential", "input": [32], "layers": layers},
    "optimizer": {"lr": 0.01},
    "train": {"batch": 4096},
}
trainer = snug.Trainer(run, budget="32MiB")
print(trainer.plan)

for _ in range(100):
    loss = trainer.step(x, y).loss
trainer.budget = "8MiB"
for _ in range(100):
    loss = trainer.step(x, y).loss

accuracy = np.mean(trainer.predict(x).argmax(axis=1) == y)
print(f"loss {loss:.3f}, accuracy {accuracy:.2f}, micro-batches of {trainer.plan.micro_batch}")
