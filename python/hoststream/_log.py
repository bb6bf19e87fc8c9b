"""Log: lines and failed checks from running kernels."""

import sys
from functools import cached_property

import numpy as np

from hoststream import _core


class Log(_core.Log):
    """Receives what kernels send with HOSTSTREAM_PRINTF and HOSTSTREAM_CHECK, while they run.

    Entries go to stderr, or `to` a `logging.Logger`, or `to` a function that takes a LogEntry.
    A log stays open until `finish`, the end of its `with` block or the interpreter's exit.
    """

    def logger(self) -> np.uint64:
        """The argument for a kernel's `hoststream::Logger` parameter."""
        if self not in _in_use:
            _in_use.difference_update([log for log in _in_use.copy() if log._has_ended])
            _in_use.add(self)
        self._note_current_stream()
        return np.uint64(self._handle())

    def drain(self, *streams: object, timeout: float | None = None) -> None:
        """Waits until all that the work now queued on `streams` logs has been delivered.

        Without a stream, it takes the default one, and each of CuPy's that is current now or was
        so at a call of `logger`. It raises the log's failure, if it has one.
        """
        if not streams and self._on_gpu:
            self._note_current_stream()
            streams = tuple(self._streams.values())
        super().drain(*streams, timeout=timeout)

    @cached_property
    def _streams(self) -> dict[int, object]:
        return {0: 0}

    def _note_current_stream(self) -> None:
        """CuPy launches on its current stream, which the default one may not wait for."""
        if self._on_gpu and (cupy := sys.modules.get("cupy")) is not None:
            stream = cupy.cuda.get_current_stream()
            self._streams[stream.ptr] = stream


# A kernel may log at any time, so the collector must not end a log that only kernels refer to.
_in_use: set[Log] = set()
