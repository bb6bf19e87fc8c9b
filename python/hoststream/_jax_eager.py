"""Sends of arrays that exist already.

A device runs its computations in the order of their dispatch. So a send is a small computation,
which neither waits for its arrays nor keeps them from being donated.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from hoststream import _trees
from hoststream._jax_sites import CUSTOM_CALL, Target, require_no_partial_sum
from hoststream._jax_waiting import note_sender, on_their_own


def send_now(target: Target, leaves: Sequence[Any], structure: _trees.Structure, name: str) -> None:
    target.tap()._require_open()
    arrays = [_on_one_device(leaf) for leaf in leaves]
    first = next((each.sharding for each in arrays if isinstance(each, jax.Array)), None)
    target.require_platform(_platform_of(first) if first else jax.default_backend())
    note_sender(target.platform)
    with on_their_own():
        _sender(target, structure)(_name_as_array(name), *arrays)


@functools.lru_cache
def _platform_of(sharding: Any) -> str:
    return str(next(iter(sharding.device_set)).platform)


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
    """It returns a byte, so that it is kept without an effect."""

    def send(*arrays: Any) -> Any:
        site = target.site(_take_name, (_trees.ARRAY, *structure, ("item", 2)), arrays)
        call = jax.ffi.ffi_call(CUSTOM_CALL, jax.ShapeDtypeStruct((), np.uint8))
        return call(*arrays, site=np.int64(site))

    return jax.jit(send)
