"""A tap on the CPU backend, with arrays that come by each of the ways in."""

import asyncio
import contextlib
import ctypes
import gc
import queue
import select
import sys
import threading
import tracemalloc
import types
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import PATIENCE, in_thread, library_threads, run_python, wait_until

import hoststream
from hoststream import _arrays

MiB = 1 << 20
BASE = np.arange(2 * 3 * 4 * 5, dtype="f4").reshape(2, 3, 4, 5)
LARGE = np.arange(MiB // 2, dtype="u2").reshape(512, 1024)
VIEWS = {
    "whole": BASE,
    "transposed": BASE.T,
    "reversed": BASE[::-1, :, ::-2],
    "column": BASE[:, 1, :, 2],
    "scalar": BASE[1, 1, 1, 1, ...],
    "empty": BASE[:, :0],
    "odd start": np.arange(99, dtype="u1")[3:],
    "complex": BASE.astype("c16")[..., 1:],
    "bool": BASE % 3 == 0,
    "large": LARGE,
    "large and strided": LARGE[1:, 1:].T,
}


def tap(**options):
    return hoststream.Tap(backend="cpu", **{"capacity_bytes": 4 * MiB, **options})


def same(got, sent):
    return (got.dtype, got.shape, got.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())


def elements_of(array, stream):
    """As a tap on a GPU finds them."""
    return _arrays.reader_for(type(array))(array, stream, True)


class ByDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class ByOldDLPack(ByDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [np.asarray, ByDLPack, ByOldDLPack])
def test_each_array_arrives_with_its_name_shape_and_dtype(wrap):
    with tap() as sending:
        for name, view in VIEWS.items():
            sending.send(wrap(view), name)
        sending.close()
        got = list(sending)
    assert [name for name, _ in got] == list(VIEWS)
    assert [name for name, array in got if not same(array, VIEWS[name])] == []
    assert all(array.flags.writeable and array.flags.c_contiguous for _, array in got)


@pytest.mark.parametrize(
    "dtype",
    [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ">i4", "M8[s]", "u1,f8"],
)
def test_other_dtypes_keep_their_bits(dtype):
    sent = np.arange(12).astype(dtype).reshape(3, 4).T
    with tap() as sending:
        sending.send(sent)
        name, got = sending.receive(PATIENCE)
    assert name == "" and same(got, sent)


def test_dlpacks_small_floats_get_their_dtypes():
    for code, bits, dtype in [(4, 16, ml_dtypes.bfloat16), (10, 8, ml_dtypes.float8_e4m3fn)]:
        assert _arrays._dtype_of_dlpack(code, bits, 1) == dtype
    with pytest.raises(TypeError, match="2 x 4 bits"):
        _arrays._dtype_of_dlpack(17, 4, 2)


def test_a_dlpack_export_is_given_back():
    array = np.arange(4)
    with tap() as sending:
        before = sys.getrefcount(array)
        sending.send(ByDLPack(array))
        sending.send(ByOldDLPack(array))
        assert sys.getrefcount(array) == before
        sending.cancel()


def test_a_source_is_kept_until_it_or_a_later_one_has_arrived():
    def send(size):
        array = np.zeros(size, "u1")
        sent.append(weakref.ref(array))
        with contextlib.suppress(hoststream.UsageError):
            # As `send` does on a GPU.
            sending._send(("", array.dtype, array.shape), array.ctypes.data, None, 0, array)
        return "".join("-" if source() is None else "k" for source in sent[:-1])

    sent = []
    with tap(capacity_bytes=4096, overflow="drop") as sending:
        for size in 3000, 3000, 5000:  # One fits, one is dropped, and one is refused.
            send(size)
        assert send(1) == "kk-"
        sending.receive(PATIENCE)
        assert send(1) == "-k-k"
        sending.receive(PATIENCE)
        assert send(1) == "----k"
        sending.cancel()
        send(1)
        assert sent[-1]() is None
        sending.finish()
        assert [source() for source in sent] == [None] * 7


def test_the_cuda_array_interface_gives_the_elements_and_the_stream():
    def described(stream=None, **changes):
        interface = {"shape": (2, 3), "typestr": "<f2", "data": (4096, False), **changes}
        array = types.SimpleNamespace(__cuda_array_interface__=interface)
        return elements_of(array, stream)[:5]

    assert described() == (4096, np.dtype("f2"), (2, 3), None, 0)
    assert described(strides=(2, 8))[3] == (2, 8)
    assert described(typestr="|V3", descr=[("a", "|u1"), ("b", "<u2")])[1].names == ("a", "b")
    named = types.SimpleNamespace(
        __cuda_array_interface__={"shape": (), "typestr": "|u1", "data": (1, True), "stream": 77}
    )
    assert [elements_of(named, given)[4] for given in (None, 0, 5)] == [77, 0, 5]
    with pytest.raises(ValueError, match="mask"):
        described(mask=object())


@pytest.mark.parametrize("array", [BASE, ByDLPack(BASE)])
def test_an_array_on_the_cpu_is_refused_by_a_tap_on_a_gpu(array):
    with pytest.raises(ValueError, match="the array is on 'cpu', and the tap sends from a CUDA"):
        elements_of(array, None)


def test_what_cannot_be_sent_is_refused_and_the_tap_goes_on():
    on_gpu = types.SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (2, 0))
    with tap(capacity_bytes=MiB) as sending:
        assert sending.max_size() == MiB - 128
        for array, name, error, text in [
            (LARGE, "", hoststream.UsageError, "1048576 bytes does not fit in a tap of 1048576"),
            ({1, 2}, "", TypeError, "of type set"),
            ("name", BASE, TypeError, "allowed: a string"),
            (np.array([None]), "", TypeError, "object"),
            (np.ma.masked_less(BASE, 3), "", ValueError, "mask"),
            (on_gpu, "", ValueError, "on 'cuda', and the tap has backend='cpu'"),
            (np.zeros((2,) * 9).T, "", ValueError, "send a contiguous copy"),
        ]:
            with pytest.raises(error, match=text):
                sending.send(array, name)
        sending.send(BASE, "größe")
        sending.close()
        assert [name for name, _ in sending] == ["größe"]
        with pytest.raises(hoststream.UsageError, match="after the tap was closed"):
            sending.send(BASE)


