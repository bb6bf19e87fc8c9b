"""Turns what a caller writes or pushes into records.

NumPy would truncate, wrap, unmask or spread what does not fit, without a word. So we first check
that nothing is lost, except by rounding to a float.
"""

import array
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoststream._records import Shape, element_and_shape
from hoststream._times import changed_by_cast

_FLOAT_LIMITS = {size: float(np.finfo(f"f{size}").max) for size in (2, 4, 8)}
_NUMBERS = (int, float, complex)
_BUFFERS = (bytearray, memoryview, array.array)
_NOT_LISTS = (str, bytes, *_BUFFERS)


def contiguous_records(records: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """One record or many, side by side in memory."""
    element, shape = element_and_shape(dtype)
    _check(records, element, "")
    made = np.ascontiguousarray(records, element)
    if shape and made.size and made.shape[-len(shape) :] != shape:
        raise ValueError(
            f"hoststream: the records have shape {made.shape}, and each must have {shape}"
        )
    return made


def _check(given: Any, dtype: np.dtype[Any], field: str) -> Shape:
    """Raises unless each value fits `dtype`, and returns the shape of `given` as an array of it."""
    if isinstance(given, np.generic):
        if isinstance(given, np.timedelta64) and dtype.name.startswith("timedelta64["):
            _check_elements(np.asarray(given), dtype, field)
            return ()
        if isinstance(given, np.number | np.bool_):
            given = given.item()

    if isinstance(given, _NUMBERS) and dtype.kind in "biufc":
        fits = _number_fits(given, dtype)
    elif type(given) is np.ndarray and given.dtype == dtype:
        return given.shape
    elif isinstance(given, tuple) and dtype.names:
        if fits := len(given) == len(dtype.names):
            _check_order(getattr(given, "_fields", ()), dtype.names)
            for name, value in zip(dtype.names, given, strict=True):
                _check_field(value, dtype[name], name)
    elif isinstance(given, Sequence) and not isinstance(given, _NOT_LISTS):
        shape: Shape = ()
        for item in given:
            shape = _check(item, dtype, field)  # NumPy refuses items of different shapes.
        return (len(given), *shape)
    elif isinstance(given, str | bytes) and dtype.kind in "SU":
        fits = len(given) <= dtype.itemsize // (4 if dtype.kind == "U" else 1)
    else:
        return _check_array(given, dtype, field)
    if not fits:
        raise _misfit(given, dtype, field)
    return ()


def _check_field(given: Any, dtype: np.dtype[Any], field: str) -> None:
    if dtype.kind == "V" and not (dtype.names or dtype.shape) and _is_buffer(given):
        # Within a tuple, NumPy copies a buffer's bytes into a raw field.
        if (size := memoryview(given).nbytes) > dtype.itemsize:
            raise ValueError(f"hoststream: {size} bytes do not fit into {_place(dtype, field)}")
        return
    element, shape = element_and_shape(dtype)
    found = _check(given, element, field)
    if found and not shape and not isinstance(given, np.ndarray):  # NumPy takes [False] for True.
        raise _misfit(given, dtype, field)
    _check_shape(found, shape, field)


def _is_buffer(given: Any) -> bool:
    if type(given) is np.ndarray:
        return given.ndim > 0 and given.dtype.kind in "iuf"
    return isinstance(given, _BUFFERS)


def _check_order(given: Sequence[str], wanted: tuple[str, ...]) -> None:
    for source, name in zip(given, wanted, strict=False):
        if source != name and source in wanted:
            raise TypeError(
                f"hoststream: field {source!r} would land in {name!r}, since NumPy matches "
                f"fields by position; give them in the order {wanted}"
            )


def _number_fits(number: complex, dtype: np.dtype[Any]) -> bool:
    if dtype.kind not in "fc":
        return bool(np.array(number, dtype).item() == number)
    if dtype.kind == "c":
        part = np.dtype(dtype.char.lower())
        return _number_fits(number.real, part) and _number_fits(number.imag, part)
    if number.imag:
        return False
    if not _FLOAT_LIMITS.get(dtype.itemsize, math.inf) < abs(number) < math.inf:
        return True
    with np.errstate(over="ignore"):  # Just above the largest float, a number still rounds to it.
        return bool(np.isfinite(dtype.type(number.real)))


def _check_shape(found: Shape, wanted: Shape, field: str) -> None:
    """NumPy would repeat too few values. If they are enough, it refuses a wrong shape itself."""
    if found != wanted and math.prod(found) != math.prod(wanted):
        raise ValueError(
            f"hoststream: field {field!r} has shape {wanted}, and its value has shape {found}; "
            "give one value for each element"
        )


def _check_array(given: Any, dtype: np.dtype[Any], field: str) -> Shape:
    if dtype.kind in "mM":  # A frame gives all its columns one unit, whether or not they fit.
        for column in _columns(given):
            _check_array(column, dtype, field)
    values: NDArray[Any] = np.asanyarray(given)
    found = values.dtype
    if found.char in "bB" and dtype.kind in "SUV" and not dtype.names and dtype != "V1":
        raise TypeError(
            f"hoststream: each byte of the {type(given).__name__} would become a value of its own "
            f"in {_place(dtype, field)}; use bytes, or numpy.frombuffer(data, {dtype.str!r})"
        )
    safe = found.names == dtype.names and np.can_cast(found, dtype, "safe")
    if safe or given is np.ma.masked:  # That is a float, but its type is not what is wrong.
        _check_elements(values, dtype, field)
        return values.shape
    hint = "use astype, or a tuple for each record" if dtype.names else "use astype"
    raise TypeError(
        f"hoststream: the records are of {found}, which does not safely convert "
        f"to {_place(dtype, field)}; {hint}"
    )


def _columns(given: Any) -> Iterable[Any]:
    """Those of a frame of pandas, Polars or pyarrow. Anything else has none."""
    if not hasattr(type(given), "columns"):
        return ()
    if hasattr(given, "items"):
        return (column for _, column in given.items())
    columns: Iterable[Any] = getattr(given, "iter_columns", lambda: given.columns)()
    return columns


def _check_elements(values: NDArray[Any], dtype: np.dtype[Any], field: str) -> None:
    """Finds the losses in a cast that NumPy calls safe."""
    if dtype.names and values.dtype.names:
        _check_order(values.dtype.names, dtype.names)
        for source, name in zip(values.dtype.names, dtype.names, strict=True):
            element, shape = element_and_shape(dtype[name])
            _check_shape(element_and_shape(values.dtype[source])[1], shape, name)
            _check_elements(np.asanyarray(values[source]), element, name)
    elif isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(
            f"hoststream: a value for {_place(dtype, field)} is masked, and a record has no mask; "
            "use filled, or leave it out"
        )
    elif values.dtype.kind in "mM" and dtype.kind in "mM" and values.dtype != dtype:
        wrong = values[changed_by_cast(values, dtype)]
        if wrong.size:
            raise _misfit(wrong[0], dtype, field)


def _misfit(value: object, dtype: np.dtype[Any], field: str) -> ValueError:
    return ValueError(f"hoststream: {value!r} does not fit into {_place(dtype, field)}")


def _place(dtype: np.dtype[Any], field: str) -> str:
    return f"field {field!r} ({dtype})" if field else str(dtype)
