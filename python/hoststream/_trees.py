"""Takes dicts, lists, tuples and dataclasses apart into their leaves, and builds them again."""

import dataclasses
import functools
from collections import namedtuple
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

# A structure has a step for each node, after those of the node's children. It holds only literals,
# so that a compiler can carry it as text. An "item" is a tuple of ours around a user's tree.
Step = tuple[Any, ...]
Structure = tuple[Step, ...]
ARRAY, SUMMARY, NUMBER = ("array",), ("summary",), ("number",)
NUMBERS = (int, float, np.number, np.bool_)
NOT_ARRAYS = (Mapping, list, tuple, *NUMBERS)


class Flat:
    """The leaves and the steps of the trees that have been added."""

    def __init__(self, array_type: Any, jax: Any = None) -> None:
        """With the module `jax`, its pytrees are nodes too."""
        self.leaves: list[Any] = []
        self.steps: list[Step] = []
        self._array_type, self._jax = array_type, jax

    def add_root(self, tree: Any, treatment: Step, name: object) -> None:
        """It checks the arguments of a user's call."""
        if not isinstance(name, str):
            raise TypeError(f"hoststream: name is of type {type(name).__name__}; allowed: a string")
        if tree is None or isinstance(tree, str):
            raise TypeError(
                f"hoststream: what is sent is of type {type(tree).__name__}; allowed: an array, a "
                "number, or a dict, list, tuple or dataclass of those"
            )
        self.add(tree, treatment)

    def add(self, node: Any, treatment: Step) -> None:
        """`treatment` is ARRAY or SUMMARY."""
        if isinstance(node, self._array_type):
            self._add_leaf(node, treatment)
        elif isinstance(node, NUMBERS):
            self._add_leaf(node, NUMBER)
        elif node is None or isinstance(node, str):
            self.steps.append(("constant", node if node is None else str.__str__(node)))
        elif isinstance(node, Mapping):
            self._add_children(node.values(), treatment, ("dict", _keys_of(node)))
        elif isinstance(node, tuple) and hasattr(node, "_fields"):
            self._add_children(node, treatment, ("named", node._fields, type(node).__name__))
        elif isinstance(node, list | tuple):
            kind = "list" if isinstance(node, list) else "tuple"
            self._add_children(node, treatment, (kind, len(node)))
        elif self._jax is not None and not self._jax.tree_util.all_leaves([node]):
            self.add(_opened(self._jax, node), treatment)
        elif hasattr(node, "__dataclass_fields__") and not _exports_an_array(node):
            fields = dataclasses.fields(node)
            self.add({field.name: getattr(node, field.name) for field in fields}, treatment)
        else:
            self._add_leaf(node, treatment)

    def _add_leaf(self, leaf: Any, step: Step) -> None:
        self.leaves.append(leaf)
        self.steps.append(step)

    def _add_children(self, children: Iterable[Any], treatment: Step, step: Step) -> None:
        for child in children:
            self.add(child, treatment)
        self.steps.append(step)


def _opened(jax: Any, node: Any) -> Any:
    """A pytree is a dict of its children that have leaves, unless it stands for one array."""
    if hasattr(node, "__jax_array__") and len(leaves := jax.tree.leaves(node)) == 1:
        return leaves[0]
    children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    keyed = {jax.tree_util.keystr(path, simple=True): child for path, child in children}
    if len(keyed) != len(children):
        return [child for _, child in children]
    return {key: child for key, child in keyed.items() if jax.tree.leaves(child)}


def _exports_an_array(node: object) -> bool:
    return hasattr(node, "__dlpack__") or hasattr(node, "__cuda_array_interface__")


def _keys_of(node: Mapping[Any, Any]) -> tuple[Any, ...]:
    for key in node:
        if type(key) is not str and not _is_literal(key):
            raise TypeError(
                f"hoststream: a key is of type {type(key).__name__}; allowed: a str, an int, or a "
                "tuple of those"
            )
    return tuple(node)


def _is_literal(key: object) -> bool:
    return type(key) in (str, int) or (type(key) is tuple and all(map(_is_literal, key)))


@functools.lru_cache
def is_tree(kind: type) -> bool:
    return issubclass(kind, NOT_ARRAYS) or (
        dataclasses.is_dataclass(kind) and not _exports_an_array(kind)
    )


def leaf_steps(structure: Structure) -> list[Step]:
    return [step for step in structure if len(step) == 1]


def number_array(number: Any) -> np.ndarray[Any, Any]:
    array = np.asarray(number)
    if array.dtype.hasobject or array.itemsize > 8:
        raise ValueError(f"hoststream: the number {number!r} has more than 64 bits")
    return array


def _children_of(step: Step) -> int:
    if len(step) == 1 or step[0] == "constant":
        return 0
    return step[1] if isinstance(step[1], int) else len(step[1])


@functools.lru_cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)


def build(structure: Structure, leaves: Iterable[Any]) -> Any:
    made: list[Any] = []
    take = iter(leaves).__next__
    for step in structure:
        kind = step[0]
        if len(step) == 1:
            made.append(take()[()] if kind.startswith("number") else take())
        elif kind == "constant":
            made.append(step[1])
        else:
            start = len(made) - _children_of(step)
            made[start:] = [_node(step, made[start:])]
    return made[0]


def _node(step: Step, children: list[Any]) -> Any:
    if step[0] == "dict":
        return dict(zip(step[1], children, strict=True))
    if step[0] == "named":
        return _named_tuple(step[2], step[1])(*children)
    return children if step[0] == "list" else tuple(children)


def name_leaf(error: Exception, structure: Structure, number: int) -> None:
    """Adds to an error's message the keys that lead to the leaf with that number."""
    place = [at for at, step in enumerate(structure) if len(step) == 1][number]
    path, later_siblings = "", 0
    for step in structure[place + 1 :]:
        index = _children_of(step) - 1 - later_siblings
        if index < 0:
            later_siblings = -index
        else:
            key = index if isinstance(step[1], int) else step[1][index]
            path, later_siblings = (path if step[0] == "item" else f"[{key!r}]{path}"), 0
    if path:
        error.args = (f"{error} (at {path})",)
