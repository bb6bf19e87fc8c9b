"""What an executable of XLA's needs to know of a tap: the number of a site in xla.cpp."""

import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from hoststream import _core, _trees
from hoststream._arrays import OLDEST_JAX
from hoststream._errors import UsageError
from hoststream._leaves import require_summarizable
from hoststream._tap import Tap

CUSTOM_CALL = "hoststream_send"

if jax.__version_info__ < OLDEST_JAX:
    raise ImportError(f"hoststream: JAX is of release {jax.__version__}; allowed: 0.10.2 or later")
if not (_handlers := _core.xla_handlers()):
    raise ImportError(
        "hoststream: this build lacks JAX's sends; build it with Python 3.11 or later"
    )
for _platform, _handler in _handlers.items():
    jax.ffi.register_ffi_target(CUSTOM_CALL, _handler, platform=_platform)


class Target:
    """Stands for a tap in JAX's caches, which would otherwise keep the tap from ending."""

    def __init__(self, tap: Tap) -> None:
        self.platform, self._tap = "cuda" if tap._on_gpu else "cpu", weakref.ref(tap)
        self._sites: dict[object, int] = {}

    @staticmethod
    def of(tap: Tap) -> "Target":
        target: Target = vars(tap).get("_target") or vars(tap).setdefault("_target", Target(tap))
        return target

    def __repr__(self) -> str:
        return f"<{self.platform} tap>"

    def tap(self) -> Tap:
        if (tap := self._tap()) is None:
            raise UsageError("hoststream: JAX is compiling a send to a tap that no longer exists")
        return tap

    def require_platform(self, platform: str) -> None:
        if platform != self.platform:
            raise ValueError(
                f"hoststream: JAX runs this send on {platform!r}, and the tap has "
                f"backend={self.platform!r}. Give the tap the same backend, or move the arrays."
            )

    def site(self, name: object, structure: _trees.Structure, types: Sequence[Any]) -> int:
        """`types` have the dtype and the shape of each leaf."""
        forms = []
        for step, leaf in zip(_trees.leaf_steps(structure), types, strict=True):
            try:
                forms.append(_form_of(step, leaf))
            except TypeError as error:
                _trees.name_leaf(error, structure, len(forms))
                raise
        if (label := (name, structure, tuple(forms))) not in self._sites:
            self._sites[label] = self.tap()._xla_site(label)
        return self._sites[label]


def require_no_partial_sum(aval: Any) -> None:
    if aval.sharding.spec.unreduced or aval.manual_axis_type.unreduced:
        raise ValueError(
            "hoststream: the array holds a partial sum, which is no part of its value. Reduce it "
            "first, with jax.lax.psum or jax.reshard."
        )


def as_bytes(step: _trees.Step, array: np.ndarray[Any, Any]) -> tuple[_trees.Step, Any]:
    """JAX would narrow a value of the host's to 32 bits. So its step keeps its dtype and shape."""
    if array.dtype.kind not in "biufc":
        raise TypeError(f"hoststream: JAX has no dtype for {array.dtype}")
    described = " ".join([step[0], array.dtype.str, *map(str, array.shape)])
    return (described,), array.flatten().view(np.uint8)


def _form_of(step: _trees.Step, leaf: Any) -> tuple[np.dtype[Any], tuple[int, ...], str]:
    kind, *described = step[0].split()
    if described:
        leaf = np.broadcast_to(np.zeros((), described[0]), tuple(map(int, described[1:])))
    if not isinstance(leaf.dtype, np.dtype):
        raise TypeError(f"hoststream: NumPy has no dtype for {leaf.dtype}; send its key_data")
    if leaf.dtype.itemsize == 0 or (
        leaf.dtype != bool and jax.dtypes.itemsize_bits(leaf.dtype) < 8
    ):
        raise TypeError(f"hoststream: XLA gives {leaf.dtype} less than a byte; convert it first")
    if kind == "summary":
        require_summarizable(leaf.dtype)
    return leaf.dtype, tuple(leaf.shape), "summary" if kind == "summary" else "array"
