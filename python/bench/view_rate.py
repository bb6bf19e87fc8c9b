"""The rate of a Python loop that sums ring views, against the same loop in C++. It needs g++."""

import ctypes
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from compiled import load
from kernel import RECORD, Launcher, launcher

import hoststream

COUNT, ROUNDS = 2 * 10**8, 7
Launch = ctypes.CFUNCTYPE(None, ctypes.c_uint64)


def load_cpp_loop() -> ctypes.CDLL:
    library = load("loop.cpp")
    library.sum_views.restype = ctypes.c_double
    library.hoststream_last_error.restype = ctypes.c_char_p
    return library


def in_cpp(library: ctypes.CDLL, launch: Launcher, join: bool) -> tuple[float, int]:
    total = ctypes.c_uint64()
    start = Launch(lambda writer: launch(writer, COUNT))
    seconds = library.sum_views(start, int(join), ctypes.byref(total))
    if seconds < 0:
        raise SystemExit(library.hoststream_last_error().decode())
    return seconds, total.value


def in_python(
    launch: Launcher,
    batches: Callable[[hoststream.Channel], Iterator[Any]],
    add_up: Callable[[Any], Any],
) -> tuple[float, int]:
    with hoststream.Channel(RECORD) as channel:
        writer, total, started = channel.writer(), 0, time.perf_counter()
        launch(writer, COUNT)
        channel.close(0)
        for batch in batches(channel):
            total += int(add_up(batch))
        return time.perf_counter() - started, total


def all_words(batch: Any) -> Any:
    return batch.view(np.uint64).sum()


def field_by_field(batch: Any) -> Any:
    return batch["id"].sum() + batch["value"].sum()


def main() -> None:
    library, launch, views = load_cpp_loop(), launcher(), hoststream.Channel.views
    loops: dict[str, Callable[[], tuple[float, int]]] = {
        "C++": lambda: in_cpp(library, launch, join=False),
        "C++, joined leases": lambda: in_cpp(library, launch, join=True),
        "Python, views": lambda: in_python(launch, views, all_words),
        "Python, views, field by field": lambda: in_python(launch, views, field_by_field),
        "Python, copies": lambda: in_python(launch, iter, all_words),
    }
    rates: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(ROUNDS):  # In turns, so that a change in the machine's load meets all alike.
        for name, loop in loops.items():
            seconds, total = loop()
            if total != 2 * COUNT * (COUNT - 1):
                raise SystemExit(f"{name}: the sum is wrong")
            rates[name].append(COUNT / seconds / 1e6)

    medians = {name: statistics.median(each) for name, each in rates.items()}
    best = max(medians["C++"], medians["C++, joined leases"])
    print(f"{COUNT:,} records of 16 B; M records/s, the median and range of {ROUNDS} runs")
    for name, each in rates.items():
        spread = f"({min(each):.0f} to {max(each):.0f})"
        print(f"{name:30} {medians[name]:6.0f} {spread:16} {medians[name] / best:.2f}")
    for name in "Python, views", "Python, copies":
        print(f"{name}, against the faster C++: {medians[name] / best:.2f}; target 0.7")


if __name__ == "__main__":
    main()
