"""Finds the dates and durations that another unit cannot hold. NumPy would wrap or floor them."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_TICKS = 2**63 - 1
_NAT = -(2**63)
# Years and months have NumPy's average lengths, which serve only to compare them with each other.
_SECONDS: dict[str, int | Fraction] = {
    **{"Y": 31556952, "M": 2629746, "W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1},
    **{f"{prefix}s": Fraction(1, 1000**n) for n, prefix in enumerate("munpfa", 1)},
}


def changed_by_cast(times: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """Marks the times that would be other times after a cast to `dtype`."""
    unit, count = np.datetime_data(times.dtype)
    to_unit, to_count = np.datetime_data(dtype)
    if "generic" in (unit, to_unit):
        return np.zeros(times.shape, bool)
    if times.dtype.kind == "M" and unit in ("Y", "M") and to_unit not in ("Y", "M"):
        # Months differ in length, so these go by days. NumPy divides by `to_count` only at the end.
        days = times.astype("M8[D]")
        return (
            _changed_by_scaling(times, Fraction(366 * count))
            | changed_by_cast(days, np.dtype(f"M8[{to_unit}]"))
            | changed_by_cast(days, dtype)
        )
    step = Fraction(_SECONDS[unit] * count, _SECONDS[to_unit] * to_count)
    return _changed_by_scaling(times, step)


def _changed_by_scaling(times: NDArray[Any], step: Fraction) -> NDArray[np.bool_]:
    ticks = times.astype(np.int64)
    changed = np.abs(ticks) > _MOST_TICKS // step.numerator
    if step.denominator > 1:
        changed |= ticks % step.denominator != 0
        # To round down, NumPy first subtracts the divisor less one from a negative time.
        changed |= ticks < -((_MOST_TICKS + 2 - step.denominator) // step.numerator)
    return changed & (ticks != _NAT)  # type: ignore[no-any-return]
