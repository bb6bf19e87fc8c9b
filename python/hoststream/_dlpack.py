"""Reads a DLPack capsule. The structs are those of dlpack.h, version 1."""

import ctypes
from ctypes import POINTER, Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
# NumPy's and ml_dtypes' names for each type code, with a place for the number of bits.
_TYPE_NAMES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class Tensor(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),  # In elements. They may be null for a contiguous tensor.
        ("byte_offset", ctypes.c_uint64),
    ]

    def type_name(self) -> str:
        if self.code in _TYPE_NAMES and self.lanes == 1 and self.bits % 8 == 0:
            return _TYPE_NAMES[self.code].format(self.bits)
        raise TypeError(
            f"hoststream: the array has DLPack's type {self.code}, with {self.lanes} x {self.bits} "
            "bits, which NumPy lacks; send a view of it as bytes"
        )


class _Versioned(Structure):
    _fields_ = [
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_content_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Any, stream: int | None) -> tuple[Tensor, object]:
    """Gives the array's tensor, and the capsule that keeps it valid and frees it afterwards."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # That is how a producer says that it predates version 1.
        capsule = array.__dlpack__(stream=stream)
    name = _name_of(capsule)
    content = _content_of(capsule, name)
    if name == b"dltensor":
        return Tensor.from_address(content), capsule
    if name == b"dltensor_versioned" and (versioned := _Versioned.from_address(content)).major == 1:
        return versioned.tensor, capsule
    raise TypeError(f"hoststream: __dlpack__ gave a capsule {name!r} that is not of version 0 or 1")
