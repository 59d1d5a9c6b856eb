"""A run file's sequential layers in PyTorch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

Json = dict[str, Any]


class Residual(nn.Module):
    def __init__(self, layers: nn.Sequential, shortcut: nn.Sequential) -> None:
        super().__init__()
        self.layers, self.shortcut = layers, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.shortcut(x)


def module_for(layer: Json, x: Tensor) -> nn.Module:
    window = {key: layer[key] for key in ("stride", "padding") if key in layer}
    bias, groups = layer.get("bias", True), layer.get("groups", 1)
    makers: dict[str, Callable[[], nn.Module]] = {
        "linear": lambda: nn.Linear(x.shape[-1], layer["out"], bias),
        "conv2d": lambda: nn.Conv2d(
            x.shape[1], layer["out"], layer["kernel"], groups=groups, bias=bias, **window
        ),
        "relu": nn.ReLU,
        "gelu": nn.GELU,
        "silu": nn.SiLU,
        "tanh": nn.Tanh,
        "sigmoid": nn.Sigmoid,
        "flatten": nn.Flatten,
        "layer_norm": lambda: nn.LayerNorm(x.shape[-1]),
        "batch_norm": lambda: (nn.BatchNorm2d if x.dim() == 4 else nn.BatchNorm1d)(x.shape[1]),
        "group_norm": lambda: nn.GroupNorm(groups, x.shape[1]),
        "max_pool2d": lambda: nn.MaxPool2d(layer["kernel"], **window),
        "avg_pool2d": lambda: nn.AvgPool2d(layer["kernel"], **window),
        "global_avg_pool": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "residual": lambda: Residual(
            sequential(layer["layers"], x), sequential(layer.get("shortcut", []), x)
        ),
    }
    return makers[layer["type"]]()


def sequential(layers: list[Json], x: Tensor) -> nn.Sequential:
    """Each layer learns the shape of its input from `x`, and is left in evaluation mode."""
    model = nn.Sequential()
    for layer in layers:
        repeats = layer["type"] == "repeat"
        if repeats and layer.get("share"):
            model.extend(list(sequential(layer["layers"], x)) * layer["times"])
            continue
        for part in layer["layers"] * layer["times"] if repeats else [layer]:
            model.append(module_for(part, x))
            x = model[-1].eval()(x)
    return model
