"""Surrounds each call of a program that sends on the CPU, on the thread that makes the call.

JAX dispatches in two ways. The slow one is in Python. The quick one runs no Python, except to
rebuild the tree of the results, so that tree gets a root whose rebuilding follows the call.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from jax._src import tree_util
from jax._src.interpreters import pxla

from hoststream._core import follow_call
from hoststream._jax_sites import CUSTOM_CALL


class _Root(partial[None]):
    """It never reaches the caller, who gets its only child."""


tree_util.register_pytree_node(_Root, lambda root: ([0], root), follow_call)
_roots: dict[int, _Root | None] = {}  # By the id of an executable, which has no weak references.
_call_as_usual = pxla.ExecuteReplicated.__call__
_quick_call_as_usual = pxla.MeshExecutableFastpathData


def surround_sending_calls(before: Callable[..., None] | None, after: Callable[..., None]) -> None:
    """Both get the program's devices. With `before`, no such call can be a quick one."""

    def call(program: Any, *operands: Any) -> Any:
        executable = program.xla_executable
        if (key := id(executable)) not in _roots:
            sends = program.backend.platform == "cpu" and CUSTOM_CALL in executable.get_hlo_text()
            _roots[key] = _Root(after, *executable.local_devices()) if sends else None
            weakref.finalize(program, _roots.pop, key, None)
        if (root := _roots.get(key)) and before:
            before(*root.args)
        try:
            return _call_as_usual(program, *operands)
        finally:
            if root:
                follow_call(root, (None,))

    def quick_call(executable: Any, tree: Any, *rest: Any) -> Any:
        """JAX describes it after a slow one."""
        if root := _roots.get(id(executable)):
            if before:
                return None
            tree = tree_util.dispatch_registry.flatten(root)[1].compose(tree)
        return _quick_call_as_usual(executable, tree, *rest)

    pxla.ExecuteReplicated.__call__ = call  # type: ignore[method-assign, assignment, unused-ignore]
    vars(pxla)["MeshExecutableFastpathData"] = quick_call
