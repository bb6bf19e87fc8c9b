"""Gives things back, although KeyboardInterrupt can come between any two instructions.

It can come after a call has acquired something and before the result is stored, so the call itself
must record what it acquires. It can also come in a `finally`, just before the release. So a release
may be repeated without harm, and is asked for twice:

    try:
        try:
            acquire and use
        finally:
            release()
    finally:
        release()

Leaving it to the collector will not do, since the exception's traceback keeps the locals alive.
Loops belong in a function that the `try` calls: Python 3.13 can leave their jump unguarded.
"""

import io
import sys
import weakref
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")


def once(release: Callable[[T], object], held: Iterable[T]) -> Callable[[], object]:
    """A function that releases the one item of `held`, if there is one, and then does nothing.

    It runs no Python code, so nothing can come between the release and the note that it is done.
    """
    return partial(next, map(release, held), None)


def block_of(steps: Generator[T, None, None]) -> AbstractContextManager[T]:
    """For `with`: entering runs the generator to its `yield`, and leaving closes it."""
    return cast(AbstractContextManager[T], _Block(steps))


class _Entry(property):
    def __call__(self, block: "_Block") -> object:
        """ExitStack takes `__enter__` from the class, and calls it with the instance."""
        return next(block.steps)


class _Block(io.IOBase):
    """Unlike `contextmanager`, it runs no Python code between the block and the generator, where an
    exception would leave that suspended. IOBase is here for its `__exit__`, which calls `close`."""

    __enter__: Any = _Entry(lambda block: block.steps.__next__)

    def __init__(self, steps: Generator[object, None, None]) -> None:
        self.steps = steps
        self.close = steps.close  # type: ignore[method-assign]


_watches: dict[object, weakref.ref[object]] = {}


def when_collected(target: object, release: Callable[[], object]) -> None:
    """Calls `release` once `target` is gone, unless the interpreter is going too.

    An exception in the first lines of a `weakref.finalize` loses the call. A generator resumes
    inside its `try`.
    """
    watches, exiting = _watches, sys.is_finalizing  # The exit clears the globals.
    key = object()

    def end() -> None:
        if key in watches and not exiting():
            release()
            del watches[key]

    def wait() -> Generator[None, object, None]:
        try:
            try:
                yield
            finally:
                end()
        finally:
            end()
        yield  # If it returned, `send` would raise StopIteration.

    steps = wait()
    next(steps)
    watches[key] = weakref.ref(target, steps.send)
