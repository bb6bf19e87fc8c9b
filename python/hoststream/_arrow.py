"""Batches as Arrow's record batches, and a channel as a stream of them. It needs pyarrow."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoststream._core import Channel, read_only_once
from hoststream._errors import Error, UsageError

# A record batch is handed on when it reaches one of these.
MOST_ROWS, MOST_BYTES, LONGEST_WAIT = 1 << 17, 8 << 20, 0.1


def to_arrow(batch: NDArray[Any] | list[bytes]) -> Any:
    """A batch of records or of messages as a `pyarrow.RecordBatch` that shares no memory with it.

    Each field is a column. Records without fields give the column `value`, and messages `message`.
    """
    pa = _pyarrow()
    if isinstance(batch, list):
        return pa.record_batch([pa.array(batch, pa.binary())], names=["message"])
    if batch.ndim == 1 and batch.dtype.names:
        return pa.RecordBatch.from_struct_array(_column(batch, ""))
    return pa.record_batch([_column(batch, "value")], names=["value"])


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("hoststream: Arrow needs pyarrow; install 'hoststream[arrow]'") from error
    return pyarrow


def _column(values: NDArray[Any], name: str) -> Any:
    pa, dtype = _pyarrow(), values.dtype
    if values.ndim > 1:
        flat = values.reshape(len(values) * values.shape[1], *values.shape[2:])
        return pa.FixedSizeListArray.from_arrays(_column(flat, name), values.shape[1])
    if dtype.names:
        members = [
            _column(values[each], f"{name}.{each}" if name else each) for each in dtype.names
        ]
        return pa.StructArray.from_arrays(members, names=dtype.names)
    own = values.copy()  # It is aligned and contiguous, and pyarrow may keep it.
    if dtype.kind == "V":
        return pa.Array.from_buffers(
            pa.binary(dtype.itemsize), len(own), [None, pa.py_buffer(own.view("u1"))]
        )
    try:
        if dtype.kind in "Mm":
            _check_times(own)
        column = pa.array(own)
        return column.cast(pa.string()) if dtype.kind == "S" else column
    except NotImplementedError:
        raise TypeError(
            f"hoststream: Arrow has no type for the field {name!r}, which is {dtype}. Give times "
            "in s, ms, us or ns, dates in days, and a complex number as two floats."
        ) from None
    except ValueError as error:
        raise ValueError(
            f"hoststream: the field {name!r} has a value that Arrow cannot hold: {error}. Text "
            "must be Unicode, so use a 'V' field for other bytes."
        ) from None


def _check_times(times: NDArray[Any]) -> None:
    """pyarrow would ignore the 10 in a unit of 10 ms, and wrap days that do not fit 32 bits."""
    unit, multiple = np.datetime_data(times.dtype)
    if multiple != 1:
        raise NotImplementedError
    if unit == "D":
        days = times[~np.isnat(times)].view("i8")
        if not np.array_equal(days, days.astype("i4")):
            raise ValueError("a date is millions of years away")


def stream_of(channel: Channel, requested_schema: object) -> Any:
    """A C stream's capsule. It receives nothing until its first batch is asked for."""
    reader = _pyarrow().RecordBatchReader.from_batches(schema_of(channel), _record_batches(channel))
    return read_only_once(reader.__arrow_c_stream__(requested_schema))


def schema_of(channel: Channel) -> Any:
    return to_arrow([] if channel.dtype is None else np.empty(0, channel.dtype)).schema


def _record_batches(channel: Channel) -> Iterator[Any]:
    # A second reader would take what the first has left for the whole.
    reader = object()
    if vars(channel).setdefault("_arrow_reader", reader) is not reader or channel._is_read:
        raise UsageError(
            "hoststream: this channel has been read already, and can be read only once"
        )
    ended = False
    while not ended:
        parts: list[Any] = []
        try:
            ended = _gather(channel, parts)
        except Error:
            yield from _joined(parts, channel.dtype)  # What came before a fault is good.
            raise
        except KeyboardInterrupt:
            raise Error("hoststream: the Arrow stream was interrupted by Ctrl-C") from None
        yield from _joined(parts, channel.dtype)
    if channel.stats().cancelled and not channel.stats().failed:
        raise Error("hoststream: the channel was cancelled, so its Arrow stream is incomplete")
    channel.finish()  # Some failures show only here.


def _gather(channel: Channel, parts: list[Any]) -> bool:
    """Receives enough for a record batch, and returns True at the channel's end."""
    rows, size, deadline = 0, 0, math.inf
    while rows < MOST_ROWS and size < MOST_BYTES and (left := deadline - time.monotonic()) > 0:
        if (batch := channel._poll(left if parts else None)) is False:
            break
        if batch is None:
            return True
        parts.append(batch)
        deadline = min(deadline, time.monotonic() + LONGEST_WAIT)
        rows += len(batch)
        size += sum(map(len, batch)) if isinstance(batch, list) else batch.nbytes
    return False


def _joined(parts: list[Any], dtype: np.dtype[Any] | None) -> Iterator[Any]:
    if not parts:
        return
    if dtype is None:
        yield to_arrow([message for part in parts for message in part])
    else:  # NumPy would join structured records field by field.
        yield to_arrow(np.frombuffer(b"".join(part.view("u1") for part in parts), dtype))
