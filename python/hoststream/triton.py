"""Pushing from Triton kernels: `push`, `push_relaxed`, `stop_requested` and `paused`.

It needs Triton 3.6 or later. The claim, the commit, the packet and the stop flag are the C++
protocol's own code, which triton_protocol.cu turns into PTX. Only ranking the records and packing
their fields is written here.

Under torch.compile, Inductor copies the source of these functions and the repr of their constants
into one string. So each constant is a number or a string without line breaks, and so is a layout.
"""

import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.typing import DTypeLike

from hoststream._triton_tuning import mute_trial_runs

__all__ = [
    "CANCELLED",
    "DROPPED",
    "OK",
    "layout",
    "paused",
    "push",
    "push_relaxed",
    "stop_requested",
]

OK = tl.constexpr(0)
DROPPED = tl.constexpr(1)
CANCELLED = tl.constexpr(2)


def _spliceable(kernel: str) -> tl.constexpr:
    """The body of one kernel of triton_protocol.cu, as inline assembly."""
    source = files("hoststream") / "triton_protocol.ptx"
    if not source.is_file():
        raise ImportError(
            "hoststream was built without the CUDA Toolkit; put nvcc on PATH and install it again"
        )
    body = source.read_text().split(f".entry {kernel}(")[1].split("\n{", 1)[1].split("\n}\n")[0]
    body = re.sub(r"//.*", "", body).replace("$L_", "L_").replace("ret;", "bra END;")
    # Under their own names, its registers would hide those that hold the operands.
    body = re.sub(r"%(p|rs|r|rd|f|fd)(?=[<\d])", r"hoststream_\1", body)
    # LLVM does not know that assembly holds barriers, and may copy it into divergent branches.
    body = re.sub(r"\bbar\.(sync|red)", r"barrier.\1", body)
    return tl.constexpr(" ".join(["{", *body.replace("OPERAND", "$").split(), "END: }"]))


_CLAIM = _spliceable("claim_records")
_COMMIT = _spliceable("commit_records")
_PUSH_ONE_RELAXED = _spliceable("push_one_relaxed")
_REFUSE_CLUSTERS = _spliceable("refuse_clusters")
_ASK_FOR_STOP = _spliceable("ask_for_stop")
_ASK_WHETHER_PAUSED = _spliceable("ask_whether_paused")

# The types of the package ml_dtypes that Triton has too.
_SMALL_FLOATS = {"bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"}


def _leaves(dtype: np.dtype[Any], offset: int) -> Iterator[str]:
    """Each field as its offset and Triton's name for its type, such as "8:fp32"."""
    if dtype.fields and dtype.names:
        for name in dtype.names:
            yield from _leaves(dtype.fields[name][0], offset + dtype.fields[name][1])
    elif dtype.subdtype:
        for start in range(0, dtype.itemsize, dtype.base.itemsize):
            yield from _leaves(dtype.base, offset + start)
    elif dtype.name in _SMALL_FLOATS:
        yield f"{offset}:{_SMALL_FLOATS[dtype.name]}"
    elif dtype.kind in "biuf" and dtype.isnative and dtype.itemsize <= 8:
        yield f"{offset}:{tl.int1 if dtype.kind == 'b' else getattr(tl, dtype.name)}"
    else:
        raise TypeError(f"Triton cannot push a field of type {dtype}; use bool, integers or floats")


def layout(dtype: DTypeLike) -> tl.constexpr:
    """What `push` needs to know of a channel's dtype. Keep it in a global or a constexpr."""
    mute_trial_runs()  # No kernel pushes without a layout, and by now PyTorch may be imported.
    record = np.dtype(dtype)
    fields = tuple(_leaves(record, 0))
    if not fields:
        raise ValueError(f"the dtype {record} has no fields to push")
    return tl.constexpr(" ".join([str(record.itemsize), *fields]))


@triton.constexpr_function
def _record_bytes(layout: str) -> int:
    return int(layout.split()[0])


@triton.constexpr_function
def _field_count(layout: str) -> int:
    return len(layout.split()) - 1


@triton.constexpr_function
def _field_offset(layout: str, index: int) -> int:
    return int(layout.split()[1 + index].split(":")[0])


