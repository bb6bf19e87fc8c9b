"""Channel: records from running kernels."""

import asyncio
import ctypes
import math
import os
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from hoststream import _arrow, _native
from hoststream._arguments import choice, integer, partition_or_all, seconds, stream_array
from hoststream._callbacks import Callbacks, stats_of
from hoststream._converting import contiguous_records
from hoststream._lifetime import Handle, end_first_at_exit
from hoststream._listener import Listener
from hoststream._records import batch_of, message_array, record_dtype
from hoststream._releasing import block_of, once
from hoststream._results import Stall, Stats, WriteResult
from hoststream._waiting import SLICE, slices, slices_for_a_kernels_part, wait_until_done

_WAITING = _native.RECEIVE_JOIN | _native.RECEIVE_WILL_RETRY
_NEVER_CLOSED = (
    "hoststream: the `with` block was left before the channel was closed, so it was cancelled, and "
    "records that were on their way are lost. Call close(stream) after the last launch, or "
    "cancel() if you mean to discard them."
)
_NEVER_READ = (
    "hoststream: the `with` block was left before the channel was read to its end, so it was "
    "cancelled, and its listeners may have missed records. If nothing is to call receive, listen "
    "before the first writer()."
)


@dataclass(frozen=True)
class Lease:
    """A view of the ring, its partition, and the sequence number of its first record."""

    records: Any
    partition: int
    sequence: int


