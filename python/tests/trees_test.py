"""Trees and summaries of NumPy arrays, on the CPU backend."""

import collections
import dataclasses
import math

import ml_dtypes
import numpy as np
import pytest

import hoststream

FLOAT8_KINDS = "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu"
FLOAT8 = [getattr(ml_dtypes, f"float8_{kind}") for kind in FLOAT8_KINDS.split()]
INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Batch:
    tokens: object
    weight: float


@pytest.fixture
def tap():
    with hoststream.Tap(backend="cpu", capacity_bytes=4 << 20) as made:
        yield made


def summary_of(tap, array):
    tap.summarize(array)
    return tap.receive(60)[1]


def assert_summarizes(got, array):
    with np.errstate(invalid="ignore"):
        values = np.asarray(array).astype("f8").ravel()
    finite = values[np.isfinite(values)].astype(np.longdouble)
    counts = values.size, np.isnan(values).sum(), np.isinf(values).sum()
    assert (got.count, got.nans, got.infinities) == counts
    if not finite.size:
        assert all(map(math.isnan, (got.min, got.max, got.mean, got.rms)))
        return
    rms = float(np.sqrt(np.mean(finite**2)))
    assert (got.min, got.max) == (finite.min(), finite.max())
    assert abs(got.mean - finite.mean()) <= 1e-5 * rms
    assert abs(got.rms - rms) <= 1e-5 * rms


def test_a_tree_arrives_as_one_item_of_the_same_shape(tap):
    grid = np.arange(24, dtype="f2").reshape(4, 6)
    numbers = [2**53 + 1, -0.1, True, np.float32(1.5), 2**64 - 1]
    tree = {"b": [grid.T, (grid[1:, ::2],)], 3: Point(grid[:0], None), "phase": "ü'", "none": {}}
    tap.send({**tree, "batch": Batch(grid, 0.5), "numbers": numbers}, "all")
    name, got = tap.receive(60)
    assert name == "all"
    assert list(got) == [*tree, "batch", "numbers"]
    np.testing.assert_equal(got, {**tree, "batch": vars(Batch(grid, 0.5)), "numbers": numbers})
    assert [type(got["b"]), type(got["b"][1]), got[3]._fields] == [list, tuple, ("x", "y")]
    assert [n.dtype for n in got["numbers"]] == ["i8", "f8", "?", "f4", "u8"]
    assert all(map(np.isscalar, got["numbers"]))
    assert (got["b"][0].dtype, got[3].x.shape, tap.stats().delivered) == ("f2", (0, 6), 1)


@pytest.mark.parametrize("copy", [True, False])
def test_a_thousand_leaves_reach_each_subscriber(tap, copy):
    tree = [np.full(i, i, ("u1", "i2", "f8")[i % 3] if i < 256 else "i4") for i in range(1000)]
    right = []
    for _ in range(2):
        tap.subscribe(lambda _, got: right.append(all(map(np.array_equal, got, tree))), copy=copy)
    tap.send(tree)
    tap.drain()
    assert right == [True, True]


def test_a_tree_that_finds_no_room_is_dropped_as_a_whole():
    with hoststream.Tap(backend="cpu", capacity_bytes=4096, overflow="drop") as tap:
        for step in range(3):
            tap.send({"step": step, "a": np.zeros(100), "b": np.ones(100)})
        tap.close()
        assert [(got["step"], got["b"].sum()) for _, got in tap] == [(0, 100), (1, 100)]
    assert tap.stats().dropped == 1


@pytest.mark.parametrize(
    ("tree", "kind", "text"),
    [
        ({"a": [1, {"b": {2}}, 3], "c": 4}, TypeError, r"type set.*\(at \['a'\]\[1\]\['b'\]\)"),
        ([np.zeros(2, "O")], TypeError, r"no bytes.*\(at \[0\]\)"),
        ({1.5: 2}, TypeError, "a key is of type float"),
        ([2**64], ValueError, "more than 64 bits"),
        ([0] * 1001, hoststream.UsageError, "at most 1000"),
        ([np.zeros((4, 4))[::2, ::2]] * 500, hoststream.UsageError, "axes of strided"),
        ([np.zeros(1 << 18)] * 2, hoststream.UsageError, "does not fit"),
        (None, TypeError, "NoneType"),
    ],
)
def test_a_bad_tree_is_refused_with_its_cause_and_the_tap_goes_on(tap, tree, kind, text):
    with pytest.raises(kind, match=text):
        tap.send(tree)
    tap.send([1])
    assert tap.receive(60) == ("", [1])


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, *FLOAT8], ids=str)
def test_every_value_of_a_narrow_float_is_read_right(tap, dtype):
    size = np.dtype(dtype).itemsize
    every = np.arange(256**size, dtype=f"u{size}").view(dtype)
    assert_summarizes(summary_of(tap, every), every)
    for some in np.array_split(every, 256):  # Alone, and in whole quads.
        assert_summarizes(summary_of(tap, some), some)
        assert_summarizes(summary_of(tap, some.repeat(100)), some.repeat(100))


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "?", *INTEGERS])
def test_summaries_of_views_agree_with_float64(tap, dtype):
    chance = np.random.default_rng(0)
    whole = chance.normal(50, 20, (48, 64, 40)).clip(0).astype(dtype)
    views = [whole, whole.T, whole[::-1, :, ::-1], whole[:, 3:], whole[..., :16], whole[..., 1:30]]
    views += [whole[::5, ::3, ::2], whole.ravel()[3:-2], whole[:0], whole[1, 2, 3, ...]]
    views += [np.broadcast_to(whole[0, 0], (7, 40)), np.broadcast_to(whole[0, :, :1], (64, 9))]
    for got, view in zip(summary_of(tap, views), views, strict=True):
        assert_summarizes(got, view)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e37), ("f4", 1e-40), ("f8", 1e306)])
def test_squares_neither_overflow_nor_vanish(tap, dtype, scale):
    values = (np.random.default_rng(1).normal(1, 2, 100_000) * scale).astype(dtype)
    values[[5, 70_000, 99_999]] = np.nan, np.inf, -np.inf
    first = summary_of(tap, values)
    assert_summarizes(first, values)
    assert summary_of(tap, values) == first


def test_more_than_two_billion_elements_are_counted(tap):
    row = np.zeros(1 << 20, "i1")
    row[-1] = -4
    got = summary_of(tap, np.broadcast_to(row, (2049, row.size)))
    assert got == hoststream.Summary(2049 << 20, 0, 0, -4, 0, -4 / row.size, 4 / 1024)


def test_numbers_stay_numbers_beside_summaries(tap):
    assert summary_of(tap, {"step": 7, "x": np.ones(3)}) == {
        "step": 7,
        "x": hoststream.Summary(3, 0, 0, 1, 1, 1, 1),
    }


@pytest.mark.parametrize("dtype", ["c8", ">f4", "M8[s]", "i4,i4"])
def test_a_dtype_that_has_no_summary_is_named(tap, dtype):
    with pytest.raises(TypeError, match=r"dtype to summarize.*at \['x'\]"):
        tap.summarize({"x": np.zeros(2, dtype)})
