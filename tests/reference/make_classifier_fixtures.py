"""Writes tests/fixtures/classifiers, which tests/command/test_classifiers.py compares Snug with.

Run it as `./dev run-reference python tests/reference/make_classifier_fixtures.py`. The expected
values come from float64, so the tests' tolerance is spent on Snug's rounding.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from oracle import Json
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses, modules
from tiny_classifiers import EMBEDDERS, LABELS, MODELS, ROWS, TRIPLETS, write_model
from torch import Tensor, nn

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/classifiers"
# A bias of the keys has no true gradient, and the default eps would blow its rounding up.
ADAMW: Json = {"type": "adamw", "lr": 0.003, "eps": 1e-3}
BATCH, UPDATES = 3, 10
Loss = Callable[[slice], Tensor]


def write_data() -> None:
    for name, rows in {"labelled": ROWS, "triplets": TRIPLETS}.items():
        (FIXTURES / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    random = np.random.default_rng(0)
    for index in range(len(ROWS)):
        path = FIXTURES / f"pictures/{LABELS[index // 2]}/{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
        coarse.resize((20 + index, 25 - index), Image.Resampling.NEAREST).save(path)


def as_saved(model: Any, values: dict[str, Tensor], folder: Path) -> dict[str, Tensor]:
    """By the names of the model's files, which may not be those of its modules."""
    model.save_pretrained(folder, state_dict={name: each.float() for name, each in values.items()})
    tensors: dict[str, Tensor] = load_file(folder / "model.safetensors")
    shutil.rmtree(folder)
    return tensors


def record(name: str, model: nn.Module, loss_of: Loss, **more: Any) -> None:
    """The gradient over all rows, and the weights after some updates."""
    scratch = FIXTURES / "scratch"
    start = {key: each.clone() for key, each in model.state_dict().items()}
    loss_of(slice(None)).backward()
    gradients = {key: each.grad for key, each in model.named_parameters() if each.grad is not None}
    save_file(as_saved(model, gradients, scratch), FIXTURES / f"{name}.gradients.safetensors")
    model.load_state_dict(start)
    optimizer = torch.optim.AdamW(model.parameters(), lr=ADAMW["lr"], eps=ADAMW["eps"])
    seen = []
    for update in range(UPDATES):
        first = update * BATCH % len(ROWS)
        optimizer.zero_grad()
        loss = loss_of(slice(first, first + BATCH))
        loss.backward()
        optimizer.step()
        seen.append(loss.item())
    weights = {key: each for key, each in model.state_dict().items() if each.is_floating_point()}
    save_file(as_saved(model, weights, scratch), FIXTURES / f"{name}.trained.safetensors")
    expected = {"optimizer": ADAMW, "batch": BATCH, "losses": seen} | more
    (FIXTURES / f"{name}.json").write_text(json.dumps(expected) + "\n")


def record_classifier(name: str, folder: Path, *, freezes_statistics: bool = False) -> None:
    more = {}
    if (folder / "preprocessor_config.json").exists():
        model = transformers.AutoModelForImageClassification.from_pretrained(folder)
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
        pictures = list(map(Image.open, sorted(FIXTURES.glob("pictures/*/*.png"))))
        inputs = {"pixel_values": processor(pictures, return_tensors="pt").pixel_values.double()}
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        texts = [[row[key] for row in ROWS] for key in ("text", "text_pair")]
        inputs = tokenizer(*texts, padding=True, return_tensors="pt")
        more["ids"] = tokenizer(*texts).input_ids
    model.double().eval()
    more["probabilities"] = model(**inputs).logits.softmax(-1).tolist()
    targets = torch.tensor([LABELS.index(row["label"]) for row in ROWS])
    model.train(not freezes_statistics)

    def loss_of(rows: slice) -> Tensor:
        logits = model(**{key: each[rows] for key, each in inputs.items()}).logits
        return nn.functional.cross_entropy(logits, targets[rows])

    record(name, model, loss_of, **more)


def record_embedder(name: str, family: str, pooling: str, *, normalizes: bool) -> None:
    bare = modules.Transformer(str(FIXTURES / family))
    parts = [bare, modules.Pooling(bare.auto_model.config.hidden_size, pooling)]
    SentenceTransformer(modules=parts + [modules.Normalize()] * normalizes).save(
        str(FIXTURES / name), create_model_card=False
    )
    model = SentenceTransformer(str(FIXTURES / name)).double()
    vectors = model.encode([row["text"] for row in ROWS]).tolist()
    ranking = losses.MultipleNegativesRankingLoss(model)

    def loss_of(rows: slice) -> Tensor:
        columns = [[row[key] for row in TRIPLETS[rows]] for key in TRIPLETS[0]]
        loss: Tensor = ranking([model.preprocess(texts) for texts in columns], None)
        return loss

    record(name, model[0].auto_model, loss_of, vectors=vectors)


def main() -> None:
    torch.set_num_threads(1)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    write_data()
    for name, config in MODELS.items():
        write_model(FIXTURES / name, config)
        record_classifier(name, FIXTURES / name)
    record_classifier("resnet.frozen", FIXTURES / "resnet", freezes_statistics=True)
    for name, (family, pooling, normalizes) in EMBEDDERS.items():
        record_embedder(name, family, pooling, normalizes=normalizes)
    for path in FIXTURES.glob("*/tokenizer.json"):
        path.write_text(json.dumps(json.loads(path.read_text()), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
