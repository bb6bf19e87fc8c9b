"""Tap: arrays from any stream or graph, with no kernel of the user's."""

import importlib
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from hoststream import _core, _pulling, _trees
from hoststream._arrays import CurrentStream, array_types, belong_to_jax, reader_for
from hoststream._leaves import Leaves
from hoststream._results import Stats
from hoststream._streams import handle_of

_taps: weakref.WeakSet["Tap"] = weakref.WeakSet()
_set_ups: list[Callable[["Tap"], object]] = []


def for_every_tap(set_up: Callable[["Tap"], object]) -> None:
    """Calls `set_up` with each tap that exists, and with each that is made later."""
    _set_ups.append(set_up)
    for tap in list(_taps):
        set_up(tap)


def _torch_compiles() -> bool:
    return "hoststream.torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


class Tap(_core.Tap):
    """Carries named arrays from CUDA streams and graphs to Python, in the order of sending.

    A batch, as `receive`, `views` and a loop give it, is one name with a NumPy array of the shape
    and dtype that were sent, or with a tree of those. Any thread may call any method. It ends as a
    Channel does.
    """

    _route: Any  # It belongs to hoststream.torch.
    _current_streams: set[CurrentStream]
    _ends_with_block: ExitStack

    if not TYPE_CHECKING:  # Type checkers are to see the options' names.

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self._current_streams, self._ends_with_block = set(), ExitStack()
            _taps.add(self)
            for set_up in _set_ups:
                set_up(self)

    __iter__ = _pulling.batches
    __aiter__ = _pulling.batches_in_a_loop

    def send(self, array: Any, name: str = "", *, stream: object = None) -> None:
        """Puts a copy of `array` on a stream, and returns without waiting. It may be captured.

        `array` is anything with DLPack or the CUDA array interface. By default the stream is the
        current one of PyTorch or CuPy for their arrays, and else the one that the array names or
        the default one. Once the stream has passed the copy, the array may change.

        It may also be a tree: dicts, lists, tuples and dataclasses of arrays and numbers. That
        takes one launch, and arrives as one item of the same shape.
        """
        kind: Any = type(array)
        by_framework = _torch_compiles() or (
            "jax" in sys.modules and belong_to_jax([array], "_target" in vars(self))
        )
        if by_framework or _trees.is_tree(kind) or not isinstance(name, str):
            return self._send_flattened(array, _trees.ARRAY, name, stream)
        self._send_array(array, name, None if stream is None else handle_of(stream))

    def _send_array(self, array: Any, name: str, stream: int | None = None) -> None:
        kind: Any = type(array)
        found = reader_for(kind)(array, stream, on_gpu := self._on_gpu)
        address, dtype, shape, strides, handle, current, source = found
        if current is not None:
            self._current_streams.add(current)
        self._send((name, dtype, shape), address, strides, handle, source if on_gpu else None)

    def summarize(self, tree: Any, name: str = "", *, stream: object = None) -> None:
        """Does what `send` does, but each array is read once where it lies, and arrives as a
        Summary. So it may be of any size."""
        self._send_flattened(tree, _trees.SUMMARY, name, stream)

    def _send_flattened(self, tree: Any, treatment: _trees.Step, name: str, stream: object) -> None:
        if stream is None and _torch_compiles():
            sys.modules["hoststream.torch"]._send_tree(self, tree, treatment, name)
            return
        flat = _trees.Flat(array_types(), sys.modules.get("jax"))
        flat.add_root(tree, treatment, name)
        if stream is None and belong_to_jax(flat.leaves, "_target" in vars(self)):
            jax: Any = importlib.import_module("hoststream.jax")
            (jax.send if treatment == _trees.ARRAY else jax.summarize)(self, tree, name)
            return
        handle = None if stream is None else handle_of(stream)
        self._send_leaves(flat.leaves, tuple(flat.steps), name, handle)

    def _send_leaves(
        self,
        leaves: Sequence[Any],
        structure: _trees.Structure,
        name: str,
        stream: int | None = None,
    ) -> None:
        found = Leaves(leaves, structure, stream, on_gpu := self._on_gpu)
        self._current_streams |= found.current_streams
        label = name, structure, tuple(found.forms)
        self._send_tree(label, found.places, found.stream, found.sources if on_gpu else None)

    def drain(self, *streams: object, timeout: float | None = None) -> None:
        """Waits until all that the work now queued on `streams` sends is handled or counted.

        Without a stream, it takes the current one of PyTorch or CuPy, if the tap has sent their
        arrays, and else the default one.
        """
        if not streams and self._on_gpu:
            streams = tuple(current() for current in self._current_streams.copy()) or (0,)
        super().drain(*streams, timeout=timeout)
        self._tidy()

    def finish(self, *streams: object, timeout: float | None = None) -> Stats:
        """Closes, waits for the end, and returns the final counts or raises the failure."""
        stats = super().finish(*streams, timeout=timeout)
        self._tidy()
        return stats

    def __exit__(self, *error: object) -> None:
        with self._ends_with_block:
            super().__exit__(*error)
        self._tidy()