def test_a_loop_that_is_left_early_loses_nothing():
    with tap() as sending:
        for index in range(5):
            sending.send(np.array(index))
        sending.close()
        first = [int(next(iter(sending))[1]), int(next(sending.views())[1])]
        assert first + [int(array) for _, array in sending] == [0, 1, 2, 3, 4]


def test_a_subscriber_gets_views_of_the_ring_or_copies():
    seen, ends = [], []
    with tap() as sending:
        sending.subscribe(lambda name, view: seen.append(view.flags.writeable), copy=False)
        sending.subscribe(lambda name, array: seen.append(same(array, LARGE)), on_end=ends.append)
        for _ in range(10):
            sending.send(LARGE)
        sending.drain()
        assert seen == [False, True] * 10
        sending.close()
    assert [stats.delivered for stats in ends] == [10]


def test_a_callbacks_exception_ends_the_tap_and_is_raised():
    with pytest.raises(ZeroDivisionError), tap() as sending:
        sending.subscribe(lambda name, array: 1 / 0)
        for _ in range(20):
            sending.send(LARGE)
        sending.close()


def test_the_next_send_raises_a_callbacks_exception():
    with tap() as sending:
        sending.subscribe(lambda name, array: 1 / 0)
        sending.send(BASE)
        wait_until(lambda: sending.stats().cancelled)
        with pytest.raises(ZeroDivisionError):
            sending.send(BASE)


def test_a_send_that_only_its_own_thread_could_make_room_for_is_refused():
    with tap(stall_timeout=0.01, on_stall=repr) as sending:
        with pytest.raises(hoststream.UsageError, match="send cannot succeed"):
            for _ in range(10):
                sending.send(LARGE)
        sending.close()
        assert len(list(sending)) == 3


