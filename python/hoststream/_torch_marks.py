"""Keeps code that was compiled without hooks from serving a module that has them.

Such code does not check for new hooks, but does check that the module has no other `forward`. So a
hooked module gets one, which only calls what the module would have called.
"""

import functools
import importlib.util
import types
from typing import Any
from weakref import WeakValueDictionary

from torch.nn import Module

_REGIONS = "torch._dynamo.variables.invoke_subgraph"
_marks: "WeakValueDictionary[int, Mark]" = WeakValueDictionary()


class Mark:
    """Marks a module until each of its users has called `release`."""

    def __init__(self, module: Module) -> None:
        self.module, self.users, attributes = module, 0, vars(module)
        own = attributes.get("forward")
        bound = types.MethodType(_forward_like(type(module).forward), module)
        self.displaced = {} if own is None else {"forward": own}
        self.added: dict[str, Any] = {
            "forward": bound if own is None else _wrapped(own),
            # A shallow copy would otherwise run with the weights of the original.
            "__getstate__": _Copier(self, "__getstate__"),
            "_replicate_for_data_parallel": _Copier(self, "_replicate_for_data_parallel"),
        }
        attributes.update(self.added)

    @staticmethod
    def of(module: Module) -> "Mark":
        _stop_sharing_regions()
        mark = _marks[id(module)] = _marks.get(id(module)) or Mark(module)
        mark.users += 1
        return mark

    def release(self) -> None:
        self.users -= 1
        if not self.users:
            del _marks[id(self.module)]
            self.remove_from(vars(self.module))

    def remove_from(self, attributes: dict[str, Any]) -> None:
        for name, value in self.added.items():
            if attributes.get(name) is value:
                del attributes[name]
        for name, value in self.displaced.items():
            attributes.setdefault(name, value)


class _Copier:
    """A method that copies the module's attributes, but leaves the mark out."""

    def __init__(self, mark: Mark, name: str) -> None:
        self.mark, self.name = mark, name

    def __call__(self) -> Any:
        module = self.mark.module
        copied = getattr(type(module), self.name)(module)
        attributes = vars(copied) if isinstance(copied, Module) else copied
        if attributes is vars(module):
            copied = attributes = dict(attributes)
        if isinstance(attributes, dict):
            self.mark.remove_from(attributes)
        return copied


@functools.lru_cache  # Compiled code checks which function it is, so modules share one.
def _forward_like(original: Any) -> Any:
    @functools.wraps(original, updated=())
    def forward(self: Module, /, *arguments: object, **keywords: object) -> Any:
        return type(self).forward(self, *arguments, **keywords)  # The class may have changed.

    return forward


def _wrapped(own: Any) -> Any:
    return functools.wraps(own)(functools.partial(_call, own))


def _call(function: Any, /, *arguments: object, **keywords: object) -> Any:
    return function(*arguments, **keywords)


@functools.cache
def _stop_sharing_regions() -> None:
    """PyTorch 2.16 traces a `nested_compile_region` once, and repeats that trace for other modules
    without looking at their hooks. It has no setting for this, which stops only while a module is
    hooked.
    """
    if importlib.util.find_spec(_REGIONS) is None:
        return
    regions: Any = importlib.import_module(_REGIONS)
    save = regions.save_reuse_entry
    regions.save_reuse_entry = lambda *given, **named: None if _marks else save(*given, **named)
