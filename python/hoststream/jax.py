"""Sending values out of JAX, eagerly and from within `jit`, `scan` and its other transformations.

Nothing synchronizes or takes the GIL while the computation runs. It needs JAX 0.10.2 or later.
"""

from typing import Any

import jax
import numpy as np

from hoststream import _jax_sites, _trees  # The first checks the release of JAX.
from hoststream._jax_eager import send_now
from hoststream._jax_hoisting import keep_sends_in_scans
from hoststream._jax_loops import send_once_in_loops
from hoststream._jax_primitive import ShardName, send_p
from hoststream._tap import Tap

__all__ = ["send", "summarize"]

send_p.def_impl(send_now)
keep_sends_in_scans()
send_once_in_loops()
jax.tree_util.register_static(Tap)  # So a jitted function can take a tap as an argument.


def send(tap: Tap, tree: Any, name: str = "") -> None:
    """Sends an array or a tree of arrays and numbers, as one item, whenever this place is reached.

    A thread's sends stay in their order, and have no effect on results or gradients. Within
    `shard_map`, each device sends its part, and its place in the mesh follows the name.
    """
    _send_tree(tap, tree, _trees.ARRAY, name)


def summarize(tap: Tap, tree: Any, name: str = "") -> None:
    """Does what `send` does, but each array is read on its device, and arrives as a Summary."""
    _send_tree(tap, tree, _trees.SUMMARY, name)


def _send_tree(tap: Tap, tree: Any, treatment: _trees.Step, name: str) -> None:
    if not isinstance(tap, Tap):
        raise TypeError(f"hoststream: tap is of type {type(tap).__name__}; allowed: a Tap")
    flat = _trees.Flat((jax.Array, np.ndarray), jax)
    axes = jax.sharding.get_abstract_mesh().manual_axes
    for axis in axes:
        flat.add(jax.lax.axis_index(axis), _trees.ARRAY)
    flat.add_root(tree, treatment, name)
    if axes:
        flat.steps.append(("item", len(axes) + 1))
    _bind(tap, flat, ShardName(name, axes) if axes else name)


def _bind(tap: Tap, flat: _trees.Flat, name: object) -> None:
    leaves, steps, operands = enumerate(flat.leaves), list(flat.steps), []
    for place, step in enumerate(steps):
        if len(step) != 1:
            continue
        number, leaf = next(leaves)
        if step == _trees.NUMBER:
            leaf = _trees.number_array(leaf)
        elif not isinstance(leaf, (jax.Array, np.ndarray)):  # noqa: UP038 (it is quicker)
            error = TypeError(
                f"hoststream: a leaf is of type {type(leaf).__name__}; allowed: an array or a real "
                "number. Leave any other out of the tree, and of a Ref, send ref[...]."
            )
            _trees.name_leaf(error, tuple(flat.steps), number)
            raise error
        if leaf.dtype == jax.dtypes.float0:  # It is the gradient of integers.
            steps[place] = "constant", None
            continue
        if isinstance(leaf, np.ndarray) and (step == _trees.NUMBER or leaf.itemsize >= 8):
            steps[place], leaf = _jax_sites.as_bytes(step, leaf)
        operands.append(leaf)
    send_p.bind(*operands, target=_jax_sites.Target.of(tap), name=name, structure=tuple(steps))
