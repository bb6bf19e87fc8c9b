"""Sinks: records to a NumPy file, or to NATS JetStream, without passing through Python."""

import ctypes
import os
from collections.abc import Callable
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hoststream import _native
from hoststream._arguments import integer, seconds
from hoststream._channel import Channel
from hoststream._converting import contiguous_records, element_and_shape
from hoststream._errors import UsageError
from hoststream._records import record_dtype
from hoststream._releasing import once, when_collected


class _SinkHandle:
    """Each call refers to it, so a `close` on another thread destroys it only after that call."""

    def __init__(self) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        when_collected(self, once(_native.sink_destroy, [self._as_parameter_]))


class Sink:
    """Stores records of one dtype. `npy_sink` and `nats_sink` make one.

    Leaving a `with` block closes it. A channel keeps an attached sink open until its own end.
    """

    def __init__(self, _dtype: DTypeLike, _create: Callable[[Any, Any], object]) -> None:
        if _dtype is bytes:
            raise TypeError("hoststream: a sink takes records of one size, not messages")
        self._dtype, handle = record_dtype(_dtype), _SinkHandle()
        _create(_field("", self._dtype, 0), handle._as_parameter_)
        self._handle: _SinkHandle | None = handle

    def attach(self, channel: Channel) -> None:
        """Subscribes to a channel, before its first `writer()`.

        The channel's `finish` then returns only once all is stored, and raises the sink's failure.
        """
        if not isinstance(channel, Channel):
            raise TypeError(f"hoststream: channel is {channel!r}; allowed: a Channel")
        if channel.dtype is None or channel.dtype != self._dtype:
            carried = "messages" if channel.dtype is None else channel.dtype
            raise TypeError(
                f"hoststream: the sink takes {self._dtype}, and the channel has {carried}"
            )
        _native.sink_attach(self._open(), channel._handle)
        channel._subscribed = True

    def write(self, records: Any, partition: int = 0) -> None:
        """Takes one record or many, and waits for room. Call `flush` after the last."""
        array = contiguous_records(records, self._dtype)
        count = array.nbytes // self._dtype.itemsize
        _native.sink_write(self._open(), integer("partition", partition), array.ctypes.data, count)

    def flush(self) -> None:
        """Returns once all that the sink has taken is on the disk, or acknowledged."""
        _native.sink_flush(self._open())

    def stored(self) -> int:
        """The records that the file holds, or that the server has acknowledged."""
        records = ctypes.c_uint64()
        _native.sink_stored(self._open(), records)
        return records.value

    def name(self) -> str:
        """The path, or the address and the producer id, without credentials."""
        name, handle = ctypes.c_char_p(), self._open()
        _native.sink_name(handle, name)
        return os.fsdecode(name.value or b"")

    def close(self) -> None:
        """Flushes, and lets go of the file or the connection. It may be repeated."""
        if self._handle is not None:
            try:
                self.flush()
            finally:
                self._handle = None

    def __enter__(self) -> "Sink":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        self._handle = None

    def _open(self) -> _SinkHandle:
        if (handle := self._handle) is None:
            raise UsageError("hoststream: this sink has been closed")
        return handle

    def __reduce__(self) -> Any:
        raise TypeError("hoststream: a sink cannot be copied or pickled")


def npy_sink(path: str | os.PathLike[str], dtype: DTypeLike, *, overwrite: bool = False) -> Sink:
    """Creates a .npy file, which from then on always opens and holds whole records."""
    name = _c_text("path", os.fsencode(path))
    return Sink(dtype, lambda record, made: _native.npy_sink(name, record, bool(overwrite), made))


def nats_sink(
    url: str,
    dtype: DTypeLike,
    *,
    producer: str = "",
    window_bytes: int = 16 << 20,
    timeout: float = 30.0,
) -> Sink:
    """Connects to `nats://host:port/subject`, and publishes partition p to `subject.p`."""
    options = _native.NatsOptions()
    _native.nats_options_init(options, ctypes.sizeof(options))
    options.producer = _c_text("producer", str.encode(producer))
    options.window_bytes = integer("window_bytes", window_bytes, bits=64)
    options.timeout = seconds("timeout", timeout)
    address = _c_text("url", str.encode(url))
    return Sink(dtype, lambda record, made: _native.nats_sink(address, record, options, made))


def _c_text(name: str, text: bytes) -> bytes:
    if b"\0" in text:
        raise ValueError(f"hoststream: {name} holds a null character")
    return text


def _field(name: str, dtype: np.dtype[Any], offset: int) -> _native.Field:
    """ctypes keeps the arrays and strings alive for as long as the result is."""
    element, shape = element_and_shape(dtype)
    field = _native.Field(_c_text("a field's name", name.encode()), offset, dtype.itemsize)
    field.shape, field.axes = (ctypes.c_size_t * len(shape))(*shape), len(shape)
    if element.fields is None or element.names is None:
        field.scalar = element.str.encode()
    else:
        members = [_field(each, *element.fields[each][:2]) for each in element.names]
        field.members, field.member_count = (_native.Field * len(members))(*members), len(members)
    return field