@triton.constexpr_function
def _field_type(layout: str, index: int) -> tl.dtype:
    return tl.dtype(layout.split()[1 + index].split(":")[1])


@triton.constexpr_function
def _store_of(unit: int) -> str:
    """Assembly that stores `unit` bytes, unless their address is 0."""
    stored = "v2.u64 [$1], {$2, $3}" if unit == 16 else f"u{8 * unit} [$1], $2"
    return f"{{ .reg .pred p; setp.ne.u64 p, $1, 0; @p st.global.{stored}; mov.u64 $0, 0; }}"


@triton.constexpr_function
def _bits_of(kind: tl.dtype) -> tl.dtype:
    return tl.dtype(f"uint{max(8, kind.primitive_bitwidth)}")


@triton.constexpr_function
def _stands_in_for(kind: tl.dtype, given: tl.dtype) -> bool:
    """True for an integer field that was surely meant to carry the bits of a small float."""
    same_size = kind.primitive_bitwidth == given.primitive_bitwidth
    return bool(kind.is_int() and same_size and (given.is_bf16() or given.is_fp8()))


@triton.jit
def _writer(handle: tl.tensor) -> tl.tensor:
    """The handle as an integer, whether it is one or lies in a tensor."""
    value = tl.core.to_tensor(handle)
    if value.dtype.is_ptr():
        tl.static_assert(value.dtype.element_ty.is_int64(), "a handle's tensor must be of int64")
        writer = tl.load(value).to(tl.uint64)
    else:
        writer = value.to(tl.uint64)
    return writer


@triton.jit
def _merge(
    word: tl.tensor,
    first: tl.constexpr,
    layout: tl.constexpr,
    index: tl.constexpr,
    value: tl.tensor,
) -> tl.tensor:
    """Adds the part of a field that lies in the 8 bytes from `first` on."""
    kind: tl.constexpr = _field_type(layout, index)
    unsigned: tl.constexpr = _bits_of(kind)
    shift: tl.constexpr = 8 * (_field_offset(layout, index) - first)
    tl.static_assert(
        not _stands_in_for(kind, tl.core.to_tensor(value).dtype),
        "a bfloat16 or float8 would be rounded to an integer field. Give the field its type from "
        "ml_dtypes, or cast the value yourself.",
    )
    if shift < 64 and shift + unsigned.primitive_bitwidth > 0:
        bits = tl.cast(value, kind).to(unsigned, bitcast=kind != tl.int1).to(tl.uint64)
        word = word | (bits << shift if shift >= 0 else bits >> -shift)
    return word


@triton.jit
def _word(layout: tl.constexpr, fields: tl.tuple, first: tl.constexpr) -> tl.tensor:
    word = tl.zeros([1], tl.uint64)
    for index in tl.static_range(len(fields)):
        word = _merge(word, first, layout, index, fields[index])
    return word


@triton.jit
def _chosen_word(
    layout: tl.constexpr, fields: tl.tuple, first: tl.constexpr, chosen: tl.tensor
) -> tl.tensor:
    """The 8 bytes from `first` on of the only record that is chosen."""
    word = tl.cast(0, tl.uint64)
    if first < _record_bytes(layout):
        word = tl.sum(tl.where(chosen != 0, _word(layout, fields, first), word), 0)
    return word


