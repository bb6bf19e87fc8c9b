"""Records as NumPy arrays and messages as bytes, on their way out of a ring and into one."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hoststream import _native

MAX_RECORD_BYTES = 4096
# Makes a batch from delivered records, the owner of their ring, and whether to copy them.
BatchOf = Callable[[_native.Records, object, bool], Any]


def record_dtype(given: DTypeLike) -> np.dtype[Any]:
    """The dtype, if a kernel's bytes can be read as it."""
    if given is None:
        raise TypeError("hoststream: dtype is None; allowed: a NumPy dtype")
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


class _Span:
    """Shows NumPy a part of a ring. An array made from it keeps the ring's owner alive."""

    __slots__ = ("__array_interface__", "_owner")

    def __init__(self, address: int, size: int, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, True),
        }


def view_of(address: int, size: int, owner: object) -> NDArray[np.uint8]:
    """Some bytes of a ring, read-only."""
    return np.asarray(_Span(address, size, owner))


def batch_of(
    dtype: np.dtype[Any] | None, records: _native.Records, owner: object, copy: bool
) -> Any:
    """An array, or with no dtype a list of messages. Without `copy`, it is a view of the ring."""
    if dtype is None:
        views = _message_views(records, owner)
        return list(map(bytes, views) if copy else views)
    raw = view_of(records.data, records.count * dtype.itemsize, owner)
    # NumPy would copy structured records field by field, which is several times slower.
    return np.frombuffer(raw.copy() if copy else raw, dtype)


def _message_views(records: _native.Records, owner: object) -> Iterator[memoryview]:
    """Slices of one view of all the messages, since making a view takes far longer than slicing."""
    messages = (_native.Message * records.count)()
    _native.records_messages(records, messages)
    addresses, sizes = np.frombuffer(messages, np.intp).reshape(-1, 2).T
    starts = addresses - records.data
    ends = (starts + sizes).tolist()
    whole = view_of(records.data, ends[-1], owner).data
    return map(whole.__getitem__, map(slice, starts.tolist(), ends))


def message_array(messages: Any) -> tuple[Any, object]:
    """One message or many as C structs, and what keeps their bytes alive."""
    if isinstance(messages, bytes | bytearray | memoryview | str):
        messages = [messages]
    kept = []
    for each in messages:
        if not isinstance(each, bytes | bytearray | memoryview):
            raise TypeError(f"hoststream: a message is a {type(each).__name__}; allowed: bytes")
        kept.append(bytes(each))
    structs = [
        _native.Message(ctypes.cast(ctypes.c_char_p(each), ctypes.c_void_p), len(each))
        for each in kept
    ]
    return (_native.Message * len(kept))(*structs), kept
