"""Seeded random runs, of sizes at which the model and not the runtime decides the peak."""

from support import linear, repeat, sequential, synthetic_run

ACTIVATIONS = ["relu", "gelu", "silu", "tanh", "sigmoid"]

OPTIMIZERS = ["adamw", "adamw", "sgd", "adamw8bit", "adafactor", "lion"]


def dense(random):
    width = random.choice([24, 96, 200, 384, 768])
    body = [
        linear(width),
        *random.sample(["layer_norm", "batch_norm", "dropout"], random.randint(0, 2)),
    ]
    body.append(random.choice(ACTIVATIONS))
    if random.random() < 0.4:
        body = [{"type": "residual", "layers": sequential([1], *body)["layers"]}]
    stack = repeat(random.randint(1, 2400 // width), *body) | {"share": random.random() < 0.2}
    model = sequential(
        [random.randint(1, 900)], linear(width), stack, linear(random.randint(2, 300))
    )
    return model, random.randint(2, 200_000 // width) // (3 if width < 100 else 1) + 2


def convolutional(random):
    layers, side = [], random.randint(12, 40)
    shape = [random.randint(1, 4), side, side]
    for _ in range(random.randint(1, 4)):
        out, kernel = random.choice([8, 16, 32, 48]), random.choice([1, 3, 3, 5])
        conv = {"type": "conv2d", "out": out, "kernel": kernel, "padding": kernel // 2}
        groups = random.choice([1, 1, 1, 4, out])
        norm = random.choice(["batch_norm", "dropout", {"type": "group_norm", "groups": 2}])
        layers += [conv, repeat(random.randint(1, 2), norm, "relu", conv | {"groups": groups})]
        if side >= 8 and random.random() < 0.6:
            pool = {"type": random.choice(["max_pool2d", "avg_pool2d"]), "kernel": 2}
            layers.append(random.choice([pool, conv | {"stride": 2}]))
            side //= 2
    head = random.choice(["flatten", "global_avg_pool"])
    return sequential(shape, *layers, head, linear(10)), random.randint(2, 24)


def transformer(random):
    heads, blocks, positions = (
        random.choice([1, 2, 4]),
        random.randint(1, 4),
        random.randint(8, 200),
    )
    width = heads * random.choice([8, 16, 32])
    config = {"vocab_size": random.choice([256, 1000, 5000])}
    if random.random() < 0.5:
        config |= {"model_type": "gpt2", "n_layer": blocks, "n_embd": width, "n_head": heads}
        config |= {"n_positions": positions}
    else:
        config |= {"model_type": "llama", "num_hidden_layers": blocks, "hidden_size": width}
        config |= {"num_attention_heads": heads, "num_key_value_heads": random.choice([1, heads])}
        config |= {"intermediate_size": 3 * width, "max_position_embeddings": positions}
    lora = {"lora": {"rank": 4}} if random.random() < 0.25 else {}
    return {"type": "transformer", "config": config} | lora, random.randint(1, 10)


def wide_run(random, disk):
    """Its matrices are large enough for tiles, and its split batch for layer-major order."""
    config = {"model_type": "llama", "vocab_size": random.choice([256, 5000]), "hidden_size": 256}
    config |= {"num_hidden_layers": random.randint(2, 4), "num_attention_heads": 4}
    config |= {"intermediate_size": random.randint(1500, 3000)}
    config |= {"max_position_embeddings": random.randint(8, 100)}
    model = {"type": "transformer", "config": config}
    run = synthetic_run(model, random.randint(4, 8), steps=2, threads=random.randint(1, 3))
    run["optimizer"] = random.choice([{}, {"clip_norm": 1}]) | {"type": random.choice(OPTIMIZERS)}
    run["precision"] = random.choice(["float32", "bf16"])
    run["accumulation"] = {"micro_batch": random.randint(1, 2)}
    return run | {"memory": {"offload": {"dir": str(disk)}}}


def random_run(random, disk):
    def chance(share):
        return random.random() < share

    model, batch = random.choice([dense, convolutional, transformer])(random)
    run = synthetic_run(model, batch, steps=2, threads=random.choice([1, 1, 2, 3, 8]))
    run["optimizer"] = random.choice([{}, {"clip_norm": 1}]) | {"type": random.choice(OPTIMIZERS)}
    run["data"] |= {"prefetch": random.choice([0, 2, 8])}
    run["memory"] = {"offload": {"dir": str(disk)}} if chance(0.25) else {}
    strategies = ["none", "all", "sqrt", "uniform", "cost_based", "adaptive", "optimal", "anneal"]
    run["checkpointing"] = {"strategy": random.choice(strategies) if chance(0.5) else "auto"}
    if chance(0.5):
        run["accumulation"] = {
            "micro_batch": batch if chance(0.7) else (batch + 3) // 2 - (batch < 2)
        }
    if chance(0.3):
        run["data"]["validation"] = {"samples": batch + 1}
    if chance(0.3):
        run["output"] = {"dir": "out", "snapshot_every": 1}
    if chance(0.15):
        run["memory"][random.choice(["early_release", "late_allocation", "reorder"])] = False
    if chance(0.1):
        run["memory"]["reuse"] = random.choice(["none", "conservative"])
    return run
