"""Two ways in which Python would skip an object's wind-down."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

_workers: set[int] = set()


def end_with_worker(end_all: Callable[[], None]) -> None:
    """A worker that multiprocessing has forked may run no handler of `atexit`."""
    package = sys.modules.get("multiprocessing")
    if package is None or package.parent_process() is None or os.getpid() in _workers:
        return
    from multiprocessing.util import Finalize

    def end() -> None:
        threading._shutdown()  # type: ignore[attr-defined]  # The worker would do that next.
        end_all()

    _workers.add(os.getpid())
    Finalize(None, end, exitpriority=-sys.maxsize)


def keep_finalizer(subclass: Any, finalize: Callable[[object], None]) -> None:
    """A subclass's own `__del__` would take the place of ours."""

    def both(self: object) -> None:
        try:
            own(self)
        finally:
            finalize(self)

    if own := vars(subclass).get("__del__"):
        subclass.__del__ = both
