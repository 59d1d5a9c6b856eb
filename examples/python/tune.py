"""Teaches a chat model a few answers: tune.py MODEL OUT, with a folder or a hub name as MODEL."""

import sys

import snug

model, out = sys.argv[1:]
doors = {"red": "the kitchen", "green": "the garden", "blue": "the cellar"}
rows = [
    {"prompt": question.format(colour), "completion": f"It leads to {room}."}
    for colour, room in doors.items()
    for question in ("Where does the {} door lead?", "What is behind the {} door?")
]

result = snug.tune(model, rows, budget="512MiB", out=out, on_update=print, quiet=True)
print(f"{result.steps} updates in {result.measured_peak_bytes >> 20} MiB")

tuned = {"type": "transformer", "path": out, "lora": {}}
trainer = snug.Trainer({"model": tuned, "data": {"sequence": 64}, "train": {"batch": 1}}, "640MiB")
print(trainer.generate("Where does the green door lead?", tokens=12))
