"""Finds out where the elements of another library's array lie, and which stream writes them."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hoststream import _core
from hoststream._tensor_memory import protect
from hoststream._trees import NUMBERS

CurrentStream = Callable[[], int]
# The address, the dtype, the shape, the strides in bytes or None for row-major order, the stream,
# what gives the library's current stream, and what must stay alive until the stream has passed.
# It is a plain tuple, since one is made for each send.
Elements = tuple[
    int, np.dtype[Any], tuple[int, ...], Sequence[int] | None, int, CurrentStream | None, object
]

OLDEST_JAX = 0, 10, 2
_has_xla = bool(_core.xla_handlers())
_LEGACY_STREAM = 1  # DLPack does not allow 0 for it.
_DLPACK_PLACES = {1: "cpu", 2: "cuda", 3: "cpu", 13: "cuda"}
# NumPy's and ml_dtypes' names for each of DLPack's type codes, with a place for the number of bits.
_DLPACK_TYPES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_FLOAT8_KINDS = "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu"
_DLPACK_TYPES |= {code: f"float8_{kind}" for code, kind in enumerate(_FLOAT8_KINDS.split(), 7)}


@functools.lru_cache
def reader_for(kind: type) -> Callable[[Any, int | None, bool], Elements]:
    """It takes an array, the stream that the user has named if any, and whether the tap has CUDA.

    The libraries' own exports refuse some dtypes, a tensor that needs gradients, or a capture.
    """
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and issubclass(kind, torch.Tensor):
        return _of_tensor if kind in (torch.Tensor, torch.nn.Parameter) else _of_tensor_subclass
    if cupy is not None and issubclass(kind, cupy.ndarray):
        return _of_cupy
    return _of_numpy if issubclass(kind, np.ndarray) else _of_other


def belong_to_jax(leaves: list[Any], follows_jax: bool) -> bool:
    """True if JAX should send them. Values of the host's keep their place among JAX's sends."""
    jax = sys.modules.get("jax")
    if jax is None or not _has_xla or jax.__version_info__ < OLDEST_JAX:
        return False
    first: Any = type(leaves[0]) if leaves else object
    if reader_for(first) is _of_tensor:  # The other tests are slow.
        return False
    if any(isinstance(leaf, jax.Array) for leaf in leaves):
        return True
    if not all(
        isinstance(leaf, NUMBERS) or (type(leaf) is np.ndarray and leaf.dtype.kind in "biufc")
        for leaf in leaves
    ):
        return False
    return follows_jax or not sys.modules["jax._src.core"].trace_state_clean()


def array_types() -> tuple[type, ...]:
    """Those that are most often sent."""
    torch = sys.modules.get("torch")
    return (np.ndarray,) if torch is None else (torch.Tensor, np.ndarray)


def current_stream() -> CurrentStream | None:
    """That of the library in use, for a send that has no array to go by."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and torch.cuda.is_initialized():
        return _current_in_torch(torch.cuda.current_device())
    return None if cupy is None else _current_in_cupy(cupy.cuda.get_device_id())


def local_part(tensor: Any) -> Any:
    """Of a DTensor, or of the result of a collective. It refuses other wrappers of tensors."""
    if hasattr(tensor, "placements"):
        for axis, placement in enumerate(tensor.placements):
            if placement.is_partial() and tensor.device_mesh.size(axis) > 1:
                raise ValueError(
                    "hoststream: the DTensor holds a partial result, so its local part is no part "
                    "of its value. Send its full_tensor(), which every rank must call."
                )
        tensor = tensor.to_local()
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor = tensor.trigger_wait()
    if hasattr(tensor, "__tensor_flatten__") and not tensor.is_nested:
        raise _only_wraps(tensor)
    return tensor


def _only_wraps(tensor: object) -> TypeError:
    return TypeError(f"hoststream: a {type(tensor).__name__} only wraps other tensors; send those")


def _of_tensor_subclass(tensor: Any, stream: int | None, on_gpu: bool) -> Elements:
    return _of_tensor(local_part(tensor), stream, on_gpu)


def _of_tensor(tensor: Any, stream: int | None, on_gpu: bool) -> Elements:
    if not (tensor.is_cuda if on_gpu else tensor.is_cpu):
        _require_place(tensor.device.type, on_gpu)
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise TypeError("hoststream: the tensor is sparse or nested; send its dense parts")
    if tensor.is_conj() or tensor.is_neg():
        return _of_lazy_view(tensor, stream, on_gpu)
    try:
        address = tensor.data_ptr()
    except RuntimeError as error:
        raise TypeError(
            "hoststream: the tensor has no memory of its own, as under torch.vmap or torch.func. "
            "Use hoststream.torch.send or summarize there."
        ) from error
    dtype = _dtype_of_torch(tensor.dtype)
    if address == tensor.storage_offset() * dtype.itemsize and tensor.numel():
        raise _only_wraps(tensor)
    strides = None if tensor.is_contiguous() else [s * dtype.itemsize for s in tensor.stride()]
    if not on_gpu:
        return address, dtype, tensor.shape, strides, stream or 0, None, None
    current = _current_in_torch(device := tensor.get_device())
    usual = current()
    if stream is not None and stream != usual:
        return address, dtype, tensor.shape, strides, stream, current, tensor.untyped_storage()
    return address, dtype, tensor.shape, strides, usual, current, protect(tensor, device, usual)