@triton.jit
def _publish(
    handle: tl.tensor,
    layout: tl.constexpr,
    fields: tl.tuple,
    mask: tl.tensor,
    relaxed: tl.constexpr,
) -> tl.tensor:
    tl.static_assert(len(fields) == _field_count(layout), "push needs one tensor for each field")
    record_bytes: tl.constexpr = _record_bytes(layout)
    unit: tl.constexpr = min(record_bytes & -record_bytes, 16)  # What one instruction stores.
    chosen = tl.zeros([1], tl.int32) + tl.cast(mask, tl.int1)
    for index in tl.static_range(len(fields)):
        chosen, _ = tl.broadcast(chosen, tl.core.to_tensor(fields[index]))
    tl.static_assert(len(chosen.shape) == 1, "push takes 1-D tensors; use tl.ravel")
    rank = (tl.cumsum(chosen, 0) - 1).to(tl.uint64)
    total = tl.sum(chosen, 0).to(tl.uint64)
    programs = tl.num_programs(0).to(tl.uint64)
    writer = tl.inline_asm_elementwise(
        _REFUSE_CLUSTERS, "=l,l,l", [_writer(handle), programs], tl.uint64, False, 1
    )
    size = tl.cast(record_bytes, tl.uint64)
    results = tl.zeros_like(chosen)
    done = tl.cast(0, tl.uint64)
    if relaxed and record_bytes <= 96:  # noqa: SIM102 (only this condition is known when compiling)
        if total == 1:
            tl.debug_barrier()  # As below.
            answer = tl.inline_asm_elementwise(
                _PUSH_ONE_RELAXED,
                "=l,l,l,l,l,l,l,l,l,l,l,l,l,l,l",
                [
                    writer,
                    size,
                    _chosen_word(layout, fields, 0, chosen),
                    _chosen_word(layout, fields, 8, chosen),
                    _chosen_word(layout, fields, 16, chosen),
                    _chosen_word(layout, fields, 24, chosen),
                    _chosen_word(layout, fields, 32, chosen),
                    _chosen_word(layout, fields, 40, chosen),
                    _chosen_word(layout, fields, 48, chosen),
                    _chosen_word(layout, fields, 56, chosen),
                    _chosen_word(layout, fields, 64, chosen),
                    _chosen_word(layout, fields, 72, chosen),
                    _chosen_word(layout, fields, 80, chosen),
                    _chosen_word(layout, fields, 88, chosen),
                ],
                tl.uint64,
                False,
                1,
            )
            results = chosen * answer.to(tl.int32)
            done = total
    while done < total:  # More than once, if the ring is smaller than the block.
        tl.debug_barrier()  # Keeps LLVM from making a copy of this loop for each value of the mask.
        result, count, cursor, first, ring, capacity = tl.inline_asm_elementwise(
            _CLAIM,
            "=l,=l,=l,=l,=l,=l,l,l,l",
            [writer, size, total - done],
            (tl.uint64,) * 6,
            False,
            1,
        )
        claimed = (chosen != 0) & (rank - done < count)
        if result == OK:
            slot = ring + ((first + rank - done) & (capacity - 1)) * size
            for start in tl.static_range(0, record_bytes, unit):
                operands = [
                    tl.where(claimed, slot + start, 0),
                    _word(layout, fields, start),
                    _word(layout, fields, start + 8),
                ]
                tl.inline_asm_elementwise(
                    _store_of(unit), "=l,l,l,l", operands, tl.uint64, False, 1
                )
            tl.inline_asm_elementwise(
                _COMMIT, "=l,l,l,l,l", [writer, size, cursor, count], tl.uint64, False, 1
            )
        results = tl.where(claimed, result.to(tl.int32), results)
        done += count
    return results


@triton.jit
def push(
    handle: tl.tensor, layout: tl.constexpr, fields: tl.tuple, mask: tl.tensor = True
) -> tl.tensor:
    """Publishes the records for which `mask` is true, in order, before it returns.

    `fields` is a tuple with a 1-D tensor or a scalar for each field of the layout, which is cast to
    the field's type. Gives OK, DROPPED or CANCELLED for each record, and OK where `mask` is false.
    """
    return _publish(handle, layout, fields, mask, False)


@triton.jit
def push_relaxed(
    handle: tl.tensor, layout: tl.constexpr, fields: tl.tuple, mask: tl.tensor = True
) -> tl.tensor:
    """Publishes records as `push` does, and in order with it, but is no release.

    The host is promised only the records, and not what the program has stored before. That saves a
    fence when a call has one record, of up to 96 bytes.
    """
    return _publish(handle, layout, fields, mask, True)


@triton.jit
def stop_requested(handle: tl.tensor) -> tl.tensor:
    """One answer for the whole program: true soon after a stop, a cancel or a slice's end."""
    writer = _writer(handle)
    return tl.inline_asm_elementwise(_ASK_FOR_STOP, "=l,l", [writer], tl.uint64, False, 1) != 0


@triton.jit
def paused(handle: tl.tensor) -> tl.tensor:
    """After `stop_requested`: true if only a slice has ended, and a Resident will launch again."""
    writer = _writer(handle)
    answer = tl.inline_asm_elementwise(_ASK_WHETHER_PAUSED, "=l,l", [writer], tl.uint64, False, 1)
    return answer != 0
