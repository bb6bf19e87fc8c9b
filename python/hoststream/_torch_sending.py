"""Sends tensors and trees straight to a tap, or through the operator wherever PyTorch traces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from hoststream import _torch_graphs, _torch_operator, _trees
from hoststream._arrays import local_part
from hoststream._torch_operator import Route

_prepare_send = torch.compiler.assume_constant_result(_torch_graphs.prepare_send)
_OF_NUMPY = np.generic, np.ndarray
_PLAIN = torch.Tensor, torch.nn.Parameter
# Looking these up in each send would take as long as calling them.
_is_compiling, _is_tracing = torch.compiler.is_compiling, torch._C._is_tracing
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor


def is_eager(*tensors: Any) -> bool:
    """True if nothing would see the operator, whose dispatch takes longer than the send itself."""
    if _is_compiling() or _dispatch_modes() or _is_tracing():
        return False
    for tensor in tensors:  # noqa: SIM110 (a generator is slow)
        if type(tensor) not in _PLAIN or _is_wrapped(tensor):
            return False
    return True


def send_flat(tap: Any, route: Route, flat: _trees.Flat, name: str) -> None:
    """`route` leads to `tap`."""
    structure = tuple(flat.steps)
    tensors = [leaf for leaf in flat.leaves if isinstance(leaf, torch.Tensor)]
    if is_eager(*tensors) and not route.is_muted:
        route.is_used = True
        tap._send_leaves(flat.leaves, structure, route.prefix + name)
        return
    device = tensors[0].device if tensors else route.device_type
    leaves = [_as_tensor(leaf, device) for leaf in flat.leaves]
    send_through_operator(leaves, route, name, repr(structure))


def _as_tensor(leaf: Any, device: Any) -> torch.Tensor:
    """Arithmetic is the one use of a changing float for which PyTorch does not compile again."""
    if isinstance(leaf, torch.Tensor):
        return leaf
    if isinstance(leaf, _OF_NUMPY):
        return torch.as_tensor(leaf, device=device)
    if isinstance(leaf, bool):
        return torch.full((), leaf, dtype=torch.bool, device=device)
    if isinstance(leaf, int):
        return torch.full((), leaf, dtype=torch.int64, device=device)
    if isinstance(leaf, float):
        return torch.ones((), dtype=torch.float64, device=device) * leaf
    raise TypeError(
        f"hoststream: a leaf is of type {type(leaf).__name__}; allowed: a Tensor or a real number"
    )


def send_through_operator(
    tensors: Sequence[torch.Tensor], route: Route, name: str, structure: str = ""
) -> None:
    for tensor in tensors:
        # PyTorch would not pass these on to the tap, which refuses the other kinds.
        if tensor.is_nested:
            raise TypeError("hoststream: the tensor is nested; send its dense parts")
        if tensor.is_meta:
            raise ValueError("hoststream: the tensor is on 'meta', and has no values to send")
    values = [local_part(tensor.detach()) for tensor in tensors]
    number = route.number
    if torch.compiler.is_dynamo_compiling():
        number = guard_scalar(number) if _prepare_send() else number
    elif torch.compiler.is_exporting():
        number = int(number)
    _torch_operator.send(values, number, name, structure)
