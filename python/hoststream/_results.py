"""The plain values that channels and feeds give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, get_args

StallCause = Literal[
    "callback",
    "lease",
    "no_consumer",
    "copy",
    "producer",
    "reader",
    "reservation",
    "open_feed",
    "listener",
    "other_work",
]
STALL_CAUSES = get_args(StallCause)  # In the order of the runtime's numbers.


@dataclass(frozen=True)
class Stats:
    """Once a channel has ended, the first three add up to the pushes that were not cancelled."""

    delivered: int
    dropped: int
    discarded: int
    exact: bool
    fill: float
    cancelled: bool = False
    failed: bool = False
    blocked: float = field(default=0.0, compare=False)
    peak_fill: float = field(default=0.0, compare=False)


@dataclass(
    slots=True
)  # A frozen one takes several times as long to make, and hundreds come at once.
class Summary:
    """The figures of one array. The last four are over its finite values, or NaN if it has none."""

    count: int
    nans: int
    infinities: int
    min: float
    max: float
    mean: float
    rms: float


@dataclass(frozen=True)
class ListenerStats:
    """The records that a listener has handled and missed, and what has ended it early."""

    delivered: int
    dropped: int
    failed: bool = False
    cancelled: bool = False


@dataclass(frozen=True)
class FeedStats:
    written: int
    read: int


@dataclass(frozen=True)
class WriteResult:
    """True if every record went in. Otherwise `count` did, and the other fields say why."""

    count: int
    timed_out: bool = False
    stopped: bool = False

    def __bool__(self) -> bool:
        return not (self.timed_out or self.stopped)


# Making one takes longer than a short write.
write_result = lru_cache(WriteResult)


@dataclass(frozen=True)
class Lease:
    """A view of the ring, its partition, and the sequence number of its first record."""

    records: Any
    partition: int
    sequence: int


@dataclass(frozen=True)
class LogEntry:
    """One entry. `level` is one of `logging`'s, and `time` is on the clock of `time.time`."""

    level: int
    file: str
    line: int
    block: tuple[int, int, int]
    thread: tuple[int, int, int]
    time: float
    text: str


@dataclass(frozen=True)
class Stall:
    """Pending work that has stood still. `cancel()` cancels its channel."""

    cause: StallCause
    partition: int
    duration: float
    message: str
    cancel: Callable[[], None] = field(repr=False, compare=False)
