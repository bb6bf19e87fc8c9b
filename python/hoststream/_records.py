"""Records as NumPy arrays and messages as bytes, on their way out of a ring and into one."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hoststream import _native

MAX_RECORD_BYTES = 4096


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


def batch_of(
    records: _native.Records, dtype: np.dtype[Any] | None, owner: object, copy: bool
) -> Any:
    """An array, or with no dtype a list of messages. Without `copy`, it is a view of the ring."""
    if dtype is None:
        messages = (_native.Message * records.count)()
        _native.records_messages(records, messages)
        if copy:
            return [ctypes.string_at(each.data, each.size) for each in messages]
        return [np.asarray(_Span(each.data, each.size, owner)).data for each in messages]
    raw = np.asarray(_Span(records.data, records.count * dtype.itemsize, owner))
    # NumPy would copy structured records field by field, which is several times slower.
    return np.frombuffer(raw.copy() if copy else raw, dtype)


def _require_faithful(given: Any, dtype: np.dtype[Any]) -> None:
    """NumPy would truncate, wrap or spread what does not fit, without a word."""
    if isinstance(given, np.number | np.bool_):
        given = given.item()
    if dtype.names and isinstance(given, tuple):
        if fits := len(given) == len(dtype.names):
            for name, value in zip(dtype.names, given, strict=True):
                _require_faithful(value, dtype[name].base)
    elif isinstance(given, list | tuple | range):
        for item in given:
            _require_faithful(item, dtype)
        return
    elif isinstance(given, int | float | complex) and dtype.kind in "biufc":
        fits = dtype.kind in "fc" or np.array(given, dtype).item() == given
    elif isinstance(given, str | bytes) and dtype.kind in "SU":
        fits = len(given) <= dtype.itemsize // (4 if dtype.kind == "U" else 1)
    else:
        found = np.asarray(given).dtype
        # NumPy matches fields by position, whatever their names.
        if found.names == dtype.names and np.can_cast(found, dtype, "safe"):
            return
        hint = "use astype, or a tuple for each record" if dtype.names else "use astype"
        raise TypeError(
            f"hoststream: the records are of {found}, which does not safely convert "
            f"to {dtype}; {hint}"
        )
    if not fits:
        raise ValueError(f"hoststream: {given!r} does not fit into {dtype}")


def contiguous_records(records: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One record or many, side by side in memory. Nothing is lost but by rounding to a float."""
    _require_faithful(records, dtype.base)
    array = np.ascontiguousarray(records, dtype.base)
    if dtype.shape and array.size and array.shape[-len(dtype.shape) :] != dtype.shape:
        raise ValueError(
            f"hoststream: the records have shape {array.shape}, and each must have {dtype.shape}"
        )
    return array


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
