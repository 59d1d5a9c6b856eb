"""Finds the blocks of a model."""

from collections.abc import Iterable, Iterator

from torch import nn

from ._errors import Error

_LISTS = nn.Sequential | nn.ModuleList


def _is_stage(module: nn.Module) -> bool:
    """A list of like blocks, or something that holds one under the usual name."""
    if isinstance(module, nn.Sequential):
        return len({type(part) for part in module}) == 1 and any(module[0].children())
    lists = (getattr(module, name, None) for name in ("blocks", "layers"))
    return isinstance(module, nn.ModuleList) or any(isinstance(each, _LISTS) for each in lists)


def _found_in(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(module, _LISTS) and not _is_stage(child):
            yield child
        else:
            yield from _found_in(child)


def blocks_of(model: nn.Module, named: Iterable[nn.Module] | None) -> dict[str, nn.Module]:
    """The entries of its outermost lists, unless the user has named some."""
    names = {module: name for name, module in model.named_modules() if name}
    modules = list(_found_in(model) if named is None else named)
    for module in modules:
        if module not in names:
            raise Error(f"blocks: a {type(module).__name__} there is no part of the model")
    if not modules:
        raise Error(
            f"{type(model).__name__} has no Sequential or ModuleList of blocks; "
            "name the modules that may be recomputed in `blocks`"
        )
    return {names[module]: module for module in modules}
