"""`for` and `async for` over a channel or a tap."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from hoststream._core import Receiving


class _Batches(Iterator[Any], AsyncIterator[Any]):
    """After Ctrl-C or a timeout, a generator would be exhausted, which would pass for the end."""

    def __init__(self, source: Receiving) -> None:
        self._source, self._has_waited = source, False
        # It is never read. From each `iter` to its `close`, the block's end knows of this loop.
        self._loop: Any = iter(source.views())

    def __next__(self) -> Any:
        try:
            iter(self._loop)
            if (batch := self._source.receive()) is None:
                raise StopIteration
        except BaseException:
            self._loop.close()
            raise
        return batch

    async def __anext__(self) -> Any:
        try:
            iter(self._loop)
            if not self._has_waited:
                await asyncio.sleep(0)  # A busy channel must not starve other tasks.
            self._has_waited = False
            while (batch := self._source._poll(0)) is False:
                await _readable(self._source.fileno())
                self._has_waited = True
            if batch is None:
                raise StopAsyncIteration
        except BaseException:
            self._loop.close()
            raise
        return batch


def batches(source: Receiving) -> Iterator[Any]:
    """Batches of your own, until the end. Close the channel first, so that there is one."""
    return _Batches(source)


def batches_in_a_loop(source: Receiving) -> AsyncIterator[Any]:
    """Gives what a plain `for` loop would, in an asyncio loop."""
    return _Batches(source)


async def _readable(descriptor: int) -> None:
    """KeyboardInterrupt can come between any two instructions, also just before the release. So
    that is asked for twice, and calls that run no Python code both act and note that they have."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    own: list[int] = []  # A loop keeps only one reader for each number, so we take a copy.
    close = partial(next, map(os.close, own), None)

    def release() -> None:
        for copy in own:
            loop.remove_reader(copy)
        close()
        own.clear()

    try:
        try:
            own.extend(map(os.dup, [descriptor]))
            loop.add_reader(own[0], ready.set)
            await ready.wait()
        finally:
            release()
    finally:
        release()
