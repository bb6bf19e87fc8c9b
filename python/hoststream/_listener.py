"""Listener: a consumer with a thread of its own."""

import contextlib
from collections.abc import Callable
from types import TracebackType
from typing import Any

import numpy as np

from hoststream import _native
from hoststream._callbacks import Callbacks
from hoststream._errors import Error
from hoststream._lifetime import Handle
from hoststream._results import ListenerStats
from hoststream._waiting import slices


class Listener:
    """Calls a callback with a channel's batches, on a thread of its own.

    `Channel.listen` makes one. The channel keeps it alive until it is detached, which leaving a
    `with` block does.
    """

    def __init__(
        self,
        _channel: Callbacks,
        _dtype: np.dtype[Any] | None,
        _callback: Callable[[Any], object],
        _options: _native.ListenOptions,
    ) -> None:
        self._channel, self._callbacks = _channel, Callbacks()
        # Records may come as soon as it exists, so the callbacks get their handle first.
        self._handle = self._callbacks.handle = Handle(
            self, _do_nothing, _do_nothing, _shut_down, _native.listener_destroy
        )
        called = self._callbacks.subscriber(_dtype, _callback, copy=True, on_end=None)
        made = self._handle._as_parameter_
        _native.channel_listen(_channel.handle, called.on_records, called.context, _options, made)
        _channel.listeners.add(self)

    def stats(self) -> ListenerStats:
        """The counts so far."""
        totals = _native.ListenerTotals()
        _native.listener_stats(self._handle, totals)
        return ListenerStats(totals.delivered, totals.dropped, bool(totals.failed))

    def finish(self, timeout: float | None = None) -> ListenerStats:
        """Waits until the channel has ended or is cancelled, and the queue is empty.

        It does not close the channel. It raises what the callback raised, or the channel's failure.
        """
        try:
            ended = _has_ended(self._handle, timeout)
        except _native.CallbackError:
            self._callbacks.raise_failure()
            self._channel.raise_failure()
            raise
        if not ended:
            raise TimeoutError(f"hoststream: the listener had not ended within {timeout} s")
        return self.stats()

    def detach(self) -> None:
        """Stops listening, and waits for a running call. A blocking one first gets its queue."""
        _shut_down(self._handle)
        self._channel.listeners.discard(self)

    def __enter__(self) -> "Listener":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.detach()
        if error is None:
            self._callbacks.raise_failure()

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
    _native.listener_detach(handle)
    # This keeps the library from reporting an exception, for which Python has the traceback.
    with contextlib.suppress(Error):
        _has_ended(handle, 0)
