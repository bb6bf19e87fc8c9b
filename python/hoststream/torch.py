"""Sending tensors out of PyTorch models: `send`, and `hook` for the outputs of submodules.

Both work eagerly, in CUDA graphs and under `torch.compile`. They need PyTorch 2.11 or later.
"""

import functools
import warnings
import weakref
from contextlib import ExitStack
from typing import Any

import torch
import torch._inductor.config
from torch.fx.experimental.symbolic_shapes import guard_scalar

from hoststream import _torch_graphs, _torch_operator
from hoststream._arrays import local_part
from hoststream._tap import Tap
from hoststream._torch_marks import Mark
from hoststream._torch_modules import choose, tensors_in
from hoststream._torch_operator import Route

__all__ = ["hook", "send"]

# Inductor's own launcher holds the GIL while CUDA makes it wait, which may be for a send that needs
# room in a ring. A Python consumer could then never make that room. Triton's launcher releases it.
# Any compiled kernel may be queued behind a send, so this cannot be limited to graphs that send.
# Assigning the setting would reach only this thread. The default still yields to the user's choice.
if torch.cuda.device_count():
    torch._inductor.config._config["use_static_cuda_launcher"].default = False

_prepare_send = torch.compiler.assume_constant_result(_torch_graphs.prepare_send)


def send(tap: Tap, tensor: torch.Tensor, name: str = "") -> None:
    """Does what `tap.send` does, on the current stream, in a form that `torch.compile` keeps.

    Sends stay in the order of the program, and have no effect on gradients.
    """
    if _is_eager(tensor) and isinstance(tap, Tap):
        return tap.send(tensor, name)
    _require("tap", tap, Tap)
    _require("tensor", tensor, torch.Tensor)
    _require("name", name, str)
    _send(tensor, tap._route, name)


def _is_eager(tensor: object) -> bool:
    """True if nothing would see the operator, whose dispatch takes longer than the send itself."""
    return (
        not torch.compiler.is_compiling()
        and (type(tensor) is torch.Tensor or type(tensor) is torch.nn.Parameter)
        and not (torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not (tensor.is_conj() or tensor.is_neg())
    )


def _send(tensor: torch.Tensor, route: Route, name: str) -> None:
    # PyTorch would not pass these on to `tap.send`, which refuses the other kinds.
    if tensor.is_nested:
        raise TypeError("hoststream: the tensor is nested; send its dense parts")
    if tensor.is_meta:
        raise ValueError("hoststream: the tensor is on 'meta', and has no values to send")
    values = local_part(tensor.detach())
    number = route.number
    if torch.compiler.is_dynamo_compiling():
        number = guard_scalar(number) if _prepare_send() else number
    elif torch.compiler.is_exporting():
        number = int(number)
    _torch_operator.send(values, number, name)


def hook(tap: Tap, model: torch.nn.Module, *names: str) -> ExitStack:
    """Sends the output of each named submodule, under that name, whenever it runs.

    In a name, `*` stands for any text without a dot, so `"blocks.*"` is each block but none of
    their own submodules, and `**` stands for any depth. Of an output that holds several tensors,
    each is sent, with its index or key after the name. Call this before the model is captured in a
    CUDA graph. The hooks are removed when the result is closed, or when its `with` block or that of
    the tap is left.
    """
    _require("tap", tap, Tap)
    chosen = choose(model, names)
    hooks = tap._ends_with_block.enter_context(ExitStack())
    senders = [_Sender(tap, path) for path in chosen]
    routes, removal = [sender.route for sender in senders], ExitStack()
    hooks.push(functools.partial(_report_unused, routes))
    hooks.callback(_remove, removal, routes)
    for sender, module in zip(senders, chosen.values(), strict=True):
        removal.callback(Mark.of(module).release)
        removal.enter_context(module.register_forward_hook(sender))
    return hooks


def _remove(removal: ExitStack, routes: list[Route]) -> None:
    """A checkpoint gives wrong gradients unless it repeats the very code that was compiled with the
    hooks. So they fall silent at once, but stay for as long as one may need them."""
    for route in routes:
        route.is_muted = True
    if waiting := [each for route in routes for each in route.checkpoints]:
        weakref.finalize(waiting[0], _remove, removal, routes).atexit = False
    else:
        removal.close()


def _require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(
            f"hoststream: {name} is of type {type(value).__name__}; allowed: a {kind.__name__}"
        )


def _report_unused(routes: list[Route], error: object, *_rest: object) -> None:
    if error is None and (unused := [route.prefix for route in routes if not route.is_used]):
        warnings.warn(
            f"hoststream: PyTorch never called the hooked {', '.join(map(repr, unused))}. A module "
            "sends only when it is called as a whole, and not through `forward` or its weights.",
            RuntimeWarning,
            stacklevel=3,
        )


class _Sender:
    """The forward hook of one module."""

    def __init__(self, tap: Tap, path: str) -> None:
        self.tap, self.route = tap, Route(tap, path)

    def __call__(self, module: object, _inputs: object, output: Any) -> None:
        found = [("", output)] if isinstance(output, torch.Tensor) else tensors_in(output)
        if not found:
            raise TypeError(
                f"hoststream: the output of a hooked {type(module).__name__} is neither a tensor, "
                "nor a tuple, list, dict or dataclass with one"
            )
        for path, tensor in found:
            # TransformerEncoder makes nested tensors by itself, and pads them like this at its end.
            dense = tensor.to_padded_tensor(0.0) if tensor.is_nested else tensor
            name = "" if len(found) == 1 else path
            if _is_eager(dense) and not self.route.is_muted:
                self.route.is_used = True
                self.tap.send(dense, self.route.prefix + name)
            else:
                _send(dense, self.route, name)

    def __reduce__(self) -> Any:
        """A copy of the model, or a saved one, sends nothing."""
        return _Idle, ()


class _Idle:
    def __call__(self, *_: object) -> None:
        pass
