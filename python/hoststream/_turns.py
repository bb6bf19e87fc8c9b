"""Lets the writers of a feed's partition take turns, in the order in which they came."""

import contextlib
from queue import Empty, SimpleQueue


class Turn:
    """One call's place in a line. Whoever is first in the line has the turn.

    The line is the only state, so `leave` is right wherever an exception has ended the call. A lock
    would not know whether this call had got it.
    """

    __slots__ = ("_bell", "_line")

    def __init__(self, line: list["Turn"]) -> None:
        self._line = line
        self._bell: SimpleQueue[None] = SimpleQueue()

    def wait(self, timeout: float) -> bool:
        """Joins the line or keeps its place there, and returns True if it is first in time."""
        line = self._line
        if self not in line:
            line.append(self)
        if line[0] is not self:
            with contextlib.suppress(Empty):
                self._bell.get(timeout=timeout)
        return line[0] is self

    def leave(self) -> None:
        """Leaves the line if it is in it, and wakes whoever is first then."""
        line = self._line
        if self in line:
            line.remove(self)
        for first in line[:1]:
            first._bell.put(None)
