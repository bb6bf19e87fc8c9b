"""Checks arguments on their way to C, where ctypes would cut a large integer short in silence."""

import ctypes
import inspect
import numbers
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from hoststream import _native


def integer(name: str, value: Any, bits: int = 31) -> int:
    """An integer that is not negative. The library checks the narrower ranges."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"hoststream: {name} is {value!r}; allowed: an integer")
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        why = "negative" if number < 0 else "too large"
        raise ValueError(f"hoststream: {name} is {number}, which is {why}")
    return number


def seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"hoststream: {name} is {value!r}; allowed: a number of seconds")
    if not float(value) >= 0:
        raise ValueError(f"hoststream: {name} is {value}; allowed: 0 s or more")
    return float(value)


def choice(name: str, value: object) -> int:
    allowed = _native.CHOICES[name]
    if value not in allowed:
        names = " or ".join(map(repr, allowed))
        raise ValueError(f"hoststream: {name} is {value!r}; allowed: {names}")
    return allowed.index(value)


def require_callable(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"hoststream: {name} is {value!r}; allowed: a function")
    if inspect.iscoroutinefunction(value):
        raise TypeError(f"hoststream: {name} is async, and would never run; use `async for`")
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise TypeError(f"hoststream: {name} is a generator function, and would never run")


def partition_or_all(partition: int | None) -> int:
    return _native.ALL_PARTITIONS if partition is None else integer("partition", partition)


def stream_array(streams: Iterable[object]) -> tuple[Any, int]:
    """The two C arguments for these streams."""
    handles = list(_stream_handles(streams))
    return (ctypes.c_void_p * len(handles))(*handles), len(handles)


def _stream_handles(streams: Iterable[object]) -> Iterator[int]:
    for stream in streams:
        if isinstance(stream, list | tuple):
            yield from _stream_handles(stream)
        else:
            yield stream_handle(stream)


def stream_handle(stream: Any) -> int:
    torch = sys.modules.get("torch")
    if torch is not None and type(stream) is torch.Stream and stream.device.type == "cuda":
        stream = torch.cuda.Stream(
            stream_id=stream.stream_id,
            device_index=stream.device_index,
            device_type=stream.device_type,
        )
    if hasattr(stream, "cuda_stream"):  # PyTorch
        return int(stream.cuda_stream)
    if hasattr(stream, "ptr") and hasattr(stream, "wait_event"):  # CuPy, but not its events
        return int(stream.ptr)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if isinstance(stream, numbers.Integral):
        return integer("a stream", stream, bits=64)
    raise TypeError(
        f"hoststream: a stream is of type {type(stream).__name__}; allowed: a CUDA stream of CuPy "
        "or PyTorch, an object with __cuda_stream__, or a handle (0 for the default)"
    )
