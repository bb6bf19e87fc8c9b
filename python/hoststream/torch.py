"""Sending tensors out of PyTorch models: `send`, `summarize`, `hook` and `Monitor`.

All work eagerly, in CUDA graphs and under `torch.compile`. They need PyTorch 2.11 or later.
"""

import functools
from contextlib import ExitStack
from typing import Any

import torch
import torch._inductor.config

from hoststream import _trees
from hoststream._reports import Report
from hoststream._tap import Tap
from hoststream._torch_hooks import Sender, _Idle, add_hooks  # noqa: F401 (for pickle)
from hoststream._torch_modules import choose
from hoststream._torch_monitor import Monitor
from hoststream._torch_sending import is_eager, send_flat, send_through_operator

__all__ = ["Monitor", "Report", "hook", "send", "summarize"]

# Inductor's own launcher holds the GIL while CUDA makes it wait, which may be for a send that needs
# room in a ring. A Python consumer could then never make that room. Triton's launcher releases it.
# Any compiled kernel may be queued behind a send, so this cannot be limited to graphs that send.
# Assigning the setting would reach only this thread. The default still yields to the user's choice.
if torch.cuda.device_count():
    torch._inductor.config._config["use_static_cuda_launcher"].default = False


def send(tap: Tap, tensor: Any, name: str = "") -> None:
    """Does what `tap.send` does, on the current stream, in a form that `torch.compile` keeps.

    `tensor` may also be a tree. Sends stay in the order of the program, and have no effect on
    gradients.
    """
    if not (isinstance(tensor, torch.Tensor) and isinstance(tap, Tap) and isinstance(name, str)):
        _send_tree(tap, tensor, _trees.ARRAY, name)
    elif is_eager(tensor):
        tap._send_array(tensor, name)
    else:
        send_through_operator([tensor], tap._route, name)


def summarize(tap: Tap, tree: Any, name: str = "") -> None:
    """Does what `send` does, but each tensor is read on its device, and arrives as a Summary."""
    _send_tree(tap, tree, _trees.SUMMARY, name)


def _send_tree(tap: Tap, tree: Any, treatment: _trees.Step, name: str) -> None:
    _require_tap(tap)
    flat = _trees.Flat(torch.Tensor)
    flat.add_root(tree, treatment, name)
    send_flat(tap, tap._route, flat, name)


def hook(tap: Tap, model: torch.nn.Module, *names: str) -> ExitStack:
    """Sends the output of each named submodule, under that name, whenever it runs.

    In a name, `*` stands for any text without a dot, so `"blocks.*"` is each block but none of
    their own submodules, and `**` stands for any depth. Of an output that holds several tensors,
    each is sent, with its index or key after the name. Call this before the model is captured in a
    CUDA graph. The hooks are removed when the result is closed, or when its `with` block or that of
    the tap is left.
    """
    _require_tap(tap)
    chosen = choose(model, names)
    hooks = tap._ends_with_block.enter_context(ExitStack())
    add_hooks(hooks, chosen, functools.partial(Sender, tap))
    return hooks


def _require_tap(tap: object) -> None:
    if not isinstance(tap, Tap):
        raise TypeError(f"hoststream: tap is of type {type(tap).__name__}; allowed: a Tap")
