"""Other libraries' streams as CUDA's handles."""

import numbers
import sys
from collections.abc import Iterable
from typing import Any


def handles_of(streams: Iterable[object]) -> list[int]:
    handles = []
    for each in streams:
        handles += handles_of(each) if isinstance(each, list | tuple) else [handle_of(each)]
    return handles


def handle_of(stream: Any) -> int:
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
    if isinstance(stream, numbers.Integral) and not isinstance(stream, bool):
        if not 0 <= int(stream) < 1 << 64:
            raise ValueError(f"hoststream: a stream is {stream}, which is no handle")
        return int(stream)
    raise TypeError(
        f"hoststream: a stream is of type {type(stream).__name__}; allowed: a CUDA stream of CuPy "
        "or PyTorch, an object with __cuda_stream__, or a handle (0 for the default)"
    )