def _of_lazy_view(tensor: Any, stream: int | None, on_gpu: bool) -> Elements:
    """Its memory does not hold its values, and PyTorch computes those on its current stream."""
    if stream is not None:
        raise ValueError("hoststream: the tensor is a lazy view; call resolve_conj or resolve_neg")
    values = tensor.detach().resolve_conj().resolve_neg()
    return *_of_tensor(values, None, on_gpu)[:-1], values


def _of_cupy(array: Any, stream: int | None, on_gpu: bool) -> Elements:
    _require_place("cuda", on_gpu)
    current = _current_in_cupy(array.device.id)
    stream = current() if stream is None else stream
    return array.data.ptr, array.dtype, array.shape, array.strides, stream, current, array


@functools.cache
def _current_in_torch(device: int) -> CurrentStream:
    return functools.partial(sys.modules["torch"]._C._cuda_getCurrentRawStream, device)


@functools.cache
def _current_in_cupy(device: int) -> CurrentStream:
    return lambda: int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)


def _of_numpy(array: Any, stream: int | None, on_gpu: bool) -> Elements:
    _require_place("cpu", on_gpu)
    if type(array) is not np.ndarray:
        _require_no_mask(np.ma.is_masked(array))
    dtype = _with_bytes(array.dtype)
    return _core.address_of(array), dtype, array.shape, array.strides, stream or 0, None, None


def _of_other(array: Any, stream: int | None, on_gpu: bool) -> Elements:
    if hasattr(array, "__dlpack__"):
        return _of_dlpack(array, stream or 0, on_gpu)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        raise TypeError(
            f"hoststream: array is of type {type(array).__name__}; allowed: an object with "
            "__dlpack__ or __cuda_array_interface__, a real number, or a dict, list, tuple or "
            "dataclass of those"
        )
    _require_place("cuda", on_gpu)
    _require_no_mask(interface.get("mask") is not None)
    dtype, fields = np.dtype(interface["typestr"]), interface.get("descr") or []
    if dtype.kind == "V" and any(field[0] for field in fields):
        dtype = np.dtype(np.lib.format.descr_to_dtype(fields))
    if stream is None:
        stream = interface.get("stream")
    address, shape = interface["data"][0] or 0, tuple(interface["shape"])
    strides = interface.get("strides") or None
    return address, _with_bytes(dtype), shape, strides, stream or 0, None, array


def _of_dlpack(array: Any, stream: int, on_gpu: bool) -> Elements:
    kind = int(array.__dlpack_device__()[0])
    _require_place(_DLPACK_PLACES.get(kind, f"device type {kind}"), on_gpu)
    named = (stream or _LEGACY_STREAM) if on_gpu else None
    try:
        capsule = array.__dlpack__(stream=named, max_version=(1, 0))
    except TypeError:  # That is how a producer says that it predates version 1.
        capsule = array.__dlpack__(stream=named)
    address, code, bits, lanes, shape, strides, owner = _core.open_capsule(capsule)
    dtype = _dtype_of_dlpack(code, bits, lanes)
    return address, dtype, shape, [s * dtype.itemsize for s in strides], stream, None, owner


def _require_place(place: str, on_gpu: bool) -> None:
    if on_gpu and place != "cuda":
        raise ValueError(
            f"hoststream: the array is on {place!r}, and the tap sends from a CUDA device. Move "
            "the array there, or make the tap with backend='cpu'."
        )
    if not on_gpu and place != "cpu":
        raise ValueError(f"hoststream: the array is on {place!r}, and the tap has backend='cpu'")


def _require_no_mask(masked: bool) -> None:
    if masked:
        raise ValueError("hoststream: the array has a mask, which would be lost; send that apart")


def _with_bytes(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject or dtype.itemsize == 0:
        raise TypeError(f"hoststream: an array of {dtype} has no bytes that could be sent")
    return dtype


@functools.cache
def _dtype_of_torch(dtype: Any) -> np.dtype[Any]:
    return _dtype_named(str(dtype).removeprefix("torch."), dtype.itemsize)


@functools.cache
def _dtype_of_dlpack(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if code in _DLPACK_TYPES and lanes == 1 and bits % 8 == 0:
        return _dtype_named(_DLPACK_TYPES[code].format(bits), bits // 8)
    raise TypeError(
        f"hoststream: the array has DLPack's type {code}, with {lanes} x {bits} bits, which NumPy "
        "lacks; send a view of it as bytes"
    )


def _dtype_named(name: str, size: int) -> np.dtype[Any]:
    if name.startswith(("bfloat16", "float8")):
        try:
            importlib.import_module("ml_dtypes")  # It teaches NumPy these names.
        except ImportError as error:
            raise ImportError(
                f"hoststream: NumPy needs the package ml_dtypes for {name}; install that"
            ) from error
    if name in np.sctypeDict and np.dtype(name).itemsize == size:
        return np.dtype(name)
    raise TypeError(f"hoststream: NumPy has no dtype for {name}; send a view of it as integers")
