"""Finds out when all that JAX has dispatched has run, by queueing small computations behind it.

A GPU has one queue. A CPU device has one for each thread that dispatches, and all computations over
several CPU devices share another. `jax.effects_barrier` knows only the thread that calls it.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.xla_client import execution_stream_id

from hoststream import _core
from hoststream._jax_threads import dispatching_threads, note_dispatching_threads

_platforms: set[str] = set()
_follow = jax.jit(lambda byte: byte + 1)
_AS_IT_IS = contextlib.nullcontext()


def note_sender(platform: str) -> None:
    if platform not in _platforms:
        if platform == "cpu":
            note_dispatching_threads()
        _platforms.add(platform)
        # The first marks load a kernel, which could later wait for ever behind a send. They are
        # made on a thread that is outside the user's traces and meshes.
        with contextlib.suppress(RuntimeError):  # No thread starts while Python exits.
            (preparing := threading.Thread(target=marks)).start()
            preparing.join()


def on_their_own() -> contextlib.AbstractContextManager[None]:
    """Keeps the user's mesh and settings from our own computations."""
    is_usual = jax.sharding.get_abstract_mesh().empty and not jax.config.jax_disable_jit
    return _AS_IT_IS if is_usual else _plain_settings()


@contextlib.contextmanager
def _plain_settings() -> Iterator[None]:
    with jax.core.eval_context(), jax.set_mesh(None), jax.disable_jit(False):
        yield


@functools.cache
def _byte_on(*devices: Any) -> Any:
    return jax.device_put(np.uint8(0), NamedSharding(Mesh(devices, "all"), PartitionSpec()))


def marks() -> list[Any]:
    """Arrays that are ready once all has run that has been dispatched until now."""
    with _plain_settings():
        gpus = jax.local_devices(backend="cuda") if "cuda" in _platforms else []
        return [_follow(_byte_on(gpu)) for gpu in gpus] + (
            _marks_on_cpus() if "cpu" in _platforms else []
        )


def _marks_on_cpus() -> list[Any]:
    devices, threads = jax.local_devices(backend="cpu"), dispatching_threads.copy()
    found = [_follow(_byte_on(*devices))] if len(devices) > 1 else []
    # XLA names a queue by its thread's id or, before JAX 0.12, by the hash of that. 0 is our own.
    for queue in 0, *threads, *map(_core.hash_of_thread, threads):
        with execution_stream_id(queue):
            found += [_follow(_byte_on(device)) for device in devices]
    return found


def any_is_pending(arrays: list[Any]) -> bool:
    while arrays:
        # The user may have deleted all live arrays, or a computation may have failed.
        with contextlib.suppress(RuntimeError):
            if not arrays[-1].is_deleted() and not arrays[-1].is_ready():
                break
        arrays.pop()
    return bool(arrays)
