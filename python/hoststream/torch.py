"""Sending tensors out of PyTorch models: `send`, and `hook` for the outputs of submodules.

Both work eagerly, in CUDA graphs and under `torch.compile`. They need PyTorch 2.11 or later.
"""

import dataclasses
from contextlib import ExitStack
from fnmatch import fnmatchcase
from typing import Any

import torch
import torch._dynamo.config
import torch._inductor.config
from torch.fx.experimental.sym_node import DynamicInt
from torch.library import EffectType
from torch.utils._pytree import keystr, tree_leaves_with_path

from hoststream._errors import UsageError
from hoststream._tap import Tap, by_number

__all__ = ["hook", "send"]

# Inductor's own launcher holds the GIL while CUDA makes it wait, which may be for a kernel that
# needs room in a ring. A Python consumer could then never make that room. Triton's releases it.
torch._inductor.config.use_static_cuda_launcher = False

# The names of hooked modules. A hook passes the index, so that modules can share compiled code.
_prefixes = [""]


def _send_now(tensor: torch.Tensor, tap: int, prefix: int, name: str) -> None:
    if (found := by_number.get(tap)) is None:
        raise UsageError("hoststream: a compiled function has sent to a tap that no longer exists")
    found.send(tensor, _prefixes[prefix] + name)


def _send_batch(
    _info: object, axes: tuple[int, ...], tensor: torch.Tensor, *rest: object
) -> tuple[None, None]:
    torch.ops.hoststream.send(tensor.movedim(axes[0], 0), *rest)
    return None, None


_operator = torch.library.custom_op("hoststream::send", _send_now, mutates_args=())
_operator.register_fake(lambda tensor, tap, prefix, name: None)
_operator.register_vmap(_send_batch)
# The compiler removes an operator whose result nobody uses, unless that is known to have an effect.
_operator.register_effect(EffectType.ORDERED)


def send(tap: Tap, tensor: torch.Tensor, name: str = "") -> None:
    """Does what `tap.send` does, on the current stream, in a form that `torch.compile` keeps.

    Sends stay in the order of the program, and have no effect on gradients.
    """
    if _is_eager(tensor) and isinstance(tap, Tap):
        return tap.send(tensor, name)
    _require("tap", tap, Tap)
    _require("tensor", tensor, torch.Tensor)
    _require("name", name, str)
    _send(tensor, tap._number, 0, name)


def _is_eager(tensor: torch.Tensor) -> bool:
    """True if nothing would see the operator, whose dispatch takes longer than the send itself."""
    return (
        not torch.compiler.is_compiling()
        and type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and not (torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and not (tensor.is_conj() or tensor.is_neg())
    )


def _send(tensor: torch.Tensor, tap: int, prefix: int, name: str) -> None:
    # PyTorch would not pass these on to `tap.send`, which refuses the other kinds.
    if tensor.is_nested:
        raise TypeError("hoststream: the tensor is nested; send its dense parts")
    if tensor.is_meta:
        raise ValueError("hoststream: the tensor is on 'meta', and has no values to send")
    torch.ops.hoststream.send(tensor.detach(), tap, prefix, name)


def hook(tap: Tap, model: torch.nn.Module, *names: str) -> ExitStack:
    """Sends the output of each named submodule, under that name, whenever it runs.

    In a name, `*` stands for any text without a dot, so `"blocks.*"` is each block but none of
    their own submodules. Of an output that holds several tensors, each is sent, with its index or
    key after the name. Call this before the model is captured in a CUDA graph. The hooks are
    removed when the result is closed, or when its `with` block or that of the tap is left.
    """
    _require("tap", tap, Tap)
    chosen = _choose(model, names)
    if torch._dynamo.config.skip_nnmodule_hook_guards:
        # Otherwise code that was compiled for a model without hooks would serve this one too.
        torch._dynamo.config.skip_nnmodule_hook_guards = False
        torch.compiler.reset()
    hooks = tap._ends_with_block.enter_context(ExitStack())
    for path, module in chosen.items():
        hooks.callback(module.register_forward_hook(_Sender(tap, path)).remove)
    return hooks


def _require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(
            f"hoststream: {name} is of type {type(value).__name__}; allowed: a {kind.__name__}"
        )


def _choose(model: torch.nn.Module, names: tuple[str, ...]) -> dict[str, torch.nn.Module]:
    if not names:
        raise TypeError("hoststream: hook needs the name of at least one submodule")
    modules = dict(model.named_modules())
    chosen: dict[str, torch.nn.Module] = {}
    for name in names:
        _require("a name", name, str)
        found = {path: module for path, module in modules.items() if _matches(path, name)}
        if not found:
            some = ", ".join(map(repr, list(modules)[1:9]))
            raise ValueError(
                f"hoststream: the model has no submodule {name!r}; its first are {some}"
            )
        if all(isinstance(m, torch.nn.ModuleList | torch.nn.ModuleDict) for m in found.values()):
            raise ValueError(
                f"hoststream: {name!r} only holds other modules, and never runs; use '{name}.*'"
            )
        chosen |= found
    return chosen


def _matches(path: str, name: str) -> bool:
    parts, patterns = path.split("."), name.split(".")
    if not path or len(parts) != len(patterns):
        return path == name
    return path == name or all(map(fnmatchcase, parts, patterns))


class _Sender:
    """The forward hook of one module. Its numbers are dynamic, so no new one is compiled for."""

    def __init__(self, tap: Tap, path: str) -> None:
        if path not in _prefixes:
            _prefixes.append(path)
        self.tap, self.path, self.number = tap, path, DynamicInt(tap._number)
        self.prefix = DynamicInt(_prefixes.index(path))

    def __call__(self, module: object, _inputs: object, output: Any) -> None:
        if _is_eager(output) and not output.is_nested:
            return self.tap.send(output, self.path)
        if dataclasses.is_dataclass(output) and not isinstance(output, dict):
            output = {
                field.name: getattr(output, field.name) for field in dataclasses.fields(output)
            }
        found = [
            pair for pair in tree_leaves_with_path(output) if isinstance(pair[1], torch.Tensor)
        ]
        if not found:
            raise TypeError(
                f"hoststream: the output of a hooked {type(module).__name__} is neither a tensor, "
                "nor a tuple, list, dict or dataclass with one"
            )
        for keys, tensor in found:
            # TransformerEncoder makes nested tensors by itself, and pads them like this at its end.
            dense = tensor.to_padded_tensor(0.0) if tensor.is_nested else tensor
            name = "" if len(found) == 1 else keystr(keys)
            if _is_eager(dense):
                self.tap.send(dense, self.path + name)
            else:
                _send(dense, self.number, self.prefix, name)

    def __reduce__(self) -> Any:
        """A copy of the model, or a saved one, sends nothing."""
        return _Idle, ()


class _Idle:
    def __call__(self, *_: object) -> None:
        pass
