"""Owns the C handles, and ends them so that neither the collector nor the exit waits for long."""

import _thread
import atexit
import contextlib
import ctypes
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial

from hoststream._releasing import once, when_collected

EXIT_PATIENCE = 1.0
_NAP = 0.001


class Handle:
    """A C channel or feed. Calls and views refer to it, so it is destroyed only after them.

    It must not lead to the user's callbacks: they may lead to its owner, which would never die.
    """

    def __init__(
        self,
        owner: object,
        create: Callable[[ctypes.c_void_p], object],
        cancel: Callable[..., object],
        shut_down: Callable[..., object],
        destroy: Callable[..., object],
    ) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        self._cancel, self._shut_down = cancel, shut_down
        self._process = os.getpid()
        self.calling: set[int] = set()  # The threads that are in a user's callback.
        self.abandoned = False  # No more callbacks may start.
        self.cancelled = False
        self.unreported = ""  # The traceback of a callback's exception, until a call raises that.

        when_collected(self, once(destroy, [self._as_parameter_]))
        create(self._as_parameter_)
        when_collected(owner, self._collect)
        _live[id(self)] = weakref.ref(self)
        end_first_at_exit()

    @property
    def inherited(self) -> bool:
        """True in the child of a fork, which has none of the library's threads."""
        return os.getpid() != self._process

    def cancel(self) -> None:
        self.cancelled = True
        self._cancel(self)

    def shut_down(self) -> None:
        """Waits for the running callbacks here, where Ctrl-C works, and ends the threads."""
        if self.inherited:
            return
        while self.calling - {threading.get_ident()}:
            time.sleep(_NAP)
        self._shut_down(self)
        if self.abandoned:
            _live.pop(id(self), None)
            self.report()

    def abort(self) -> None:
        """After an exception in the shut-down, does all of that which needs no wait."""
        self.cancel()
        if not self.calling:
            self.shut_down()

    def report(self) -> None:
        """Nobody is left to raise it to."""
        text, self.unreported = self.unreported, ""
        if text and sys.stderr is not None:
            sys.stderr.write(f"hoststream: a callback's exception was never raised:\n{text}")

    def _collect(self) -> None:
        # This thread may hold a lock that a running callback wants, or be that callback.
        self.abandoned = True  # Either a callback sees this, or we see it in `calling`.
        self.cancel()
        if not self.calling or self.inherited:
            self.shut_down()
            return
        # Unlike `threading`, it takes no lock. It fails while the interpreter exits.
        with contextlib.suppress(RuntimeError):
            _thread.start_new_thread(self.shut_down, ())


_live: dict[int, weakref.ref[Handle]] = {}
# These run at the exit, before anything is cancelled.
before_exit: list[Callable[[], None]] = []
_modules_seen = 0
_exit_handler: Callable[[], None] | None = None


def end_first_at_exit() -> None:
    """Puts our exit handler before those of the libraries imported so far. CuPy's unloads modules,
    which waits for the very kernels that ours frees."""
    global _modules_seen, _exit_handler
    if _modules_seen != (modules := len(sys.modules)):
        # In this order, an exception never leaves us without a handler.
        earlier, _exit_handler = _exit_handler, atexit.register(partial(_end_all))
        if earlier is not None:
            atexit.unregister(earlier)
        _modules_seen = modules


def _own_handles() -> list[Handle]:
    found = [reference() for reference in _live.copy().values()]
    return [handle for handle in found if handle is not None and not handle.inherited]


def cancel_all() -> None:
    """Cancels every channel, feed and tap of this process, which lets their kernels leave."""
    for handle in _own_handles():
        handle.cancel()


def _end_all() -> None:
    """Frees the kernels, for which CUDA's own exit would wait. Daemon threads may still use the
    handles, so none is destroyed."""
    try:
        for step in before_exit:
            step()
    finally:
        _abandon_all()


def _abandon_all() -> None:
    handles = _own_handles()
    for handle in handles:
        handle.abandoned = True
        handle.cancel()
    deadline = time.monotonic() + EXIT_PATIENCE
    for handle in handles:
        while handle.calling and time.monotonic() < deadline:
            time.sleep(_NAP)
        if not handle.calling:
            handle.shut_down()
        handle.report()
