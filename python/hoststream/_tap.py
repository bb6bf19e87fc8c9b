"""Tap: arrays from any stream or graph, with no kernel of the user's."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from hoststream import _core, _pulling
from hoststream._arrays import CurrentStream, reader_for
from hoststream._results import Stats
from hoststream._streams import handle_of

_taps: weakref.WeakSet["Tap"] = weakref.WeakSet()
_set_ups: list[Callable[["Tap"], object]] = []


def for_every_tap(set_up: Callable[["Tap"], object]) -> None:
    """Calls `set_up` with each tap that exists, and with each that is made later."""
    _set_ups.append(set_up)
    for tap in list(_taps):
        set_up(tap)


class Tap(_core.Tap):
    """Carries named arrays from CUDA streams and graphs to Python, in the order of sending.

    A batch, as `receive`, `views` and a loop give it, is one name with a NumPy array of the shape
    and dtype that were sent. Any thread may call any method. It ends as a Channel does.
    """

    _route: Any  # It belongs to hoststream.torch.
    _current_streams: set[CurrentStream]
    _ends_with_block: ExitStack

    if not TYPE_CHECKING:  # Type checkers are to see the options' names.

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self._current_streams, self._ends_with_block = set(), ExitStack()
            _taps.add(self)
            for set_up in _set_ups:
                set_up(self)

    __iter__ = _pulling.batches
    __aiter__ = _pulling.batches_in_a_loop

    def send(self, array: Any, name: str = "", *, stream: object = None) -> None:
        """Puts a copy of `array` on a stream, and returns without waiting. It may be captured.

        `array` is anything with DLPack or the CUDA array interface. By default the stream is the
        current one of PyTorch or CuPy for their arrays, and else the one that the array names or
        the default one. Once the stream has passed the copy, the array may change.
        """
        if not isinstance(name, str):
            raise TypeError(f"hoststream: name is {name!r}; allowed: a string")
        handle, on_gpu = None if stream is None else handle_of(stream), self._on_gpu
        kind: Any = type(array)
        found = reader_for(kind)(array, handle, on_gpu)
        address, dtype, shape, strides, handle, current, source = found
        if current is not None:
            self._current_streams.add(current)
        self._send((name, dtype, shape), address, strides, handle, source if on_gpu else None)

    def drain(self, *streams: object, timeout: float | None = None) -> None:
        """Waits until all that the work now queued on `streams` sends is handled or counted.

        Without a stream, it takes the current one of PyTorch or CuPy, if the tap has sent their
        arrays, and else the default one.
        """
        if not streams and self._on_gpu:
            streams = tuple(current() for current in self._current_streams.copy()) or (0,)
        super().drain(*streams, timeout=timeout)
        self._tidy()

    def finish(self, *streams: object, timeout: float | None = None) -> Stats:
        """Closes, waits for the end, and returns the final counts or raises the failure."""
        stats = super().finish(*streams, timeout=timeout)
        self._tidy()
        return stats

    def __exit__(self, *error: object) -> None:
        with self._ends_with_block:
            super().__exit__(*error)
        self._tidy()
