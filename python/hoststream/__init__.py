"""Results from a CUDA kernel while it runs.

with hoststream.Channel(dtype) as hits:
    kernel(grid, block, (hits.writer(), n))
    hits.close(stream)
    for batch in hits:
        ...
"""

from hoststream._arrow import to_arrow
from hoststream._channel import Channel
from hoststream._compiling import cuda_options, include_dir, library_path
from hoststream._core import VERSION as _VERSION
from hoststream._core import Listener, Resident, Sink, cancel_all, nats_sink, npy_sink, trim_cache
from hoststream._errors import Error, UsageError
from hoststream._feed import Feed
from hoststream._log import Log
from hoststream._results import (
    FeedStats,
    Lease,
    ListenerStats,
    LogEntry,
    Stall,
    Stats,
    Summary,
    WriteResult,
)
from hoststream._struct import cuda_struct
from hoststream._tap import Tap

__version__ = _VERSION
__all__ = [
    "Channel",
    "Error",
    "Feed",
    "FeedStats",
    "Lease",
    "Listener",
    "ListenerStats",
    "Log",
    "LogEntry",
    "Resident",
    "Sink",
    "Stall",
    "Stats",
    "Summary",
    "Tap",
    "UsageError",
    "WriteResult",
    "cancel_all",
    "cuda_options",
    "cuda_struct",
    "include_dir",
    "library_path",
    "nats_sink",
    "npy_sink",
    "to_arrow",
    "trim_cache",
]
