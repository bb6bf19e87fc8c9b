"""Channel: records from running kernels."""

import ctypes
import math
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from hoststream import _arrow, _native
from hoststream._arguments import choice, integer, partition_or_all, seconds
from hoststream._callbacks import stats_of
from hoststream._converting import contiguous_records
from hoststream._lifetime import end_first_at_exit
from hoststream._listener import Listener
from hoststream._receiving import Receiving
from hoststream._records import batch_of, message_array, record_dtype
from hoststream._releasing import block_of, once
from hoststream._results import Stall, Stats, WriteResult
from hoststream._waiting import slices_for_a_kernels_part


@dataclass(frozen=True)
class Lease:
    """A view of the ring, its partition, and the sequence number of its first record."""

    records: Any
    partition: int
    sequence: int


class Channel(Receiving):
    """Carries records of one dtype from running kernels to Python, in batches.

    A batch is a NumPy array. With `bytes` for the dtype, the channel carries messages of any
    length, and a batch is a list of them. Any thread may call any method. `streams` are CuPy or
    PyTorch streams, or handles; none means that the producers have already ended.

    Leaving a `with` block finishes a channel that was read to its end, or that has subscribers and
    is closed or has a Resident. It cancels any other, and so does an exception.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        *,
        mode: Literal["zerocopy", "batch"] = "zerocopy",
        backend: Literal["cuda", "cpu"] = "cuda",
        device: int | None = None,
        capacity_bytes: int | None = None,
        partitions: int = 1,
        overflow: Literal["block", "drop"] = "block",
        wait: Literal["adaptive", "spin"] = "adaptive",
        batch_bytes: int = 0,
        linger: float = 100e-6,
        consumer_cpus: Iterable[int] = (),
        stall_timeout: float = 2.0,
        on_stall: Callable[[Stall], object] | None = None,
    ) -> None:
        self._dtype = None if dtype is bytes else record_dtype(dtype)
        self._arrow_unread = threading.Lock()  # The first Arrow reader takes it for good.

        options = _native.Options()
        _native.options_init(options, ctypes.sizeof(options))
        options.mode = choice("mode", mode)
        options.backend = choice("backend", backend)
        if device is not None:
            options.device = integer("device", device)
        if capacity_bytes is None:
            capacity_bytes = (8 if mode == "batch" else 4) << 20
        options.capacity_bytes = integer("capacity_bytes", capacity_bytes, bits=64)
        options.partitions = self._partitions = integer("partitions", partitions)
        options.overflow = choice("overflow", overflow)
        options.wait = choice("wait", wait)
        options.batch_bytes = integer("batch_bytes", batch_bytes, bits=64)
        options.linger = seconds("linger", linger)
        cpus = [integer("an entry of consumer_cpus", cpu) for cpu in consumer_cpus]
        options.consumer_cpus = (ctypes.c_int32 * len(cpus))(*cpus)
        options.consumer_cpu_count = len(cpus)
        options.stall_timeout = seconds("stall_timeout", stall_timeout)

        size = _native.MESSAGES if self._dtype is None else self._dtype.itemsize
        create = partial(_native.channel_create, size, options)
        super().__init__(create, options, on_stall, partial(batch_of, self._dtype))

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """That of the records, or None for messages."""
        return self._dtype

    def capacity(self) -> int:
        """The records that each partition's ring holds; of messages, the 16-byte units."""
        records = ctypes.c_size_t()
        _native.channel_capacity(self._handle, records)
        return records.value

    def partitions(self) -> int:
        return self._partitions

    def writer(self, partition: int | None = None) -> int:
        """The 64-bit handle for a kernel. Without a partition, it spreads blocks over all.

        The handle does not keep the channel alive.
        """
        handle = ctypes.c_uint64()
        end_first_at_exit()
        _native.channel_writer(self._handle, partition_or_all(partition), handle)
        self._open()
        return handle.value

    def subscribe(
        self,
        callback: Callable[[Any], object],
        *,
        copy: bool = True,
        concurrent: bool = False,
        on_end: Callable[[Stats], object] | None = None,
    ) -> None:
        """Calls `callback(batch)` on a library thread. Subscribe before the first `writer()`.

        Without `copy`, the batch is a view of the ring, valid during the call. An exception
        cancels the channel, and `drain` and `finish` raise it.
        """
        subscriber = self._callbacks.subscriber(self._batch_of, callback, copy, on_end)
        subscriber.concurrent = bool(concurrent)
        _native.channel_subscribe(self._handle, subscriber)
        self._subscribed = True

    def listen(
        self,
        callback: Callable[[Any], object],
        *,
        overflow: Literal["block", "drop"] = "block",
        capacity_bytes: int = 4 << 20,
        min_records: int = 1,
        max_delay: float = math.inf,
    ) -> Listener:
        """Calls `callback(batch)` with the records from now on, on a thread of the listener's own.

        Listeners may come and go at any time, and an exception ends only that one. A listener that
        is there before the first `writer()` counts as a subscriber.
        """
        options = _native.ListenOptions()
        _native.listen_options_init(options, ctypes.sizeof(options))
        options.overflow = choice("overflow", overflow)
        options.capacity_bytes = integer("capacity_bytes", capacity_bytes, bits=64)
        options.min_records = integer("min_records", min_records, bits=64)
        options.max_delay = seconds("max_delay", max_delay)
        return Listener(self, callback, options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        """The records as an Arrow stream, which pyarrow, Polars and DuckDB read as they arrive.

        Close the channel first, so that the stream has an end. A failure or a cancel is an error
        of the reader.
        """
        return _arrow.stream_of(self).__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> Any:
        return _arrow.schema_of(self).__arrow_c_schema__()

    def lease(self, timeout: float | None = None) -> AbstractContextManager[Lease | None]:
        """For `with`: a Lease that is valid in the block, or None at the end."""
        return block_of(self._leasing(timeout))

    def _leasing(self, timeout: float | None) -> Generator[Lease | None, None, None]:
        records, lease = _native.Records(), ctypes.c_void_p()
        release = once(_native.lease_release, [lease])
        try:
            try:
                if self._take(records, lease, timeout):
                    view = self._batch_of(records, self._handle, False)
                    yield Lease(view, records.partition, records.sequence)
                else:
                    yield None
            finally:
                release()
        finally:
            release()

    def request_stop(self) -> None:
        """Makes `stop_requested` true in kernels. What they still push is delivered."""
        _native.channel_request_stop(self._handle)

    def partition_stats(self, partition: int) -> Stats:
        """The figures of one partition, with the whole channel's flags."""
        return stats_of(self._handle, integer("partition", partition))

    def push(
        self, records: Any, partition: int | None = None, *, timeout: float | None = None
    ) -> WriteResult:
        """On the CPU backend, pushes one record or many as a kernel would.

        The result counts those that were dropped too, and is `stopped` after a cancel or the end.
        """
        index, patience = partition_or_all(partition), slices_for_a_kernels_part(timeout)
        if self._dtype is None:
            array, _kept = message_array(records)
            start, size, count = ctypes.addressof(array), ctypes.sizeof(_native.Message), len(array)
        else:
            array = contiguous_records(records, self._dtype)
            start, size = array.ctypes.data, self._dtype.itemsize
            count = array.nbytes // size

        done, handled = 0, ctypes.c_size_t()
        self._open()
        for part in patience:
            at = start + done * size
            status = _native.channel_push(self._handle, index, at, count - done, part, handled)
            done += handled.value
            if status != _native.TIMED_OUT:
                return WriteResult(done, stopped=status == _native.STOPPED)
        return WriteResult(done, timed_out=True)

    def stop_requested(self) -> bool:
        """On the CPU backend, what a kernel's `stop_requested` would answer."""
        requested = ctypes.c_int32()
        _native.channel_stop_requested(self._handle, requested)
        return requested.value != 0

    def paused(self) -> bool:
        """On the CPU backend, what a kernel's `paused` would answer."""
        paused = ctypes.c_int32()
        _native.channel_paused(self._handle, paused)
        return paused.value != 0


def trim_cache() -> int:
    """Frees the rings kept for reuse, and returns their bytes. It waits for all running kernels."""
    freed = ctypes.c_size_t()
    _native.trim_cache(freed)
    return freed.value
