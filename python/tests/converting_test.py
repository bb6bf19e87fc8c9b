"""`write` and `push` store the values that they are given, or refuse them all and say why."""

import array
import itertools
from collections import deque, namedtuple

import numpy as np
import pytest
from numpy import datetime64 as date
from numpy import timedelta64 as duration
from support import HIT, channel, feed

TRIPLE = [("n", "i4"), ("v", "i4", 3)]
SQUARE = [("m", "i4", (2, 2))]
STAMPED = [("at", "M8[ns]"), ("n", "i4")]
POINT = [("x", "i4"), ("y", "i4")]
RAW = [("n", "i4"), ("p", "V4")]
HALF_MASKED = np.ma.array([1, 2], "i4", mask=[False, True])
MASKED_POINTS = np.ma.array([(1, 2), (3, 4)], POINT, mask=[(0, 0), (0, 1)])


def written(dtype, records):
    with feed(dtype, capacity_bytes=4096) as source:
        try:
            source.write(records)
        except Exception:
            assert source.stats().written == 0
            raise
        return source.read(100)


def pushed(dtype, records):
    with channel(dtype, capacity_bytes=4096) as out:
        try:
            out.push(records)
        except Exception:
            out.close()
            assert list(out) == []
            raise
        out.close()
        return np.concatenate(list(out))


REFUSED = [
    # Other kinds.
    (HIT, np.zeros(4), "safely"),
    (HIT, np.zeros(4, [("a", "u8"), ("b", "f4")]), "safely"),
    ("f4", np.zeros(4), "safely"),
    ("f4", None, "safely"),
    ("u1", [np.array([300, -1])], "safely"),
    ("u8,f4", [[7, 0.5]], "safely"),
    ("S4", bytearray(b"ab"), "each byte"),
    ("V2", [memoryview(b"ab")], "each byte"),
    ("V4", np.frombuffer(b"abcd", "u1"), "each byte"),
    ("S4", array.array("b", b"ab"), "each byte"),
    (RAW, (1, bytearray(b"abcde")), "5 bytes do not fit"),
    (RAW, (1, np.zeros(2, "i4")), "8 bytes do not fit"),
    (POINT, [namedtuple("Row", "y x")(1, 2)], "'y' would land in 'x'"),
    ([("p", POINT)], np.zeros(1, [("p", POINT[::-1])]), "'y' would land in 'x'"),
    # Numbers and text.
    ("i4", [1.9, 2.5], "1.9 does not fit"),
    ("u1", np.int64(300), "300"),
    ("S2", [b"abcdef"], "does not fit"),
    ("u8,f4", [(7.5, 0.5)], "7.5 does not fit into field 'f0'"),
    ("u8,f4", (7,), "does not fit"),
    ("f4", [1.0, 1e39], "does not fit into float32"),
    ("f2", -65520, "does not fit into float16"),
    ("c8", 1e39j, "does not fit into complex64"),
    ("f4", np.complex64(1 + 2j), "does not fit into float32"),
    # Masks.
    ("i4", HALF_MASKED, "masked"),
    ("i8", [HALF_MASKED], "masked"),
    ("i4", deque([HALF_MASKED]), "masked"),
    ("i4", list(HALF_MASKED), "masked"),
    ("f8", np.ma.masked, "masked"),
    (("i4", 2), HALF_MASKED, "masked"),
    (POINT, MASKED_POINTS, "'y'.* masked"),
    (POINT, MASKED_POINTS[1], "'y'.* masked"),
    (POINT, (1, np.ma.masked), "'y'.* masked"),
    (SQUARE, ([[1, 2], HALF_MASKED],), "'m'.* masked"),
    # Times.
    ("M8[ns]", date("9999-12-31"), "9999-12-31.* does not fit"),
    ("M8[ns]", np.array(["2020-01-01", "1677-09-21"], "M8[D]"), "1677-09-21"),
    ("M8[ns]", np.array(["2262-04-11T23:47:17"], ">M8[s]"), "2262"),
    ("M8[ns]", [date("2020-01-01T00:00:00.000000001"), date("2263")], "2263"),
    ("M8[ps]", date("1969"), "1969"),
    ("M8[10ns]", date("2500"), "2500"),
    ("M8[D]", np.array([2**62], "M8[Y]"), "does not fit"),
    ("M8[M]", np.array([2**62], "M8[Y]"), "does not fit"),
    ("M8[W]", date("1971"), "1971"),
    ("m8[ns]", np.array([300 * 365], "m8[D]"), "109500"),
    ("m8[ns]", np.array([-(2**62)], "m8[2ns]"), "does not fit"),  # It would become NaT.
    ("m8[ns]", duration(10**15, "D"), "does not fit"),
    ("m8[us]", duration(5, "ns"), "does not fit"),
    ("m8[us]", duration(-(2**63) + 808, "ns"), "does not fit"),  # It would change its sign.
    ("m8", duration(5, "s"), "safely"),
    (STAMPED, (date("9999-12-31"), 1), "field 'at'"),
    (STAMPED, np.array([("9999-12-31", 1)], [("at", "M8[s]"), ("n", "i4")]), "field 'at'"),
    ([("t", "m8[ns]", 2)], np.array([([0, 2**62],)], [("t", "m8[s]", 2)]), "field 't'"),
    # Shapes.
    (TRIPLE, (1, 5), r"'v' has shape \(3,\), and its value has shape \(\)"),
    (TRIPLE, [(1, [1, 2, 3]), (1, [5])], "'v' has shape"),
    (TRIPLE, (1, np.int32(5)), "'v' has shape"),
    (TRIPLE, np.zeros(3, [("n", "i4"), ("v", "i4")]), "'v' has shape"),
    (TRIPLE, np.zeros(1, [("n", "i4"), ("v", "i4")])[0], "'v' has shape"),
    ("?,i4", ([False], 1), "does not fit into field 'f0'"),
    (SQUARE, ([1, 2],), "'m' has shape"),
    (SQUARE, ([[1], [2]],), "'m' has shape"),
    (SQUARE, ([1, 2, 3, 4],), "shape"),
    (SQUARE, ([3, [1, 2]],), "sequence"),
    ([("s", "S2", 2)], (b"ab",), "'s' has shape"),
    ([("p", POINT, 2)], ((1, 2),), "'p' has shape"),
    ([("in", TRIPLE)], ((1, 5),), "'v' has shape"),
    ([("in", TRIPLE)], np.zeros(1, [("in", [("n", "i4"), ("v", "i4")])]), "'v' has shape"),
    (("f4", 3), 1.0, "shape"),
    (("f4", 3), np.zeros((3, 2), "f4"), "shape"),
]

