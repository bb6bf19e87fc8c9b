"""Tap: arrays from any stream or graph, with no kernel of the user's."""

import ctypes
import itertools
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hoststream import _native
from hoststream._arguments import choice, integer, require_callable, seconds, stream_handle
from hoststream._arrays import Elements, current_stream_for, elements_of
from hoststream._lifetime import end_first_at_exit
from hoststream._receiving import Receiving
from hoststream._records import view_of
from hoststream._results import Stall, Stats
from hoststream._sources import Sources

# All that the consumer needs to know of a buffer besides its bytes. The lower half of its tag
# stands for that, and the upper half is 0 or its number among the tap's Sources.
_Label = tuple[str, np.dtype[Any], tuple[int, ...]]

_numbers = itertools.count(1)
# A PyTorch operator can take a number, but not a tap.
by_number: weakref.WeakValueDictionary[int, "Tap"] = weakref.WeakValueDictionary()


class Tap(Receiving):
    """Carries named arrays from CUDA streams and graphs to Python, in the order of sending.

    A batch, as `receive`, `views` and a loop give it, is one name with a NumPy array of the shape
    and dtype that were sent. Any thread may call any method.

    `close`, `drain` and `finish` without a stream take the current one of PyTorch or CuPy, if the
    tap has sent their arrays, and else the default one.

    Leaving a `with` block finishes a tap that was read to its end, or that has subscribers and is
    closed. It cancels any other, and so does an exception.
    """

    _noun = "tap"
    _join = 0

    def __init__(
        self,
        *,
        backend: Literal["cuda", "cpu"] = "cuda",
        device: int | None = None,
        capacity_bytes: int = 64 << 20,
        overflow: Literal["block", "drop"] = "block",
        stall_timeout: float = 2.0,
        on_stall: Callable[[Stall], object] | None = None,
    ) -> None:
        options = _native.TapOptions()
        _native.tap_options_init(options, ctypes.sizeof(options))
        options.backend = choice("backend", backend)
        if device is not None:
            options.device = integer("device", device)
        options.capacity_bytes = integer("capacity_bytes", capacity_bytes, bits=64)
        options.overflow = choice("overflow", overflow)
        options.stall_timeout = seconds("stall_timeout", stall_timeout)

        self._on_gpu = self._sends_later = backend == "cuda"
        self._current_streams: set[Callable[[], int]] = set()
        self._tags: dict[_Label, int] = {}
        self._labels: dict[int, _Label] = {}
        self._sources = Sources()
        create = partial(_native.tap_create, options)
        super().__init__(
            create, options, on_stall, partial(_named_array, self._labels, self._sources)
        )
        self._number = next(_numbers)
        by_number[self._number] = self

    def send(self, array: Any, name: str = "", *, stream: object = None) -> None:
        """Puts a copy of `array` on a stream, and returns without waiting. It may be captured.

        `array` is anything with DLPack or the CUDA array interface. By default the stream is the
        current one of PyTorch or CuPy for their arrays, and else the one that the array names or
        the default one. Once the stream has passed the copy, the array may change.
        """
        if not isinstance(name, str):
            raise TypeError(f"hoststream: name is {name!r}; allowed: a string")
        current = current_stream_for(array)
        usual = None if current is None else current()
        if stream is None:
            stream = usual
        found = elements_of(array, None if stream is None else stream_handle(stream), self._on_gpu)
        label = (name, found.dtype, found.shape)
        if (tag := self._tags.get(label)) is None:
            tag = next(_numbers)
            self._labels[tag] = label  # First, since another thread may use the tag at once.
            self._tags[label] = tag
            end_first_at_exit()
        self._sources.release()
        # PyTorch and CuPy reuse memory in the order of their current stream, and of no other.
        if self._sends_later and found.stream != usual and not self.stats().cancelled:
            with self._sources.keeping((array, found.owner), found.stream) as number:
                self._send(found, tag | number << 32)
        else:
            self._send(found, tag)
        if current is not None:
            self._current_streams.add(current)

    def _send(self, found: Elements, tag: int) -> None:
        axes = len(found.shape)
        shape = (ctypes.c_size_t * axes)(*found.shape)
        strides = (ctypes.c_ssize_t * axes)(*found.strides)
        with self._callbacks:
            _native.tap_send_strided(
                self._handle,
                found.stream,
                found.address,
                found.dtype.itemsize,
                shape,
                strides,
                axes,
                tag,
            )

    def drain(self, *streams: object, timeout: float | None = None) -> None:
        """Waits until all that the work now queued on `streams` sends is handled or counted."""
        super().drain(*streams, timeout=timeout)
        self._sources.release()

    def finish(self, *streams: object, timeout: float | None = None) -> Stats:
        """Closes, waits for the end, and returns the final counts or raises the failure."""
        stats = super().finish(*streams, timeout=timeout)
        self._sources.release_all()
        return stats

    def max_size(self) -> int:
        """The bytes of the largest array, which is 128 less than the ring has."""
        size = ctypes.c_size_t()
        _native.tap_max_size(self._handle, size)
        return size.value

    def subscribe(
        self,
        callback: Callable[[str, NDArray[Any]], object],
        *,
        copy: bool = True,
        on_end: Callable[[Stats], object] | None = None,
    ) -> None:
        """Calls `callback(name, array)` on a library thread. Subscribe before the first `send`.

        Without `copy`, the array is a read-only view of the ring, valid during the call. An
        exception cancels the tap, and `drain` and `finish` raise it.
        """
        require_callable("callback", callback)

        subscriber = self._callbacks.subscriber(
            self._batch_of, lambda named: callback(*named), copy, on_end
        )
        _native.channel_subscribe(self._handle, subscriber)
        self._subscribed = True

    def _streams_meant(self, streams: tuple[object, ...]) -> tuple[object, ...]:
        if streams or self._closed or not self._on_gpu:
            return streams
        return tuple(current() for current in self._current_streams.copy()) or (0,)


def _named_array(
    labels: dict[int, _Label], sources: Sources, records: _native.Records, owner: object, copy: bool
) -> tuple[str, NDArray[Any]]:
    buffer = _native.Buffer()
    # A tap delivers its buffers one by one, unless it is asked to join them.
    assert records.count == 1
    _native.records_buffers(records, buffer)
    sources.note_arrival(buffer.tag >> 32)
    name, dtype, shape = labels[buffer.tag & 0xFFFFFFFF]
    raw = view_of(buffer.data, buffer.size, owner)
    return name, (raw.copy() if copy else raw).view(dtype).reshape(shape)
