"""Resident: a kernel that stays, but leaves the GPU for a moment after each slice."""

import ctypes
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any

from hoststream import _native
from hoststream._arguments import require_callable, seconds
from hoststream._channel import Channel
from hoststream._lifetime import end_first_at_exit
from hoststream._releasing import once, when_collected


class Resident:
    """Launches a kernel again after each slice, so that other CUDA calls never wait for long.

    With CUDA, `launch(stream)` is called once, now, with a stream's handle. What it puts on that
    stream is captured and replayed, which needs no Python. On the CPU backend, a library thread
    calls `launch(0)` for each slice. An exception in `launch` fails the channel.

    The channel keeps the resident and `launch` alive. Leaving a `with` block closes the channel's
    feeds, or requests a stop if there are none, and waits for the last launch. An exception cancels
    the channel.
    """

    def __init__(
        self, channel: Channel, launch: Callable[[int], object], *, slice: float = 0.002
    ) -> None:
        if not isinstance(channel, Channel):
            raise TypeError(f"hoststream: channel is {channel!r}; allowed: a Channel")
        require_callable("launch", launch)
        options = _native.SliceOptions()
        _native.slice_options_init(options, ctypes.sizeof(options))
        options.slice = seconds("slice", slice)

        self._channel = channel
        callbacks, made, callers = channel._callbacks, ctypes.c_void_p(), set[int]()

        def launch_and_note(stream: int) -> None:
            callers.add(threading.get_ident())
            launch(stream)

        # The channel is shut down before its handle goes, so this then has nothing to wait for.
        destroy = once(_native.resident_destroy, [made])
        when_collected(channel._handle, destroy)
        try:
            _native.resident_create(
                channel._handle, *callbacks.launcher(launch_and_note), options, made
            )
        finally:
            if made:
                channel._end_resident = destroy
        channel._open()
        end_first_at_exit()
        if threading.get_ident() in callers:
            callbacks.raise_failure()

    def __enter__(self) -> "Resident":
        self._channel._callbacks.blocks += 1
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._channel._callbacks.blocks -= 1
        if error is None:
            self._channel._wind_down()
        else:
            self._channel.cancel()

    def __reduce__(self) -> Any:
        raise TypeError("hoststream: a resident cannot be copied or pickled")