# A dtype, the records, and the plain values that they must become.
KEPT = [
    ("i4", range(3), [0, 1, 2]),
    ("i4", (2.0, True, np.int64(3)), [2, 1, 3]),
    ("i8", deque([1, 2]), [1, 2]),
    ("i4", array.array("i", [1, 2]), [1, 2]),
    ("u1", bytearray(b"ab"), [97, 98]),
    ("V2", b"ab", [b"ab"]),
    ("V1", bytearray(b"ab"), [b"a", b"b"]),
    ("V2", np.frombuffer(bytearray(b"abcd"), "V2"), [b"ab", b"cd"]),
    (RAW, [(1, bytearray(b"abcd")), (2, memoryview(b"ab"))], [(1, b"abcd"), (2, b"ab")]),
    (
        RAW,
        [(1, array.array("B", b"abcd")), (2, np.frombuffer(b"efgh", "u1"))],
        [(1, b"abcd"), (2, b"efgh")],
    ),
    (POINT, [namedtuple("Row", "x y")(1, 2), namedtuple("Row", "a b")(3, 4)], [(1, 2), (3, 4)]),
    ("S2", ["a", b"bc"], [b"a", b"bc"]),
    ("f4", [0.1, np.inf, -np.inf, np.nan, 2**100], [0.1, np.inf, -np.inf, np.nan, 2.0**100]),
    ("f2", 65519, [65504]),
    ("c8", [1, 2j, complex(np.inf, 1)], [1, 2j, complex(np.inf, 1)]),
    ("i8", np.ma.array([1, 2], "i4", mask=False), [1, 2]),
    ("i4", HALF_MASKED.filled(0), [1, 0]),
    (POINT, MASKED_POINTS[:1], [(1, 2)]),
    (POINT, MASKED_POINTS[0], [(1, 2)]),
    (POINT, np.rec.array([(1, 2)], [("x", "i2"), ("y", "u1")]), [(1, 2)]),
    ([("p", POINT)], np.array([((1, 2),)], [("p", "i4,i4")]), [((1, 2),)]),
    ("M8[ns]", np.array(["1677-09-22", "2262-04-11"], "M8[D]"), ["1677-09-22", "2262-04-11"]),
    ("M8[ns]", [date("1678"), date("2262-04"), date("NaT")], ["1678", "2262-04", "NaT"]),
    ("M8[ns]", np.array(["NaT"], "M8[Y]"), ["NaT"]),
    ("M8[W]", date("1970"), ["1970-01-01"]),
    ("m8[ns]", [7, duration(8), duration(-1, "s"), duration("NaT")], [7, 8, -(10**9), "NaT"]),
    ("m8[us]", duration(5000, "ns"), [5]),
    ("m8[us]", duration(-(2**63) + 1808, "ns"), [-9223372036854774]),
    ("m8[M]", duration(2, "Y"), [24]),
    ("i8", duration(5, "ns"), [5]),
    (STAMPED, (date("2020-01-01"), 1), [("2020-01-01", 1)]),
    (TRIPLE, [(1, (2, 3, 4)), (5, np.arange(3, dtype="i2"))], [(1, [2, 3, 4]), (5, [0, 1, 2])]),
    (TRIPLE, np.ones(1, [("n", "i2"), ("v", "i2", 3)]), [(1, [1, 1, 1])]),
    ([("v", "i4", (1,)), ("w", "i4", (1, 2))], (5, [6, 7]), [([5], [[6, 7]])]),
    ([("p", POINT, 2)], ([(1, 2), (3, 4)],), [([(1, 2), (3, 4)],)]),
    ([("m", ("i4", 2), 2)], np.ones(1, [("m", ("i4", 2), 2)])[0], [([[1, 1], [1, 1]],)]),
    (("i4", 2), [[1, 2], (3, 4)], [[1, 2], [3, 4]]),
]


