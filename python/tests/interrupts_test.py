"""Wherever KeyboardInterrupt comes, nothing stays held, even while its traceback is alive."""

import asyncio
import atexit
import contextlib
import gc
import os
import sys
import types

import pytest
from interrupting import interrupts
from support import PATIENCE, channel, feed, in_thread, library_threads, wait_until

import hoststream
from hoststream import _lifetime, _native

SMALL = {"capacity_bytes": 4, "stall_timeout": float("inf")}


def test_a_write_passes_its_turn_on():
    with feed("i4") as source:
        for interrupt in interrupts():
            interrupt.run(source.write, [1])
            assert in_thread(lambda: source.write(2, timeout=0)).result(PATIENCE), interrupt.frame
            assert source.read(10).tolist() in ([1, 2], [2])


def test_a_write_that_fails_passes_its_turn_on():
    def write():
        with contextlib.suppress(hoststream.UsageError):
            source.write(1)

    with feed("i4") as source:
        source.close()
        for interrupt in interrupts():
            interrupt.run(write)
            assert source._lines == [[]], interrupt.frame


def test_a_write_that_waits_for_a_turn_gives_up_its_place():
    with feed("i4", **SMALL) as source:
        first = in_thread(source.write, range(10))
        wait_until(lambda: source.stats().written)
        for interrupt in interrupts():
            interrupt.run(lambda: source.write(1, timeout=0))
        assert [source.read(1)[0] for _ in range(10)] == list(range(10)) and first.result(PATIENCE)
        assert source.write(1, timeout=0)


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


@pytest.fixture
def balance(monkeypatch):
    """`balance(make, destroy)` lists what one C function has made and the other has not freed."""

    def follow(make, destroy):
        live, real_make, real_destroy = [], getattr(_native, make), getattr(_native, destroy)

        def made(*arguments):
            try:
                real_make(*arguments)
            finally:
                live.extend(filter(None, [arguments[-1].value]))

        def destroyed(pointer):
            if pointer.value is not None:
                live.remove(pointer.value)  # It raises for a second time.
                real_destroy(pointer)

        monkeypatch.setattr(_native, make, made)
        monkeypatch.setattr(_native, destroy, destroyed)
        return live

    return follow


@pytest.mark.parametrize(
    ("make", "call", "begin"),
    [
        (channel, "drain", "channel_begin_drain"),
        (channel, "finish", "channel_begin_finish"),
        (feed, "finish", "feed_begin_finish"),
    ],
)
def test_a_wait_is_destroyed_once(balance, make, call, begin):
    waits, made = balance(begin, "wait_destroy"), make()
    for interrupt in interrupts():
        interrupt.run(getattr(made, call))
        assert waits == [], interrupt.frame


@pytest.mark.parametrize("make", [channel, feed])
def test_a_half_made_object_goes_with_its_traceback(balance, make):
    handles = balance(f"{make.__name__}_create", f"{make.__name__}_destroy")
    for interrupt in interrupts():
        kept = []
        interrupt.run(lambda kept=kept: kept.append(make("i4", on_stall=repr, **SMALL)))
        interrupt.forget()
        del kept
        if handles:
            gc.collect()
        assert handles == []


@pytest.mark.parametrize("make", [channel, feed])
def test_collection_destroys_the_handle(balance, make):
    handles = balance(f"{make.__name__}_create", f"{make.__name__}_destroy")
    for interrupt in interrupts():
        interrupt.run([make("i4", **SMALL)].clear)
        where = repr(interrupt.frame)
        interrupt.forget()
        if handles:
            gc.collect()
        assert handles == [], where


# No Python function can guard the instruction that opens its first `try`.
AFTER_TRY = 1


@pytest.mark.parametrize("error", [None, ZeroDivisionError()])
@pytest.mark.parametrize("make", [channel, feed])
def test_leaving_the_block_ends_the_threads(make, error):
    gc.collect()
    for interrupt in interrupts(AFTER_TRY):
        with make("i4", **SMALL) as made:
            if make is channel:
                made.subscribe(len)
                made.close()
            else:
                made.watch([])
            interrupt.run(made.__exit__, type(error), error, None)
            wait_until(lambda: library_threads() == 0)


def test_leaving_a_channels_feed_frees_its_readers():
    for interrupt in interrupts(AFTER_TRY):
        with channel("i4", **SMALL) as out, hoststream.Feed("i4", out, capacity_bytes=4) as source:
            interrupt.run(source.__exit__, None, None, None)
            assert source.read(1, timeout=0) is None


def test_the_exit_never_loses_its_handler(monkeypatch):
    handlers = []
    with channel() as out, monkeypatch.context() as patch:
        patch.setattr(atexit, "register", lambda handler: handlers.append(handler) or handler)
        patch.setattr(atexit, "unregister", lambda old: old in handlers and handlers.remove(old))
        patch.setattr(_lifetime, "_exit_handler", None, raising=False)
        patch.setitem(sys.modules, "later", types.ModuleType("later"))
        out.writer()
        for number, interrupt in enumerate(interrupts()):
            patch.setitem(sys.modules, f"later{number}", types.ModuleType("later"))
            interrupt.run(out.writer)
            assert handlers, interrupt.frame
