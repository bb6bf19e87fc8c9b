"""Finds submodules by their names, and the tensors in their outputs."""

import dataclasses
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch.nn import Module
from torch.utils._pytree import keystr, tree_leaves_with_path

_CONTAINERS = (
    torch.nn.ModuleList,
    torch.nn.ModuleDict,
    torch.nn.ParameterList,
    torch.nn.ParameterDict,
)


def choose(model: Module, names: tuple[str, ...]) -> dict[str, Module]:
    """Refuses a name that finds no module which runs, and a module that has two names."""
    if not names:
        raise TypeError("hoststream: give the name of at least one submodule")
    modules = dict(model.named_modules(remove_duplicate=False))
    paths_of = defaultdict(list)
    for path, module in modules.items():
        paths_of[module].append(path)
    chosen: dict[str, Module] = {}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"hoststream: a name is of type {type(name).__name__}; allowed: a str")
        found = [p for p in modules if p == name or (p and _matches(p.split("."), name.split(".")))]
        if not found:
            some = ", ".join(map(repr, list(modules)[1:9]))
            text = f"hoststream: the model has no submodule {name!r}; its first are {some}"
            if "_orig_mod" in modules:
                text += ". Pass the model that was given to torch.compile."
            raise ValueError(text)
        running = [path for path in found if not _why_never_called(path, modules)]
        if not running:
            raise ValueError(f"hoststream: {name!r} {_why_never_called(found[0], modules)}")
        chosen |= {path: modules[path] for path in running}
    for module in chosen.values():
        if len(paths := paths_of[module]) > 1:
            raise ValueError(
                f"hoststream: {paths[0]!r} and {paths[1]!r} are one module, so its outputs cannot "
                "be told apart. Name a module around it, or call send in `forward`."
            )
    return chosen


def _matches(parts: list[str], patterns: list[str]) -> bool:
    if not patterns:
        return not parts
    if patterns[0] == "**":
        least = 1 if len(patterns) == 1 else 0  # "blocks.**" is what lies within, and not "blocks".
        return any(_matches(parts[skip:], patterns[1:]) for skip in range(least, len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], patterns[0]) and _matches(parts[1:], patterns[1:])


def _why_never_called(path: str, modules: dict[str, Module]) -> str:
    module, (parent, _, own) = modules[path], path.rpartition(".")
    if isinstance(module, _CONTAINERS) and type(module).forward is Module.forward:
        return f"only holds other modules, and never runs; use '{path}.*'"
    if own == "out_proj" and type(modules[parent]) is torch.nn.MultiheadAttention:
        return f"never runs, since PyTorch uses only its weights; use {parent!r}"
    return ""


def tensors_in(output: Any, prefix: str = "") -> list[tuple[str, torch.Tensor]]:
    """Each with the indexes, keys and fields that lead to it."""
    found = []
    for keys, leaf in tree_leaves_with_path(output):
        path = prefix + keystr(keys)
        if isinstance(leaf, torch.Tensor):
            found.append((path, leaf))
        elif isinstance(leaf, dict):  # PyTorch takes a subclass that it does not know for a leaf.
            found += tensors_in(dict(leaf), path)
        elif isinstance(leaf, list | tuple):
            found += tensors_in(list(leaf), path)
        elif leaf is not None and hasattr(leaf, "__dataclass_fields__"):
            for field in dataclasses.fields(leaf):
                step = f".{field.name}" if path else f"['{field.name}']"
                found += tensors_in(getattr(leaf, field.name), path + step)
    return found
