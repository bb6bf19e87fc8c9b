"""What a Channel and a Tap have in common: their consumers, their endings and their `with`."""

import asyncio
import ctypes
import os
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack
from types import TracebackType
from typing import Any, TypeVar

from hoststream import _native
from hoststream._arguments import stream_array
from hoststream._callbacks import Callbacks, stats_of
from hoststream._lifetime import Handle
from hoststream._records import BatchOf
from hoststream._releasing import once
from hoststream._results import Stall, Stats
from hoststream._waiting import SLICE, slices, wait_until_done

_Self = TypeVar("_Self", bound="Receiving")
_NEVER_CLOSED = (
    "hoststream: the `with` block was left before the {} was closed, so it was cancelled, and "
    "records that were on their way are lost. Call close(stream) after the last launch, or "
    "cancel() if you mean to discard them."
)
_NEVER_READ = (
    "hoststream: the `with` block was left before the {} was read to its end, so it was "
    "cancelled, and its listeners may have missed records. If nothing is to call receive, listen "
    "before the first writer()."
)


class Receiving:
    """Owns a C channel, and hands out what it delivers as batches."""

    _noun = "channel"
    # Python is slow to call, so it takes all records that wait at once.
    _join = _native.RECEIVE_JOIN

    def __init__(
        self,
        create: Callable[[ctypes.c_void_p], object],
        options: _native.Options | _native.TapOptions,
        on_stall: Callable[[Stall], object] | None,
        batch_of: BatchOf,
    ) -> None:
        self._batch_of = batch_of
        self._callbacks = Callbacks()
        self._opened = self._subscribed = self._closed = self._read_to_end = False
        self._end_resident: Callable[[], object] | None = None
        self._ends_with_block = ExitStack()
        self._callbacks.set_on_stall(options, on_stall)
        self._handle = self._callbacks.handle = Handle(
            self, create, _native.channel_cancel, _native.channel_shut_down, _native.channel_destroy
        )

    def receive(self, timeout: float | None = None) -> Any:
        """A batch of your own, or None at the end. Raises TimeoutError, or a failure."""
        records, lease = _native.Records(), ctypes.c_void_p()
        release = once(_native.lease_release, [lease])
        try:
            try:
                if not self._take(records, lease, timeout):
                    return None
                return self._batch_of(records, self._handle, True)
            finally:
                release()
        finally:
            release()

    def __iter__(self) -> Iterator[Any]:
        """Batches of your own, until the end. Close the channel first, so that there is one."""
        while (batch := self.receive()) is not None:
            yield batch

    async def __aiter__(self) -> AsyncIterator[Any]:
        """Gives what a plain `for` loop would, in an asyncio loop."""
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
                    yield self._batch_of(records, self._handle, False)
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
        _native.channel_close(self._handle, *stream_array(self._streams_meant(streams)))
        self._open()
        self._closed = True

    def drain(self, *streams: object, timeout: float | None = None) -> None:
        """Waits until all that the work now queued on `streams` pushes is handled or counted."""
        streams = self._streams_meant(streams)
        with self._callbacks:
            wait_until_done("drain", _native.channel_begin_drain, self._handle, streams, timeout)

    def finish(self, *streams: object, timeout: float | None = None) -> Stats:
        """Closes, waits for the end, and returns the final counts or raises the failure."""
        stats, streams = _native.Stats(), self._streams_meant(streams)

        def begin(*arguments: object) -> None:
            _native.channel_begin_finish(*arguments)
            self._closed = True

        with self._callbacks:
            wait_until_done("finish", begin, self._handle, streams, timeout)
            _native.channel_finish(self._handle, None, 0, _native.FOREVER, stats)
        return stats_of(self._handle, known=stats)

    def cancel(self) -> None:
        """Ends delivery, and makes pushes fail. The rest is counted as discarded."""
        self._handle.cancel()

    def stats(self) -> Stats:
        """The counts so far, also after a failure and after the `with` block."""
        return stats_of(self._handle)

    def __enter__(self: _Self) -> _Self:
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
        finally:
            self._ends_with_block.close()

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
            warnings.warn(text.format(self._noun), RuntimeWarning, stacklevel=3)

    def _streams_meant(self, streams: tuple[object, ...]) -> tuple[object, ...]:
        return streams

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
        raise TypeError(f"hoststream: a {self._noun} cannot be copied or pickled")

    def _take(
        self, records: _native.Records, lease: ctypes.c_void_p, timeout: float | None
    ) -> bool:
        """Waits for records, and returns False at the end."""
        status = _native.TIMED_OUT
        self._open()
        try:
            if timeout is None:  # This runs for each batch, so it keeps no clock.
                flags = self._join | _native.RECEIVE_WILL_RETRY
                while status == _native.TIMED_OUT:
                    status = _native.channel_receive(self._handle, SLICE, flags, records, lease)
            else:
                for part in slices(timeout):
                    status = _native.channel_receive(self._handle, part, self._join, records, lease)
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
