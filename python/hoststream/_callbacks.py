"""What the bindings need to know of Python's functions, exceptions and loggers."""

import inspect
import logging
import traceback
from collections.abc import Callable
from functools import partial

from hoststream._results import LogEntry


def require_callable(name: str, value: object, allowed: str = "a function") -> None:
    if not callable(value):
        raise TypeError(f"hoststream: {name} is {value!r}; allowed: {allowed}")
    if inspect.iscoroutinefunction(value):
        raise TypeError(f"hoststream: {name} is async, and would never run; use `async for`")
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise TypeError(f"hoststream: {name} is a generator function, and would never run")


def described(error: BaseException) -> str:
    """What goes to stderr if no call raises a callback's exception."""
    text = "".join(traceback.format_exception(error)).rstrip()
    return "\n" + text.encode(errors="backslashreplace").decode()


def entry_taker(to: logging.Logger | Callable[[LogEntry], object]) -> Callable[[LogEntry], object]:
    if isinstance(to, logging.Logger):
        return partial(_emit, to)
    require_callable("to", to, "a logging.Logger or a function")
    return to


def _emit(logger: logging.Logger, entry: LogEntry) -> None:
    if not logger.isEnabledFor(entry.level):
        return
    # A record without arguments is never formatted, so a percent sign stays as it is.
    text, extra = entry.text.removesuffix("\n"), {"block": entry.block, "gpu_thread": entry.thread}
    record = logger.makeRecord(
        logger.name, entry.level, entry.file, entry.line, text, (), None, extra=extra
    )
    record.relativeCreated += (entry.time - record.created) * 1000
    record.created, record.msecs = entry.time, entry.time % 1 * 1000 // 1
    logger.handle(record)