@pytest.mark.parametrize("send", [written, pushed])
@pytest.mark.parametrize(("dtype", "records", "words"), REFUSED)
def test_what_does_not_fit_is_refused(send, dtype, records, words):
    with pytest.raises((TypeError, ValueError, OverflowError), match=words):
        send(dtype, records)


@pytest.mark.parametrize("send", [written, pushed])
@pytest.mark.parametrize(("dtype", "records", "values"), KEPT)
def test_what_fits_arrives(send, dtype, records, values):
    assert send(dtype, records).tobytes() == np.array(values, np.dtype(dtype).base).tobytes()


@pytest.mark.parametrize("maker", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_each_column_of_a_frame_keeps_its_times_or_is_refused(maker):
    library, name = maker.split(".")
    frame = getattr(pytest.importorskip(library), name)
    fine, coarse = np.array([1, 2], "M8[ns]"), np.array(["2262", "9999"], "M8[ms]")
    kept = written(("M8[ns]", 2), frame({"a": coarse[:1], "b": fine[:1]}))
    np.testing.assert_equal(kept, [[coarse[0], fine[0]]])
    with pytest.raises(ValueError, match="9999.* does not fit"):
        written(("M8[ns]", 2), frame({"a": coarse, "b": fine}))


NANOSECONDS = {"W": 604800 * 10**9, "D": 86400 * 10**9, "15m": 900 * 10**9, "s": 10**9, "ns": 1}


@pytest.mark.parametrize("kind", "mM")
@pytest.mark.parametrize(("coarse", "fine"), list(itertools.combinations(NANOSECONDS, 2)))
@pytest.mark.parametrize("sign", [1, -1])
def test_times_fit_up_to_the_last_that_the_finer_unit_holds(kind, coarse, fine, sign):
    factor = NANOSECONDS[coarse] // NANOSECONDS[fine]
    last = sign * ((2**63 - 1) // factor)
    times = np.array([last, last + sign], f"{kind}8[{coarse}]")
    assert written(f"{kind}8[{fine}]", times[:1]).view("i8").tolist() == [last * factor]
    with pytest.raises(ValueError, match="does not fit"):
        written(f"{kind}8[{fine}]", times)