class Channel:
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
        capacity_bytes: int = 4 << 20,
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
        self._callbacks = Callbacks()
        self._opened = self._subscribed = self._closed = self._read_to_end = False
        self._arrow_unread = threading.Lock()  # The first Arrow reader takes it for good.
        self._end_resident: Callable[[], object] | None = None

        options = _native.Options()
        _native.options_init(options, ctypes.sizeof(options))
        options.mode = choice("mode", mode)
        options.backend = choice("backend", backend)
        if device is not None:
            options.device = integer("device", device)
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
        self._callbacks.set_on_stall(options, on_stall)

        size = _native.MESSAGES if self._dtype is None else self._dtype.itemsize
        self._handle = self._callbacks.handle = Handle(
            self,
            lambda made: _native.channel_create(size, options, made),
            _native.channel_cancel,
            _native.channel_shut_down,
            _native.channel_destroy,
        )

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
        subscriber = self._callbacks.subscriber(self._dtype, callback, copy, on_end)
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

    def receive(self, timeout: float | None = None) -> Any:
        """A batch of your own, or None at the end. Raises TimeoutError, or a failure."""
        records, lease = _native.Records(), ctypes.c_void_p()
        release = once(_native.lease_release, [lease])
        try:
            try:
                if not self._take(records, lease, timeout):
                    return None
                return batch_of(records, self._dtype, self._handle, copy=True)
            finally:
                release()
        finally:
            release()

    def __iter__(self) -> Iterator[Any]:
        """Batches of your own, until the end. Close the channel first, so that there is one."""
        while (batch := self.receive()) is not None:
            yield batch

    async def __aiter__(self) -> AsyncIterator[Any]:
        """The same in an asyncio loop."""
        while True:
            await self._readable()
            try:
                batch = self.receive(timeout=0)
            except TimeoutError as error:
                if error is self._callbacks.failure:
                    raise
                continue  # Another receiver was quicker.
            if batch is None:
                return
            yield batch

    def views(self) -> Iterator[Any]:
        """Read-only views of the ring itself. Each is valid until the loop's next step."""
        records = _native.Records()
        while True:
            lease = ctypes.c_void_p()
            release = once(_native.lease_release, [lease])
            try:
                try:
                    if not self._take(records, lease, None):
                        return
                    yield batch_of(records, self._dtype, self._handle, copy=False)
                finally:
                    release()
            finally:
                release()

    def lease(self, timeout: float | None = None) -> AbstractContextManager[Lease | None]:
        """For `with`: a Lease that is valid in the block, or None at the end."""
        return block_of(self._leasing(timeout))

    def _leasing(self, timeout: float | None) -> Generator[Lease | None, None, None]:
        records, lease = _native.Records(), ctypes.c_void_p()
        release = once(_native.lease_release, [lease])
        try:
            try:
                if self._take(records, lease, timeout):
                    view = batch_of(records, self._dtype, self._handle, copy=False)
                    yield Lease(view, records.partition, records.sequence)
                else:
                    yield None
            finally:
                release()
        finally:
            release()

    def fileno(self) -> int:
        """A descriptor that is readable while `receive(0)` would not time out. Do not close it."""
        descriptor = ctypes.c_int32()
        _native.channel_fd(self._handle, descriptor)
        return descriptor.value

    def close(self, *streams: object) -> None:
        """Declares that no producer follows the work now queued on `streams`. Does not block."""
        _native.channel_close(self._handle, *stream_array(streams))
        self._open()
        self._closed = True

    def drain(self, *streams: object, timeout: float | None = None) -> None:
        """Waits until all that the work now queued on `streams` pushes is handled or counted."""
        with self._callbacks:
            wait_until_done("drain", _native.channel_begin_drain, self._handle, streams, timeout)

    def finish(self, *streams: object, timeout: float | None = None) -> Stats:
        """Closes, waits for the end, and returns the final counts or raises the failure."""
        stats = _native.Stats()

        def begin(*arguments: object) -> None:
            _native.channel_begin_finish(*arguments)
            self._closed = True

        with self._callbacks:
            wait_until_done("finish", begin, self._handle, streams, timeout)
            _native.channel_finish(self._handle, None, 0, _native.FOREVER, stats)
        return stats_of(self._handle, known=stats)

    def request_stop(self) -> None:
        """Makes `stop_requested` true in kernels. What they still push is delivered."""
        _native.channel_request_stop(self._handle)

    def cancel(self) -> None:
        """Also ends delivery, and makes pushes fail. The rest is counted as discarded."""
        self._handle.cancel()

    def stats(self) -> Stats:
        """The counts so far, also after a failure and after the `with` block."""
        return stats_of(self._handle)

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

    def __enter__(self) -> "Channel":
        self._callbacks.blocks += 1
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            self._leave(cleanly=error is None)
        except BaseException:
            self._handle.abort()
            raise

    def _leave(self, cleanly: bool) -> None:
        if self._handle.inherited:
            return
        self._open()
        running = cleanly and not self._handle.cancelled
        try:
            if running and self._subscribed:
                self._wind_down()
            has_end = self._read_to_end or (self._closed and self._subscribed)
            if cleanly and has_end and not self._handle.cancelled:
                self.finish()
        finally:
            self._handle.cancel()
            self._handle.shut_down()
        for listener in self._callbacks.listeners.copy():
            listener._follow_channel()
        if cleanly:
            self._callbacks.raise_unreported(self.finish)
        if running and not has_end and (self._subscribed or self._callbacks.listeners):
            text = _NEVER_CLOSED if self._subscribed else _NEVER_READ
            warnings.warn(text, RuntimeWarning, stacklevel=3)

    def _open(self) -> None:
        """Notes that the library is about to choose between subscribers and `receive`, for good."""
        if not self._opened:
            self._subscribed |= bool(self._callbacks.listeners)
            self._opened = True

    def _wind_down(self) -> None:
        """Ends the channel's Resident, if it has one. That closes the channel."""
        if self._end_resident is not None:
            self._end_resident()
            self._closed = True

    def __reduce__(self) -> Any:
        raise TypeError("hoststream: a channel cannot be copied or pickled")

    def _take(
        self, records: _native.Records, lease: ctypes.c_void_p, timeout: float | None
    ) -> bool:
        """Waits for records, and returns False at the end."""
        status = _native.TIMED_OUT
        self._open()
        try:
            if timeout is None:  # This runs for each batch, so it keeps no clock.
                while status == _native.TIMED_OUT:
                    status = _native.channel_receive(self._handle, SLICE, _WAITING, records, lease)
            else:
                for part in slices(timeout):
                    join = _native.RECEIVE_JOIN
                    status = _native.channel_receive(self._handle, part, join, records, lease)
                    if status != _native.TIMED_OUT:
                        break
                else:
                    raise TimeoutError(f"hoststream: no records came within {timeout} s")
        except BaseException as error:
            self._callbacks.note(error)
            raise
        if status == _native.ENDED:
            self._read_to_end = True
        return status == _native.OK

    async def _readable(self) -> None:
        """It always goes through the loop, so a busy channel does not starve other tasks."""
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        own: list[int] = []  # A loop keeps only one reader for each number, so we take a copy.
        close = once(os.close, own)

        def release() -> None:
            for descriptor in own:
                loop.remove_reader(descriptor)
            close()
            own.clear()

        try:
            try:
                own.extend(map(os.dup, [self.fileno()]))  # One call both makes and records it.
                loop.add_reader(own[0], ready.set)
                await ready.wait()
            finally:
                release()
        finally:
            release()


def trim_cache() -> int:
    """Frees the rings kept for reuse, and returns their bytes. It waits for all running kernels."""
    freed = ctypes.c_size_t()
    _native.trim_cache(freed)
    return freed.value
