"""Keeps the arrays that a tap has been given alive until their streams have read them."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Sources:
    """An array's number travels in its tag, so its arrival shows that its stream has passed it.

    Freeing an array may wait for the GPU, which a consumer must never do. So the consumer only
    notes an arrival, and a later `release` on a sender's thread lets the array go.
    """

    def __init__(self) -> None:
        self._numbers = itertools.count()
        # Each source has its sender, which is a thread with a stream. They are in sending order.
        self._kept: dict[int, tuple[tuple[int, int], object]] = {}
        self._arrived: deque[int] = deque()
        self._releasing = threading.RLock()

    @contextmanager
    def keeping(self, source: object, stream: int) -> Iterator[int]:
        """Gives the source a number of 32 bits, which is never 0. A failed send keeps nothing."""
        number = next(self._numbers) % 0xFFFFFFFF + 1
        self._kept[number] = (threading.get_ident(), stream), source
        try:
            yield number
        except Exception:
            self._kept.pop(number, None)
            raise

    def note_arrival(self, number: int) -> None:
        if number in self._kept:  # A graph sends the same number again and again.
            self._arrived.append(number)

    def release(self) -> None:
        """Lets go of what has arrived, and of what its senders have sent before, dropped or not."""
        if not self._arrived:
            return
        with self._releasing:
            arrived = {self._arrived.popleft() for _ in range(len(self._arrived))}
        passed = set()
        for number, (sender, _) in reversed(self._kept.copy().items()):
            if number in arrived or sender in passed:
                passed.add(sender)
                self._kept.pop(number, None)

    def release_all(self) -> None:
        self._kept.clear()
