"""Waits in slices: Python runs signal handlers, and so raises KeyboardInterrupt, only between."""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from hoststream import _native
from hoststream._arguments import seconds, stream_array
from hoststream._releasing import once

SLICE = 0.05


def slices(timeout: float | None) -> Iterator[float]:
    """At least one timeout for a C call, and more until `timeout` has passed."""
    left = math.inf if timeout is None else seconds("timeout", timeout)
    return _slices_until(time.monotonic() + left, left)


def slices_for_a_kernels_part(timeout: float | None) -> Iterator[float]:
    """Only the main thread gets signals. Another waits as a kernel does, so that stalls show."""
    if timeout is None and threading.current_thread() is not threading.main_thread():
        return iter([_native.FOREVER])
    return slices(timeout)


def _slices_until(deadline: float, left: float) -> Iterator[float]:
    yield min(left, SLICE)
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, SLICE)


def wait_until_done(
    name: str,
    begin: Callable[..., object],
    handle: object,
    streams: Iterable[object],
    timeout: float | None,
) -> None:
    """Runs a drain or a finish."""
    patience = slices(timeout)
    wait = ctypes.c_void_p()
    destroy = once(_native.wait_destroy, [wait])
    try:
        try:
            begin(handle, *stream_array(streams), wait)
            done = any(_native.wait_for(wait, part) == _native.OK for part in patience)
        finally:
            destroy()
    finally:
        destroy()
    if not done:
        raise TimeoutError(f"hoststream: {name} was not done within {timeout} s")
