"""Sends of arrays that exist already.

A device runs its computations in the order of their dispatch. So a send is a small computation,
which neither waits for its arrays nor keeps them from being donated.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from hoststream import _trees
from hoststream._jax_primitive import send_p
from hoststream._jax_sites import Target, require_no_partial_sum

_AS_IT_IS = contextlib.nullcontext()


def send_now(*leaves: Any, target: Target, name: str, structure: _trees.Structure) -> list[Any]:
    target.tap()._require_open()
    arrays = [_on_one_device(leaf) for leaf in leaves]
    with _on_their_own():
        while (label := _name_as_array(name)).is_deleted():  # Users delete `jax.live_arrays`.
            _name_as_array.cache_clear()
        _sender(target, structure)(label, *arrays)
    return []


def _on_their_own() -> contextlib.AbstractContextManager[None]:
    """Keeps the user's mesh and settings from our own computations."""
    is_usual = jax.sharding.get_abstract_mesh().empty and not jax.config.jax_disable_jit
    return _AS_IT_IS if is_usual else _plain_settings()


@contextlib.contextmanager
def _plain_settings() -> Iterator[None]:
    with jax.core.eval_context(), jax.set_mesh(None), jax.disable_jit(False):
        yield


def _on_one_device(array: Any) -> Any:
    if not isinstance(array, jax.Array) or array.sharding.num_devices == 1:
        return array
    require_no_partial_sum(jax.typeof(array))
    if not array.is_fully_replicated:
        raise ValueError(
            "hoststream: the array is spread over several devices, and a send gathers nothing. "
            "Send within jax.shard_map, or send the data of each of its addressable_shards."
        )
    return array.addressable_data(0)


@functools.lru_cache(1024)
def _name_as_array(name: str) -> Any:
    """The name travels with the arrays, so that a new one needs no compiling."""
    text = name.encode(errors="surrogatepass") + b"."
    return jax.device_put(np.frombuffer(text + bytes(-len(text) % 64), np.uint8))


def _take_name(item: tuple[Any, Any]) -> tuple[str, Any]:
    return item[0].tobytes().rstrip(b"\0")[:-1].decode(errors="surrogatepass"), item[1]


@functools.lru_cache(1024)
def _sender(target: Target, structure: _trees.Structure) -> Any:
    named = (_trees.ARRAY, *structure, ("item", 2))

    def send(*arrays: Any) -> None:
        send_p.bind(*arrays, target=target, name=_take_name, structure=named)

    return jax.jit(send)
