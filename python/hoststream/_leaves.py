"""Describes the leaves of a tree to the tap's bindings."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from hoststream import _core, _trees
from hoststream._arrays import CurrentStream, current_stream, reader_for

require_summarizable = functools.lru_cache(_core.require_summarizable)


class Leaves:
    """Where the leaves lie, and on which stream. It keeps the values of numbers alive."""

    def __init__(
        self, leaves: Sequence[Any], structure: _trees.Structure, stream: int | None, on_gpu: bool
    ) -> None:
        self.forms: list[tuple[np.dtype[Any], tuple[int, ...], str]] = []
        self.places: list[tuple[int, Sequence[int] | None]] = []
        self.sources: list[object] = []
        self.current_streams: set[CurrentStream] = set()
        self._numbers: list[object] = []
        self._streams: set[int] = set()
        for leaf, step in zip(leaves, _trees.leaf_steps(structure), strict=True):
            try:
                if step == _trees.NUMBER and isinstance(leaf, _trees.NUMBERS):
                    self._add_number(leaf)
                else:  # Compiled code has made arrays of its numbers.
                    self._add_array(leaf, step == _trees.SUMMARY, stream, on_gpu)
            except (TypeError, ValueError) as error:
                _trees.name_leaf(error, structure, len(self.forms))
                raise
        if len(self._streams) > 1:
            raise ValueError(
                "hoststream: the tree's arrays belong to different streams. Name one on which all "
                "are ready, or send them apart."
            )
        if stream is None and not self._streams and on_gpu and (current := current_stream()):
            self.current_streams.add(current)
            stream = current()
        self.stream = self._streams.pop() if self._streams else stream or 0

    def _add_number(self, number: object) -> None:
        self._numbers.append(array := _trees.number_array(number))
        self.forms.append((array.dtype, (), "value"))
        self.places.append((_core.address_of(array), None))

    def _add_array(self, array: Any, summarized: bool, stream: int | None, on_gpu: bool) -> None:
        kind: Any = type(array)
        found = reader_for(kind)(array, stream, on_gpu)
        address, dtype, shape, strides, handle, current, source = found
        if summarized:
            require_summarizable(dtype)
        self.forms.append((dtype, shape, "summary" if summarized else "array"))
        self.places.append((address, strides))
        self.sources.append(source)
        self._streams.add(0 if handle == 1 else handle)  # Both are the default stream.
        if current is not None:
            self.current_streams.add(current)
