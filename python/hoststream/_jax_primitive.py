"""The primitive that stands for a send wherever JAX traces.

JAX has no public way to give a primitive an effect, so this uses its internals.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.interpreters import ad, batching, mlir

from hoststream._errors import UsageError
from hoststream._jax_effect import EFFECT
from hoststream._jax_sites import CUSTOM_CALL, Target, require_no_partial_sum
from hoststream._jax_waiting import note_sender


@dataclasses.dataclass(frozen=True)
class ShardName:
    """Makes a name from a shard's place in the mesh, which travels with its tree."""

    name: str
    axes: tuple[str, ...]

    def __call__(self, item: tuple[Any, ...]) -> tuple[str, Any]:
        places = (f"{axis}={place}" for axis, place in zip(self.axes, item, strict=False))
        return f"{self.name}[{', '.join(places)}]", item[-1]


send_p = core.Primitive("hoststream_send")
send_p.multiple_results = True
send_p.def_effectful_abstract_eval(lambda *_types, **_send: ([], {EFFECT}))


def _send_primals(primals: Sequence[Any], _tangents: object, **send: Any) -> Any:
    return send_p.bind(*primals, **send), []


def _send_batch(leaves: Sequence[Any], axes: Sequence[int | None], **send: Any) -> Any:
    pairs = zip(leaves, axes, strict=True)
    moved = [leaf if axis is None else jax.numpy.moveaxis(leaf, axis, 0) for leaf, axis in pairs]
    return send_p.bind(*moved, **send), []


def _lower(context: Any, *operands: Any, target: Target, name: object, structure: Any) -> list[Any]:
    for platform in context.platforms or context.module_context.platforms:
        target.require_platform(platform)
    for aval in context.avals_in:
        require_no_partial_sum(aval)
    _require_local_parts(context, target)
    note_sender(target.platform)
    site = np.int64(target.site(name, structure, context.avals_in))
    with_token = context.replace(
        avals_in=[*context.avals_in, core.abstract_token], avals_out=[core.abstract_token]
    )
    call = jax.ffi.ffi_lowering(CUSTOM_CALL, has_side_effect=True)
    [token] = call(with_token, *operands, context.tokens_in.get(EFFECT), site=site)
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({EFFECT: token})))
    return []


def _require_local_parts(context: Any, target: Target) -> None:
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        sizes = axes.mesh.shape
        devices = math.prod(size for axis, size in sizes.items() if axis not in axes.manual_axes)
        if target.platform == "cuda" and axes.mesh.size > 1 and jax.local_device_count() > 1:
            raise UsageError(
                "hoststream: a tap serves one GPU, and this send would run on several. Start a "
                "process for each GPU, or return the value and send each of its addressable_shards "
                "to a tap on its device."
            )
    else:
        devices = getattr(axes, "num_devices", 1)
    if devices > 1:
        raise UsageError(
            f"hoststream: JAX spreads this function over {devices} devices, and a send gathers "
            "nothing. Send within a jax.shard_map over all axes, or return the value."
        )


ad.primitive_jvps[send_p] = _send_primals
ad.primitive_transposes[send_p] = lambda _slopes, *leaves, **_send: [None] * len(leaves)
batching.primitive_batchers[send_p] = _send_batch
mlir.register_lowering(send_p, _lower)
