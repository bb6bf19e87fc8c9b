"""The time of each documented call, beside that of the same work in C++.

It uses the CPU backend, so it shows what Python adds, and nothing of a GPU. It needs g++.
"""

import ctypes
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from compiled import load

import hoststream

SIZES, ROUNDS = (8, 4096, 1 << 20), 5
# A case sets up, and yields one turn of its work. Its docstring is its row's name.
Turns = Iterator[Callable[[], object]]


def channel(dtype: Any = "u8") -> hoststream.Channel:
    return hoststream.Channel(dtype, backend="cpu")


def pulling(out: hoststream.Channel, records: Any, take: Callable[[], int]) -> Callable[[], None]:
    def turn() -> None:
        left = out.push(records).count
        while left:
            left -= take()

    return turn


def draining(out: hoststream.Channel, records: Any) -> Callable[[], None]:
    def turn() -> None:
        out.push(records)
        out.drain()

    return turn


def receive(records: Any, _path: str) -> Turns:
    """push, receive"""
    with channel() as out:
        yield pulling(out, records, lambda: len(out.receive()))


def lease(records: Any, _path: str) -> Turns:
    """push, views"""
    with channel() as out:
        views = out.views()
        yield pulling(out, records, lambda: len(next(views)))


def subscribe(records: Any, _path: str) -> Turns:
    """push, a subscriber, drain"""
    with channel() as out:
        out.subscribe(len)
        yield draining(out, records)


def listen(records: Any, _path: str) -> Turns:
    """push, a listener, drain"""
    with channel() as out, out.listen(len):
        yield draining(out, records)


def messages(records: Any, _path: str) -> Turns:
    """push, receive: messages of 64 B"""
    with channel(bytes) as out:
        yield pulling(out, [b"x" * 64] * -(-records.nbytes // 64), lambda: len(out.receive()))


def feed(records: Any, _path: str) -> Turns:
    """write, read"""

    def turn() -> None:
        left = source.write(records).count
        while left and (batch := source.read(left)) is not None:
            left -= len(batch)

    with hoststream.Feed("u8", backend="cpu") as source:
        yield turn


def tap_receive(records: Any, _path: str) -> Turns:
    """send, receive"""

    def turn() -> None:
        tap.send(records)
        tap.receive()

    with hoststream.Tap(backend="cpu") as tap:
        yield turn


def tap_subscribe(records: Any, _path: str) -> Turns:
    """32 sends, a subscriber, drain"""

    def turn() -> None:
        for _ in range(32):
            tap.send(records)
        tap.drain()

    with hoststream.Tap(backend="cpu") as tap:
        tap.subscribe(lambda _name, _array: None)
        yield turn


def sink(records: Any, path: str) -> Turns:
    """a recording's write"""
    recording = hoststream.npy_sink(path, "u8", overwrite=True)
    yield lambda: recording.write(records)


def stats(_records: Any, _path: str) -> Turns:
    """stats"""
    with channel() as out:
        yield out.stats


def drain(_records: Any, _path: str) -> Turns:
    """drain, with nothing to wait for"""
    with channel() as out:
        yield out.drain


def life(records: Any, _path: str) -> Turns:
    """a channel's block with one record"""

    def turn() -> None:
        with channel() as out:
            out.subscribe(len)
            out.push(records)
            out.finish()

    yield turn


def in_python(case: Callable[[Any, str], Turns], size: int, turns: int, path: str) -> float:
    with contextmanager(case)(np.ones(size // 8, "u8"), path) as turn:
        for _ in range(2):  # The first warms up.
            began = time.perf_counter()
            for _ in range(turns):
                turn()
        return time.perf_counter() - began


def main() -> None:
    in_cpp = load("calls.cpp").time_case
    in_cpp.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_char_p
    in_cpp.restype = ctypes.c_double
    sized = receive, lease, subscribe, listen, messages, feed, tap_receive, tap_subscribe, sink
    cases = [(case, size) for case in sized for size in SIZES] + [(stats, 8), (drain, 8), (life, 8)]
    print(f"Microseconds a turn on the CPU backend, the medians of {ROUNDS} rounds in turns")
    print(f"{'':34} {'bytes':>8} {'C++':>9} {'Python':>9} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/recording.npy"
        for case, size in cases:
            turns = (20 if size == SIZES[-1] else 2000) // (
                10 if case in (tap_subscribe, life) else 1
            )
            rounds = [
                (
                    in_cpp(case.__name__.encode(), size, turns, path.encode()),
                    in_python(case, size, turns, path),
                )
                for _ in range(ROUNDS)
            ]
            cpp, python = (
                statistics.median(side) / turns * 1e6 for side in zip(*rounds, strict=True)
            )
            print(f"{case.__doc__:34} {size:8} {cpp:9.2f} {python:9.2f} {python / cpp:6.2f}")


if __name__ == "__main__":
    main()
