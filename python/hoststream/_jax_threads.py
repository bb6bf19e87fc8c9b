"""Notes which threads dispatch computations, since XLA's CPU backend has a queue for each thread.

JAX dispatches in two ways. The slow one is in Python. The quick one runs no Python, except to
rebuild the tree of the results, so that tree gets a root whose rebuilding notes the thread.
"""

import threading
from collections.abc import Sequence
from typing import Any

from jax._src import tree_util
from jax._src.interpreters import pxla

dispatching_threads: set[int] = set()  # One that has ended stays, as its queue may not be empty.


class _Root:
    """It never reaches the caller, who gets its only child."""


def _rebuild_root(_: None, children: Sequence[Any]) -> Any:
    dispatching_threads.add(threading.get_ident())
    return children[0]


tree_util.register_pytree_node(_Root, lambda _: ([0], None), _rebuild_root)
_ROOT = tree_util.dispatch_registry.flatten(_Root())[1]
_results_as_usual = pxla.reflatten_outputs_for_dispatch
_dispatch_as_usual = pxla.ExecuteReplicated.__call__


def _results_under_root(tree: Any, leaves: Any) -> Any:
    leaves, tree = _results_as_usual(tree, leaves)
    return leaves, _ROOT.compose(tree)


def _dispatch(program: Any, *operands: Any) -> Any:
    dispatching_threads.add(threading.get_ident())
    return _dispatch_as_usual(program, *operands)


def note_dispatching_threads() -> None:
    """It holds for each function that is first called from now on."""
    pxla.reflatten_outputs_for_dispatch = _results_under_root
    pxla.ExecuteReplicated.__call__ = _dispatch  # type: ignore[method-assign, unused-ignore]
