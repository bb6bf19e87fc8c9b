"""Wherever KeyboardInterrupt comes, nothing stays held, even while its traceback is alive."""

import asyncio
import contextlib
import gc
import os
import signal
import threading
from functools import partial

import numpy as np
import pytest
from interrupting import interrupts
from support import PATIENCE, channel, feed, in_thread, library_threads, wait_until

import hoststream

SMALL = {"capacity_bytes": 4, "stall_timeout": float("inf")}


@pytest.fixture
def alarm():
    """`alarm(seconds)` has a real signal raise KeyboardInterrupt."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield partial(signal.setitimer, signal.ITIMER_REAL)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def test_a_write_passes_its_turn_on():
    with feed("i4") as source:
        for interrupt in interrupts():
            interrupt.run(source.write, [1])
            assert in_thread(lambda: source.write(2, timeout=0)).result(PATIENCE), interrupt.frame
            assert source.read(10).tolist() in ([1, 2], [2])


def test_a_write_that_is_interrupted_while_it_waits_passes_its_turn_on(alarm):
    with feed("i4", **SMALL) as source:
        with pytest.raises(KeyboardInterrupt):
            alarm(0.05)
            source.write(range(10))
        assert [source.read(1)[0] for _ in range(source.stats().written)][0] == 0
        assert in_thread(lambda: source.write(7, timeout=0)).result(PATIENCE)
        assert source.read(1) == 7


def test_a_write_that_is_interrupted_in_the_line_gives_up_its_place(alarm):
    with feed("i4", **SMALL) as source:
        first = in_thread(source.write, range(10))
        wait_until(lambda: source.stats().written)
        with pytest.raises(KeyboardInterrupt):
            alarm(0.05)
            source.write(99)
        assert [source.read(1)[0] for _ in range(10)] == list(range(10)) and first.result(PATIENCE)
        assert source.write(1, timeout=0) and source.read(1) == 1


def test_a_write_that_waits_for_a_turn_gives_up_its_place():
    with feed("i4", **SMALL) as source:
        first = in_thread(source.write, range(10))
        wait_until(lambda: source.stats().written)
        for interrupt in interrupts():
            interrupt.run(lambda: source.write(1, timeout=0))
        assert [source.read(1)[0] for _ in range(10)] == list(range(10)) and first.result(PATIENCE)
        assert source.write(1, timeout=0) and source.read(1) == 1


def receive(out):
    out.receive()


def receive_in_time(out):
    out.receive(PATIENCE)


def iterate(out):
    for _ in out:
        break


def leave_views(out):
    for _ in out.views():
        break


def step_through_views(out):
    for view in out.views():
        if view[0] == 2:
            break


def lease(out):
    with out.lease() as held:
        len(held.records)


def fail_in_a_lease(out):
    try:
        with out.lease():
            raise ZeroDivisionError
    except ZeroDivisionError:
        pass


@pytest.mark.parametrize(
    "pull",
    [receive, receive_in_time, iterate, leave_views, step_through_views, lease, fail_in_a_lease],
)
def test_pulling_gives_its_lease_back(pull):
    with channel("i4", **SMALL) as out:
        for interrupt in interrupts():
            pushed = in_thread(out.push, [1, 2, 3])  # The ring has one slot, which a lease holds.
            interrupt.run(pull, out)
            while out.receive(PATIENCE)[0] != 3:
                pass
            assert pushed.result(PATIENCE)


def test_an_exit_stack_takes_a_lease():
    with channel("i4", **SMALL) as out:
        out.push(1)
        block = out.lease()
        with contextlib.ExitStack() as stack:
            assert stack.enter_context(block).records.tolist() == [1]
            assert not out.push(2, timeout=0)
        assert out.push(2, timeout=PATIENCE)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_async_for_leaves_no_descriptor_or_reader():
    async def pull():
        try:
            await anext(aiter(out))
        except KeyboardInterrupt as error:
            return error

    def run():
        if error := loop.run_until_complete(pull()):
            raise error

    with channel("i4") as out, contextlib.closing(asyncio.new_event_loop()) as loop:
        out.fileno()
        descriptors, readers = os.listdir("/proc/self/fd"), len(loop._selector.get_map())
        for interrupt in interrupts():
            out.push(1)
            interrupt.run(lambda: run())  # The event loop and `pull` are not ours to interrupt.
            assert set(os.listdir("/proc/self/fd")) <= set(descriptors), interrupt.frame
            assert len(loop._selector.get_map()) == readers, interrupt.frame


def ended():
    return gc.collect() >= 0 and library_threads() == 0


@pytest.mark.parametrize("call", ["drain", "finish"])
def test_an_interrupted_wait_can_be_repeated(alarm, call):
    go, seen = threading.Event(), []
    with channel("i4") as out:
        out.subscribe(lambda batch: go.wait() and seen.extend(batch))
        out.push(1)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                alarm(0.01)
                getattr(out, call)()
        go.set()
        getattr(out, call)()
        assert seen == [1]


def test_an_interrupted_send_sends_nothing_and_the_tap_goes_on(alarm):
    with hoststream.Tap(backend="cpu", capacity_bytes=4096) as tap:
        tap.send(np.zeros(3000, "u1"), "first")
        with pytest.raises(KeyboardInterrupt):
            alarm(0.05)
            tap.send(np.zeros(3000, "u1"), "interrupted")
        assert tap.receive()[0] == "first"
        tap.send(np.zeros(3000, "u1"), "last")
        tap.close()
        assert [name for name, _ in tap] == ["last"]


@pytest.mark.parametrize("make", [channel, feed])
def test_a_half_made_object_goes_with_its_traceback(make):
    for interrupt in interrupts():
        interrupt.run(lambda: make("i4", on_stall=repr, **SMALL))
    interrupt.forget()
    wait_until(ended)


@pytest.mark.parametrize("error", [None, ZeroDivisionError()])
def test_ctrl_c_while_a_block_is_left_loses_nothing(alarm, error):
    go, out = threading.Event(), channel("i4")
    out.subscribe(lambda batch: go.wait())
    out.push(range(100_000))
    with pytest.raises(KeyboardInterrupt):
        alarm(0.05)
        out.__exit__(error and type(error), error, None)
    go.set()
    wait_until(ended)
    assert out.stats().delivered == 100_000


def test_a_loops_iterator_goes_on_after_an_interrupt_or_a_timeout(alarm):
    async def after_a_timeout(batches):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(batches), 0.01)
        out.push(2)
        return await anext(batches)

    with channel("i4") as out:
        batches = iter(out)
        with pytest.raises(KeyboardInterrupt):
            alarm(0.01)
            next(batches)
        out.push(1)
        assert next(batches) == 1 and asyncio.run(after_a_timeout(aiter(out))) == 2


@pytest.mark.parametrize("error", [None, ZeroDivisionError()])
@pytest.mark.parametrize("make", [channel, feed])
def test_leaving_the_block_ends_the_threads(make, error):
    gc.collect()
    for interrupt in interrupts():
        with make("i4", **SMALL) as made:
            interrupt.run(lambda: made.__exit__(error and type(error), error, None))
        wait_until(lambda: library_threads() == 0)
