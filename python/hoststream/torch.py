"""Sending tensors out of PyTorch models: `send`, and `hook` for the outputs of submodules.

Both work eagerly, in CUDA graphs and under `torch.compile`. They need PyTorch 2.11 or later.
"""

from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatchcase

import torch
import torch._inductor.config
from torch.library import EffectType
from torch.utils._pytree import keystr, tree_leaves_with_path

from hoststream._errors import UsageError
from hoststream._tap import Tap, by_number

__all__ = ["hook", "send"]

# Inductor's own launcher holds the GIL while CUDA makes it wait, which may be for a kernel that
# needs room in a ring. A Python consumer could then never make that room. Triton's releases it.
torch._inductor.config.use_static_cuda_launcher = False


def _send_now(tensor: torch.Tensor, tap: int, name: str) -> None:
    if (found := by_number.get(tap)) is None:
        raise UsageError("hoststream: a compiled function has sent to a tap that no longer exists")
    found.send(tensor, name)


_operator = torch.library.custom_op("hoststream::send", _send_now, mutates_args=())
_operator.register_fake(lambda tensor, tap, name: None)
# The compiler removes an operator whose result nobody uses, unless that is known to have an effect.
_operator.register_effect(EffectType.ORDERED)


def send(tap: Tap, tensor: torch.Tensor, name: str = "") -> None:
    """Does what `tap.send` does, on the current stream, in a form that `torch.compile` keeps.

    Sends stay in the order of the program. They take no part in the backward pass.
    """
    _require_tap(tap)
    torch.ops.hoststream.send(tensor.detach(), tap._number, name)


def hook(tap: Tap, model: torch.nn.Module, *names: str) -> ExitStack:
    """Sends the output of each named submodule, under that name, whenever it runs.

    In a name, `*` stands for one part between dots, so `"blocks.*"` is each block but none of their
    own submodules. Of an output that holds several tensors, each is sent, with its index or key
    after the name. Call this before the model is compiled or captured. Closing the result, or
    leaving it as a `with` block, removes the hooks.
    """
    _require_tap(tap)
    modules = dict(model.named_modules())
    if not names:
        raise TypeError("hoststream: hook needs the name of at least one submodule")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"hoststream: a name is {name!r}; allowed: a string")
        if not any(_matches(path, name) for path in modules):
            some = ", ".join(map(repr, list(modules)[1:9]))
            raise ValueError(
                f"hoststream: the model has no submodule {name!r}; its first are {some}"
            )
    hooks = ExitStack()
    for path, module in modules.items():
        if any(_matches(path, name) for name in names):
            hooks.callback(module.register_forward_hook(_sender(tap, path)).remove)
    return hooks


def _require_tap(tap: object) -> None:
    if not isinstance(tap, Tap):
        raise TypeError(f"hoststream: tap is of type {type(tap).__name__}; allowed: a Tap")


def _matches(path: str, name: str) -> bool:
    parts, patterns = path.split("."), name.split(".")
    if not path or len(parts) != len(patterns):
        return path == name
    return path == name or all(map(fnmatchcase, parts, patterns))


def _sender(tap: Tap, name: str) -> Callable[[object, object, object], None]:
    def send_output(_module: object, _inputs: object, output: object) -> None:
        found = [
            pair for pair in tree_leaves_with_path(output) if isinstance(pair[1], torch.Tensor)
        ]
        if not found:
            raise TypeError(f"hoststream: the output of {name!r} holds no tensor to send")
        for path, tensor in found:
            send(tap, tensor, name if len(found) == 1 else name + keystr(path))

    return send_output
