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

from hoststream._jax_calls import follow_sending_calls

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
        self._result, self._lock = _marking_program(*devices).execute_sharded([]), threading.Lock()

    def is_pending(self) -> bool:
        # A computation may have failed, or Ctrl-C may have lost the array.
        with self._lock, contextlib.suppress(RuntimeError, ValueError):
            if not isinstance(self._result, list):
                [self._result] = self._result.disassemble_into_single_device_arrays()
            return not all(byte.is_deleted() or byte.is_ready() for byte in self._result)
        return False


_last_on_cpus: dict[tuple[int, tuple[Any, ...]], _Mark] = {}
_last_on_gpu: dict[Any, _Mark] = {}


def _mark_own_queue(*cpus: Any) -> None:
    _last_on_cpus[threading.get_ident(), cpus] = _Mark(*cpus)


def _marks() -> Iterator[_Mark]:
    yield from _last_on_cpus.copy().values()
    for gpu in jax.local_devices(backend="cuda") if "cuda" in _platforms else []:
        # Dispatching blocks once 32 computations wait, so timed-out waits must not pile up marks.
        if gpu in _last_on_gpu:
            yield _last_on_gpu[gpu]
        _last_on_gpu[gpu] = mark = _Mark(gpu)
        yield mark


def await_dispatched() -> Iterator[bool]:
    """Yields True until all has run that was dispatched before it began."""
    for mark in _marks():
        while mark.is_pending():
            yield True
    yield from itertools.repeat(False)


def note_sender(platform: str) -> None:
    if platform in _platforms:
        return
    if platform == "cpu":
        follow_sending_calls(_mark_own_queue)
    else:  # The first mark may load code, which could later wait for ever behind a send.
        for gpu in jax.local_devices(backend=platform):
            _Mark(gpu)
    _platforms.add(platform)
