"""Feed: records to running kernels."""

import ctypes
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hoststream import _native
from hoststream._arguments import choice, integer, partition_or_all, seconds, stream_array
from hoststream._callbacks import Callbacks
from hoststream._channel import Channel
from hoststream._converting import contiguous_records
from hoststream._lifetime import Handle, end_first_at_exit
from hoststream._records import record_dtype
from hoststream._results import FeedStats, Stall, WriteResult
from hoststream._turns import Turn
from hoststream._waiting import slices, slices_for_a_kernels_part, wait_until_done


class Feed:
    """Carries records of one dtype from Python to running kernels.

    A feed made from a channel keeps it alive, and shares its backend, device, stop, cancel,
    failures and end; the last four options are for one that stands alone.

    Leaving a `with` block closes the feed, and an exception cancels it. One that stands alone is
    also finished if it is watched, and else cancelled.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        channel: Channel | None = None,
        *,
        capacity_bytes: int = 4 << 20,
        partitions: int = 1,
        backend: Literal["cuda", "cpu"] | None = None,
        device: int | None = None,
        stall_timeout: float | None = None,
        on_stall: Callable[[Stall], object] | None = None,
    ) -> None:
        if dtype is bytes:
            raise TypeError("hoststream: a feed carries records of one size, not messages")
        if channel is not None and not isinstance(channel, Channel):
            raise TypeError(f"hoststream: channel is {channel!r}; allowed: a Channel or None")
        self._dtype = record_dtype(dtype)
        self._channel = channel
        self._callbacks = Callbacks()
        self._watched = False

        options = _native.FeedOptions()
        _native.feed_options_init(options, ctypes.sizeof(options))
        options.capacity_bytes = integer("capacity_bytes", capacity_bytes, bits=64)
        options.partitions = integer("partitions", partitions)
        if backend is not None:
            options.backend = choice("backend", backend)
        if device is not None:
            options.device = integer("device", device)
        if stall_timeout is not None:
            options.stall_timeout = seconds("stall_timeout", stall_timeout)
        self._callbacks.set_on_stall(options, on_stall)

        size, shared = self._dtype.itemsize, channel._handle if channel else None
        self._handle = self._callbacks.handle = Handle(
            self,
            lambda made: _native.feed_create(size, options, shared, made),
            _native.feed_cancel,
            _native.feed_shut_down,
            _native.feed_destroy,
        )
        if channel is not None:
            self._callbacks = channel._callbacks
        # The library's own turn would pass to another writer between two slices.
        self._lines: list[list[Turn]] = [[] for _ in range(options.partitions)]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def capacity(self) -> int:
        """The unread records that each partition holds."""
        records = ctypes.c_size_t()
        _native.feed_capacity(self._handle, records)
        return records.value

    def partitions(self) -> int:
        return len(self._lines)

    def reader(self, partition: int | None = None) -> int:
        """The 64-bit handle for a kernel. Without a partition, block b reads `b % partitions()`."""
        handle = ctypes.c_uint64()
        end_first_at_exit()
        _native.feed_reader(self._handle, partition_or_all(partition), handle)
        return handle.value

    def write(
        self, records: Any, partition: int = 0, *, timeout: float | None = None
    ) -> WriteResult:
        """Writes one record or many, in order and together, and waits for room.

        It returns early after a stop or a cancel, and raises once the watched kernels have ended.
        """
        index = integer("partition", partition)
        if index >= len(self._lines):
            raise ValueError(
                f"hoststream: partition is {index}; allowed: 0 to {len(self._lines) - 1}"
            )
        array, patience = contiguous_records(records, self._dtype), slices(timeout)
        turn = Turn(self._lines[index])
        try:
            try:
                with self._callbacks:
                    return self._write_in_turn(array, index, turn, patience)
            finally:
                turn.leave()
        finally:
            turn.leave()

    def _write_in_turn(
        self, array: NDArray[Any], partition: int, turn: Turn, patience: Iterable[float]
    ) -> WriteResult:
        start, size = array.ctypes.data, self._dtype.itemsize
        done, written = 0, ctypes.c_size_t()
        for part in patience:
            if not turn.wait(0):
                if part == 0:  # If calls that cannot wait queued, they would keep each other out.
                    turn.leave()
                if self._stopped(partition):
                    return WriteResult(done, stopped=True)
                if not turn.wait(part):
                    continue
            at, left = start + done * size, array.nbytes // size - done
            status = _native.feed_write(self._handle, partition, at, left, part, written)
            done += written.value
            if status != _native.TIMED_OUT:
                return WriteResult(done, stopped=status == _native.STOPPED)
        return WriteResult(done, timed_out=True)

    def _stopped(self, partition: int) -> bool:
        """A write of nothing tells of a stop, and raises after a close, a failure or a fork."""
        status = _native.feed_write(self._handle, partition, None, 0, 0, ctypes.c_size_t())
        return bool(status == _native.STOPPED)

    def close(self) -> None:
        """Ends the stream: readers take what is left, and are then answered `ended`."""
        _native.feed_close(self._handle)

    def watch(self, stream: object, /, *more: object) -> None:
        """Declares that no reader follows the work now queued there, and closes the channel."""
        _native.feed_watch(self._handle, *stream_array((stream, *more)))
        self._note_watched()

    def _note_watched(self) -> None:
        self._watched = True
        if self._channel is not None:
            self._channel._closed = True

    def finish(self, *streams: object, timeout: float | None = None) -> FeedStats:
        """Closes, watches, and waits for the end, which is also that of the feed's channel."""

        def begin(*arguments: object) -> None:
            _native.feed_begin_finish(*arguments)
            self._note_watched()

        with self._callbacks:
            wait_until_done("finish", begin, self._handle, streams, timeout)
        return self.stats()

    def request_stop(self) -> None:
        """Ends reads and writes without draining the feed. It is also the channel's."""
        _native.feed_request_stop(self._handle)

    def cancel(self) -> None:
        """The same, and it cancels the channel."""
        (self._channel or self)._handle.cancel()

    def stats(self) -> FeedStats:
        totals = _native.FeedTotals()
        _native.feed_stats(self._handle, totals)
        return FeedStats(totals.written, totals.read)

    def read(
        self, most: int, partition: int = 0, *, timeout: float | None = None
    ) -> NDArray[Any] | None:
        """On the CPU backend, reads 1 to `most` records as a kernel would.

        It returns None at the end, after a stop and at a pause, and raises TimeoutError.
        """
        most = min(integer("most", most, bits=64), self.capacity())
        index, count = integer("partition", partition), ctypes.c_size_t()
        into = np.empty(most, self._dtype)
        for part in slices_for_a_kernels_part(timeout):
            status = _native.feed_read(self._handle, index, into.ctypes.data, most, part, count)
            if status != _native.TIMED_OUT:
                return into[: count.value] if status == _native.OK else None
        raise TimeoutError(f"hoststream: no records came within {timeout} s")

    def __enter__(self) -> "Feed":
        self._callbacks.blocks += 1
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            self._callbacks.blocks -= 1
            self._leave(cleanly=error is None)
        except BaseException:
            self.cancel()
            self._handle.abort()
            raise

    def _leave(self, cleanly: bool) -> None:
        if self._handle.inherited:
            return
        alone = self._channel is None
        try:
            if cleanly and alone and self._watched and not self._handle.cancelled:
                self.finish()
        finally:
            if alone or not cleanly:
                self.cancel()  # Readers must not take this for the end of the stream.
            self._handle.shut_down()
        if cleanly and alone:
            self._callbacks.raise_unreported(self.finish)

    def __reduce__(self) -> Any:
        raise TypeError("hoststream: a feed cannot be copied or pickled")
