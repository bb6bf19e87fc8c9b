"""Listener: a consumer with a thread of its own."""

import contextlib
import weakref
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any

from hoststream import _native
from hoststream._callbacks import Callbacks
from hoststream._errors import Error
from hoststream._lifetime import Handle
from hoststream._results import ListenerStats
from hoststream._waiting import slices

if TYPE_CHECKING:
    from hoststream._channel import Channel


class Listener:
    """Calls a callback with a channel's batches, on a thread of its own.

    `Channel.listen` makes one. The channel keeps it alive until it is detached.

    Leaving a `with` block detaches it too. If the channel was closed within the block, that first
    waits for the channel's end; otherwise, for the records that have been pushed so far.
    """

    def __init__(
        self,
        _channel: "Channel",
        _callback: Callable[[Any], object],
        _options: _native.ListenOptions,
    ) -> None:
        self._channel, self._closed_before = weakref.ref(_channel), _channel._closed
        self._shared, self._callbacks = _channel._callbacks, Callbacks()
        # Records may come as soon as it exists, so the callbacks get their handle first.
        self._handle = self._callbacks.handle = Handle(
            self, _do_nothing, _do_nothing, _shut_down, _native.listener_destroy
        )
        called = self._callbacks.subscriber(_channel._batch_of, _callback, copy=True, on_end=None)
        made = self._handle._as_parameter_
        _native.channel_listen(_channel._handle, called.on_records, called.context, _options, made)
        self._shared.listeners.add(self)

    def stats(self) -> ListenerStats:
        """The counts so far."""
        totals = _native.ListenerTotals()
        _native.listener_stats(self._handle, totals)
        return ListenerStats(
            totals.delivered, totals.dropped, bool(totals.failed), bool(totals.cancelled)
        )

    def finish(self, timeout: float | None = None) -> ListenerStats:
        """Waits until the channel has ended or is cancelled, and the queue is empty.

        It does not close the channel. It raises what the callback raised, or the channel's failure.
        """
        try:
            ended = _has_ended(self._handle, timeout)
        except _native.CallbackError:
            self._callbacks.raise_failure()
            self._shared.raise_failure()
            raise
        if not ended:
            raise TimeoutError(f"hoststream: the listener had not ended within {timeout} s")
        return self.stats()

    def detach(self) -> None:
        """Stops listening, and waits for a running call. A blocking one first gets its queue."""
        _shut_down(self._handle)
        self._shared.listeners.discard(self)

    def __enter__(self) -> "Listener":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._catch_up()
        finally:
            self.detach()
        if error is None:
            self._callbacks.raise_failure()

    def _catch_up(self) -> None:
        channel = self._channel()
        # A channel that is pulled moves only when somebody receives, which may be this thread.
        if channel is None or not channel._subscribed or self not in self._shared.listeners:
            return
        if channel._closed and not self._closed_before:
            self.finish()
        else:
            channel.drain()

    def _follow_channel(self) -> None:
        """After the channel's shut-down, waits for the last call, and tells of its exception."""
        with contextlib.suppress(Error):
            _has_ended(self._handle, None)
        self._handle.report()

    def __reduce__(self) -> Any:
        raise TypeError("hoststream: a listener cannot be copied or pickled")


def _has_ended(handle: Handle, timeout: float | None) -> bool:
    totals = _native.ListenerTotals()
    return any(
        _native.listener_finish(handle, part, totals) == _native.OK for part in slices(timeout)
    )


def _do_nothing(_handle: object) -> None:
    pass


def _shut_down(handle: Handle) -> None:
    if not handle._as_parameter_:
        return  # Its options were refused.
    any(_native.listener_detach(handle, part) == _native.OK for part in slices(None))
    # This keeps the library from reporting an exception, for which Python has the traceback.
    with contextlib.suppress(Error):
        _has_ended(handle, 0)
