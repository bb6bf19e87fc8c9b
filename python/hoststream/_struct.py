"""Writes a record's C++ definition from its dtype, so that the two layouts cannot differ."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hoststream._records import record_dtype

_SCALARS = {
    "b1": "bool",
    "i1": "signed char",
    "i2": "short",
    "i4": "int",
    "i8": "long long",
    "u1": "unsigned char",
    "u2": "unsigned short",
    "u4": "unsigned int",
    "u8": "unsigned long long",
    "f2": "__half",
    "f4": "float",
    "f8": "double",
    "m8": "long long",
    "M8": "long long",
}
# The types of the package ml_dtypes that CUDA has too, with their headers.
_SMALL_FLOATS = {
    "bfloat16": ("__nv_bfloat16", "cuda_bf16.h"),
    "float8_e4m3fn": ("__nv_fp8_e4m3", "cuda_fp8.h"),
    "float8_e5m2": ("__nv_fp8_e5m2", "cuda_fp8.h"),
}
_STRINGS = {"S": ("char", 1), "V": ("unsigned char", 1), "U": ("char32_t", 4)}
_KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t
    while xor xor_eq NULL""".split()
)
# NVRTC has neither <cstddef> nor the other compilers' builtin.
_OFFSET_MACRO = """\
#ifdef __CUDACC_RTC__
#define HOSTSTREAM_OFFSET(type, member) __INTADDR__(&((type*)0)->member)
#else
#define HOSTSTREAM_OFFSET(type, member) __builtin_offsetof(type, member)
#endif"""
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def cuda_struct(name: str, dtype: DTypeLike) -> str:
    """C++ source that defines the type `name` with exactly the layout of `dtype`.

    Fields keep their order, so `name{a, b}` fills them; one whose name is a C++ keyword gets a
    trailing underscore. The source asserts the size and every offset.
    """
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name) or name in _KEYWORDS:
        raise ValueError(f"hoststream: name is {name!r}; allowed: a C++ identifier")
    if dtype is bytes:
        return f"#include <hoststream/message.hpp>\nusing {name} = hoststream::Message;\n"
    record = record_dtype(dtype)
    is_string = record.kind in _STRINGS and record.name not in _SMALL_FLOATS
    if record.names is None and (record.shape or is_string):
        record = np.dtype([("values", record)])  # A bare array cannot be passed by value.
    source = _Source()
    if (made := source.type_of(record, name).name) != name:
        source.lines.append(f"using {name} = {made};")
    return "\n".join([*source.includes, _OFFSET_MACRO, *source.lines, ""])


@dataclass(frozen=True)
class _Type:
    name: str
    alignment: int
    extents: tuple[int, ...] = ()


class _Source:
    def __init__(self) -> None:
        self.includes: set[str] = set()
        self.lines: list[str] = []
        self._structs: set[str] = set()

    def type_of(self, dtype: np.dtype[Any], name: str) -> _Type:
        """The C++ type for a dtype. If that takes a struct, it is defined as `name`."""
        if dtype.itemsize == 0:
            raise TypeError(f"hoststream: {name} has no bytes, which C++ does not allow")
        if dtype.shape:
            element = self.type_of(dtype.base, name)
            return _Type(element.name, element.alignment, dtype.shape + element.extents)
        if dtype.names:
            return self._struct(dtype, name)
        if dtype.name in _SMALL_FLOATS:
            small, header = _SMALL_FLOATS[dtype.name]
            self.includes.add(f"#include <{header}>")
            return _Type(small, dtype.itemsize)
        if dtype.kind == "c" and dtype.itemsize <= 16:
            part = f"f{dtype.itemsize // 2}"
            return self._struct(np.dtype([("real", part), ("imag", part)]), name)
        if dtype.kind in _STRINGS:
            character, size = _STRINGS[dtype.kind]
            return _Type(character, size, (dtype.itemsize // size,))
        scalar = _SCALARS.get(f"{dtype.kind}{dtype.itemsize}")
        if scalar is None:
            raise TypeError(f"hoststream: {name} is a {dtype}, for which CUDA has no type")
        if scalar == "__half":
            self.includes.add("#include <cuda_fp16.h>")
        return _Type(scalar, dtype.itemsize)

    def _struct(self, dtype: np.dtype[Any], name: str) -> _Type:
        while name in self._structs:
            name += "_"
        self._structs.add(name)
        assert dtype.names and dtype.fields
        members = [
            (member, self.type_of(dtype[field], f"{name}_{field}"), dtype.fields[field][1], field)
            for field, member in _member_names(dtype.names).items()
        ]
        alignment = max(kind.alignment for _, kind, _, _ in members)
        packed = dtype.itemsize % alignment != 0 or any(
            offset % kind.alignment for _, kind, offset, _ in members
        )

        body, end = [], 0
        for member, kind, offset, field in members:
            if offset < end:
                raise TypeError(
                    f"hoststream: field {field!r} overlaps or precedes the one before it"
                )
            body += _padding(end, offset, 1 if packed else kind.alignment)
            body.append(f"  {kind.name} {member}{''.join(f'[{n}]' for n in kind.extents)};")
            end = offset + dtype[field].itemsize
        body += _padding(end, dtype.itemsize, 1 if packed else alignment)

        definition = [f"struct {name} {{", *body, "};"]
        if packed:
            definition = ["#pragma pack(push, 1)", *definition, "#pragma pack(pop)"]
        self.lines += definition
        self.lines.append(f'static_assert(sizeof({name}) == {dtype.itemsize}, "size");')
        for member, _, offset, _ in members:
            self.lines.append(
                f'static_assert(HOSTSTREAM_OFFSET({name}, {member}) == {offset}, "offset");'
            )
        return _Type(name, 1 if packed else alignment)


def _member_names(fields: tuple[str, ...]) -> dict[str, str]:
    members: dict[str, str] = {}
    for field in fields:
        if not _IDENTIFIER.fullmatch(field):
            raise ValueError(f"hoststream: field {field!r} is not a C++ identifier; rename it")
        members[field] = field + "_" if field in _KEYWORDS else field
        if members[field] != field and members[field] in fields:
            raise ValueError(
                f"hoststream: field {field!r} is a C++ keyword, and {members[field]!r} is taken"
            )
    return members


def _padding(start: int, end: int, alignment: int) -> list[str]:
    """Fills a gap that alignment does not explain. Initializers skip bit-fields without a name."""
    if end == start + -start % alignment:
        return []
    return ["  unsigned char " + ", ".join([": 8"] * (end - start)) + ";"]
