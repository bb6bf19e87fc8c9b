"""Follows each call of a program that sends on the CPU, on the thread that makes the call.

JAX dispatches in two ways. The slow one is in Python. The quick one runs no Python, except to
rebuild the tree of the results, so that tree gets a root whose rebuilding follows the call.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import tree_util
from jax._src.interpreters import pxla

from hoststream._jax_sites import CUSTOM_CALL


class _Root:
    """It never reaches the caller, who gets its only child."""

    def __init__(self, follow: Callable[[], None]) -> None:
        self.follow = follow

    def rebuild(self, children: Sequence[Any]) -> Any:
        self.follow()
        return children[0]


tree_util.register_pytree_node(_Root, lambda root: ([0], root), _Root.rebuild)
_roots: dict[int, _Root | None] = {}  # By the id of an executable, which has no weak references.
_call_as_usual, _quick_call_as_usual = (
    pxla.ExecuteReplicated.__call__,
    pxla.MeshExecutableFastpathData,
)


def follow_sending_calls(follow: Callable[..., None]) -> None:
    """`follow` gets the program's devices. It holds for each that is first called from now on."""

    def call(program: Any, *operands: Any) -> Any:
        executable = program.xla_executable
        if id(executable) not in _roots:
            sends = program.backend.platform == "cpu" and CUSTOM_CALL in executable.get_hlo_text()
            root = _Root(functools.partial(follow, *executable.local_devices())) if sends else None
            _roots[id(executable)] = root
            weakref.finalize(program, _roots.pop, id(executable), None)
        results = _call_as_usual(program, *operands)
        if root := _roots.get(id(executable)):
            root.follow()
        return results

    def quick_call(executable: Any, tree: Any, *rest: Any) -> Any:
        """JAX describes it after a slow one."""
        if root := _roots.get(id(executable)):
            tree = tree_util.dispatch_registry.flatten(root)[1].compose(tree)
        return _quick_call_as_usual(executable, tree, *rest)

    pxla.ExecuteReplicated.__call__ = call  # type: ignore[method-assign, unused-ignore]
    vars(pxla)["MeshExecutableFastpathData"] = quick_call
