"""Forward hooks that send the outputs of submodules."""

import functools
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

import torch

from hoststream._torch_marks import Mark
from hoststream._torch_modules import tensors_in
from hoststream._torch_operator import Route
from hoststream._torch_sending import is_eager, send_through_operator


class Sender:
    """The forward hook of one module."""

    def __init__(self, tap: Any, path: str) -> None:
        self.tap, self.route = tap, Route(tap, path)

    def __call__(self, module: object, _inputs: object, output: Any) -> None:
        found = [("", output)] if isinstance(output, torch.Tensor) else tensors_in(output)
        if not found:
            raise TypeError(
                f"hoststream: the output of a hooked {type(module).__name__} is neither a tensor, "
                "nor a tuple, list, dict or dataclass with one"
            )
        dense = {}
        for path, tensor in found:
            # TransformerEncoder makes nested tensors by itself, and pads them like this at its end.
            padded = tensor.to_padded_tensor(0.0) if tensor.is_nested else tensor
            dense["" if len(found) == 1 else path] = padded
        self.send(dense)

    def send(self, tensors: dict[str, torch.Tensor]) -> None:
        """Each key is what follows the module's name in that of the tensor."""
        for name, tensor in tensors.items():
            if is_eager(tensor) and not self.route.is_muted:
                self.route.is_used = True
                self.tap._send_array(tensor, self.route.prefix + name)
            else:
                send_through_operator([tensor], self.route, name)

    def __reduce__(self) -> Any:
        """A copy of the model sends nothing, and a saved one loads without this package. Their
        hook is a method of Python's own that takes three arguments, and does nothing."""
        return getattr, (nullcontext(), "__exit__")


class _Idle:
    """The hook of a model that release 1.1 has saved."""

    __module__ = "hoststream.torch"

    def __call__(self, *_: object) -> None:
        pass


def add_hooks(
    hooks: ExitStack, modules: dict[str, torch.nn.Module], sender_for: Callable[[str], Sender]
) -> None:
    """They stay until `hooks` is closed."""
    senders = [sender_for(path) for path in modules]
    routes, removal = [sender.route for sender in senders], ExitStack()
    hooks.push(functools.partial(_report_unused, routes))
    hooks.callback(_remove, removal, routes)
    for sender, module in zip(senders, modules.values(), strict=True):
        removal.callback(Mark.of(module).release)
        removal.enter_context(module.register_forward_hook(sender))


def _remove(removal: ExitStack, routes: list[Route]) -> None:
    """A checkpoint gives wrong gradients unless it repeats the very code that was compiled with the
    hooks. So they fall silent at once, but stay for as long as one may need them."""
    for route in routes:
        route.is_muted = True
    if waiting := [each for route in routes for each in route.checkpoints]:
        weakref.finalize(waiting[0], _remove, removal, routes).atexit = False
    else:
        removal.close()


def _report_unused(routes: list[Route], error: object, *_rest: object) -> None:
    if error is None and (unused := [route.prefix for route in routes if not route.is_used]):
        warnings.warn(
            f"hoststream: PyTorch never called the hooked {', '.join(map(repr, unused))}. A module "
            "sends only when it is called as a whole, and not through `forward` or its weights.",
            RuntimeWarning,
            stacklevel=3,
        )
