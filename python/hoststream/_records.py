"""What can be a record, and what a message."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

MAX_RECORD_BYTES = 4096
Shape = tuple[int, ...]


def record_dtype(given: DTypeLike) -> np.dtype[Any]:
    """The dtype, if a kernel's bytes can be read as it."""
    if given is None:
        raise TypeError("hoststream: dtype is None; allowed: a NumPy dtype")
    if given is bytes:
        raise TypeError("hoststream: a feed or a sink takes records of one size, not messages")
    dtype = np.dtype(given)
    if dtype.hasobject:
        raise TypeError(f"hoststream: {dtype} holds Python objects, which a kernel cannot make")
    if not _is_native(dtype):
        raise TypeError(f"hoststream: {dtype} is big-endian in some part, and the GPU is not")
    if not 1 <= dtype.itemsize <= MAX_RECORD_BYTES:
        raise ValueError(
            f"hoststream: {dtype} has {dtype.itemsize} bytes; allowed: 1 to {MAX_RECORD_BYTES}"
        )
    return dtype


def _is_native(dtype: np.dtype[Any]) -> bool:
    """Unlike `isnative`, it looks into array fields."""
    base = dtype.base
    if base.shape:
        return _is_native(base)
    return base.isnative and all(_is_native(base[name]) for name in base.names or ())


def element_and_shape(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], Shape]:
    """The element and the shape of a dtype, which may be an array of arrays."""
    shape: Shape = ()
    while dtype.shape:
        dtype, shape = dtype.base, shape + dtype.shape
    return dtype, shape


def messages_of(given: Any) -> list[bytes]:
    """One message or many."""
    is_one = isinstance(given, bytes | bytearray | memoryview | str)
    messages: list[Any] = [given] if is_one else list(given)
    kinds = set(map(type, messages))
    for kind in kinds:
        if not issubclass(kind, bytes | bytearray | memoryview):
            raise TypeError(f"hoststream: a message is a {kind.__name__}; allowed: bytes")
    return messages if kinds == {bytes} else list(map(bytes, messages))