@pytest.mark.parametrize("overflow", ["block", "drop"])
def test_memory_stays_flat_when_each_send_has_a_new_name(overflow):
    def check(name, array):
        wrong.extend([name] * (name != f"loss/{array}"))

    wrong = []
    with tap(capacity_bytes=1 << 16, overflow=overflow) as sending:
        sending.subscribe(check)
        tracemalloc.start()
        for step in range(50_000):
            sending.send(np.array(step), f"loss/{step}")
            if step % 1000 == 0:
                wait_until(lambda: sending.stats().fill == 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert wrong == [] and peak < 2 * MiB


def test_names_stay_right_among_several_senders_and_receivers():
    def send(first):
        for value in range(first, 40_000, 4):
            sending.send(np.array(value), str(value))

    with tap(capacity_bytes=1 << 16) as sending:
        receivers = [in_thread(list, sending) for _ in range(3)]
        for sender in [in_thread(send, first) for first in range(4)]:
            sender.result(PATIENCE)
        sending.close()
        got = [(int(name), int(array)) for one in receivers for name, array in one.result(PATIENCE)]
    assert sorted(got) == [(value, value) for value in range(40_000)]


def test_a_sender_that_waits_for_each_array_gets_it_without_a_drain():
    arrived = queue.SimpleQueue()
    with tap() as sending:
        sending.subscribe(lambda name, array: arrived.put(int(array)))
        for value in range(2000):
            sending.send(np.array(value))
            assert arrived.get(timeout=PATIENCE) == value


def test_a_subscribers_thread_keeps_its_own_variables():
    own, counts = threading.local(), []

    def count(name, array):
        own.calls = getattr(own, "calls", 0) + 1
        counts.append(own.calls)

    with tap() as sending:
        sending.subscribe(count)
        for _ in range(3):
            sending.send(BASE)
            sending.drain()
    assert counts == [1, 2, 3]


def test_under_drop_the_losses_are_counted():
    with tap(overflow="drop") as sending:
        for _ in range(10):
            sending.send(LARGE)
        sending.close()
        assert len(list(sending)) == 3
        assert sending.finish().dropped == 7


def test_an_event_loop_reads_a_tap():
    async def read(sending):
        return [name async for name, _ in sending]

    with tap() as sending:
        sending.send(BASE, "small")
        assert select.select([sending], [], [], PATIENCE)[0]
        sending.send(LARGE, "large")
        sending.close()
        assert asyncio.run(read(sending)) == ["small", "large"]


def test_a_consumer_that_waits_for_the_gil_loses_nothing():
    sleep_with_the_gil = ctypes.PyDLL(None).usleep
    sums = []

    def send_all():
        for index in range(40):
            sending.send(np.full(MiB // 4, index, "u4"))

    with tap(capacity_bytes=2 * MiB) as sending:
        sending.subscribe(lambda name, array: sums.append(int(array.sum())))
        sender = in_thread(send_all)
        while not sender.done():
            sleep_with_the_gil(20_000)
        sender.result()
        sending.close()
    assert sums == [index * MiB // 4 for index in range(40)]


def test_a_tap_is_no_channel_to_a_feed_or_a_resident():
    with tap() as sending:
        with pytest.raises(TypeError):
            hoststream.Feed("u4", channel=sending)
        with pytest.raises(TypeError):
            hoststream.Resident(sending, print)


def test_a_tap_that_is_forgotten_ends_its_threads():
    tap().send(LARGE)
    wait_until(lambda: gc.collect() >= 0 and library_threads() == 0)


def test_a_tap_needs_neither_pytorch_nor_ml_dtypes():
    script = """
        sys.modules["ml_dtypes"] = None
        import numpy
        tap = hoststream.Tap(backend="cpu", capacity_bytes=4096)
        tap.send(numpy.arange(3))
        print(tap.receive()[1], "torch" in sys.modules)
        try:
            hoststream._arrays._dtype_named("bfloat16", 2)
        except ImportError as error:
            print(error)
    """
    assert run_python(script).splitlines() == [
        "[0 1 2] False",
        "hoststream: NumPy needs the package ml_dtypes for bfloat16; install that",
    ]
