"""Keeps the trial runs of an autotuner from pushing: they get a handle of 0 for each channel's."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from hoststream._core import is_writer


def mute_trial_runs() -> None:
    """It may be repeated. Inductor tunes a kernel's configurations with an autotuner of its own."""
    _mute("triton.runtime.autotuner", "Autotuner", "_bench")
    if "torch" in sys.modules:
        _mute("torch._inductor.runtime.triton_heuristics", "CachingAutotuner", "bench")


@functools.cache
def _mute(module: str, tuner: str, method: str) -> None:
    kind = getattr(importlib.import_module(module), tuner)
    trial: Callable[..., object] = getattr(kind, method)

    @functools.wraps(trial)
    def muted(self: Any, /, *arguments: object, **keywords: object) -> object:
        if getattr(self, "custom_kernel", True):  # Inductor's own kernels never push.
            arguments = tuple(map(_without_handle, arguments))
            keywords = {name: _without_handle(value) for name, value in keywords.items()}
        return trial(self, *arguments, **keywords)

    setattr(kind, method, muted)


def _without_handle(argument: Any) -> Any:
    if type(argument) is int:
        return 0 if is_writer(argument % 2**64) else argument
    if str(getattr(argument, "dtype", "")) in ("torch.int64", "torch.uint64"):
        holds_one = argument.numel() == 1 and is_writer(argument.item() % 2**64)
        return argument.new_zeros(argument.shape) if holds_one else argument
    return argument
