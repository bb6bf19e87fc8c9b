"""Finds out when all that JAX has dispatched has run, by queueing small computations behind it.

A GPU has one queue, which is marked when somebody waits. A CPU device has one for each thread, and
a mark from another thread could break its order. So there a mark follows each call that sends.
`jax.effects_barrier` would not do, since it knows only the thread that calls it.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hoststream._jax_calls import surround_sending_calls

_platforms: set[str] = set()


@functools.cache
def _compile_mark(*devices: Any) -> Any:
    on_each = NamedSharding(Mesh(devices, "all"), PartitionSpec())
    return jax.jit(lambda: np.uint8(0), out_shardings=on_each).lower().compile()


@functools.cache
def _marking_program(*devices: Any) -> Any:
    """It is compiled on a thread that is outside the user's traces and meshes."""
    with contextlib.suppress(RuntimeError):  # No thread starts while Python exits.
        (compiling := threading.Thread(target=_compile_mark, args=devices)).start()
        compiling.join()
    return _compile_mark(*devices).runtime_executable()


class _Mark:
    """Its result becomes an array only when asked for, as users delete all of `jax.live_arrays`."""

    def __init__(self, *devices: Any) -> None:
        self.devices, self._lock = devices, threading.Lock()
        self._result = _marking_program(*devices).execute_sharded([])

    def pending_bytes(self) -> list[Any]:
        # A computation may have failed, or Ctrl-C may have lost the array.
        with self._lock, contextlib.suppress(RuntimeError, ValueError):
            if not isinstance(self._result, list):
                [self._result] = self._result.disassemble_into_single_device_arrays()
            return [byte for byte in self._result if not (byte.is_deleted() or byte.is_ready())]
        return []


_last_of_thread: dict[int, _Mark] = {}
_last_on_gpu: dict[Any, _Mark] = {}


def _mark_own_queue(*cpus: Any) -> None:
    _last_of_thread[threading.get_ident()] = _Mark(*cpus)


def _await_other_queue(*cpus: Any) -> None:
    """It keeps a thread's sends in order when the thread goes on to other devices."""
    if (last := _last_of_thread.get(threading.get_ident())) and last.devices != cpus:
        with contextlib.suppress(RuntimeError):
            jax.block_until_ready(last.pending_bytes())


def _marks() -> Iterator[_Mark]:
    yield from _last_of_thread.copy().values()
    for gpu in jax.local_devices(backend="cuda") if "cuda" in _platforms else []:
        # Dispatching blocks once 32 computations wait, so timed-out waits must not pile up marks.
        if gpu in _last_on_gpu:
            yield _last_on_gpu[gpu]
        _last_on_gpu[gpu] = mark = _Mark(gpu)
        yield mark


def await_dispatched() -> Iterator[bool]:
    """Yields True until all has run that was dispatched before it began."""
    for mark in _marks():
        while mark.pending_bytes():
            yield True
    yield from itertools.repeat(False)


def note_sender(platform: str) -> None:
    if platform in _platforms:
        return
    if platform == "cpu":
        are_several = jax.local_device_count(platform) > 1
        surround_sending_calls(_await_other_queue if are_several else None, _mark_own_queue)
    else:  # The first mark may load code, which could later wait for ever behind a send.
        for gpu in jax.local_devices(backend=platform):
            _Mark(gpu)
    _platforms.add(platform)
