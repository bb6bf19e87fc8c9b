"""What the end of a block does to somebody else who is still pulling."""

import asyncio
import contextlib
import threading
import time

import numpy as np
import pytest
from support import PATIENCE, channel, in_thread, wait_until

import hoststream


def plain(source, take):
    for item in source:
        take(item)


def over_views(source, take):
    for item in source.views():
        take(item)


def in_an_event_loop(source, take):
    async def run():
        async for item in source:
            take(item)

    asyncio.run(run())


class Held:
    """Takes the first batch, and then waits until the channel's block has begun to end."""

    def __init__(self, out, then=lambda: None):
        self.out, self.then, self.got = out, then, []

    def __call__(self, batch):
        self.got += batch.tolist()
        wait_until(self.out.stop_requested)
        self.then()

    def leave_records_waiting(self):
        self.out.push(0)
        wait_until(lambda: self.got)
        self.out.push(range(1, 100))


@pytest.mark.parametrize("loop", [plain, over_views, in_an_event_loop])
@pytest.mark.parametrize("raises", [False, True])
def test_another_threads_loop_gets_all(loop, raises, capfd):
    with contextlib.suppress(KeyError), channel("i4") as out:
        puller = in_thread(loop, out, held := Held(out))
        held.leave_records_waiting()
        if raises:
            raise KeyError
    assert held.got == list(range(100)) and not out.stats().cancelled
    puller.result(PATIENCE)
    assert "discarded" not in capfd.readouterr().err


@pytest.mark.parametrize("iterator", [iter, hoststream.Channel.views])
def test_a_loop_belongs_to_the_thread_that_runs_it(iterator):
    with channel("i4") as out:
        in_thread(plain, iterator(out), held := Held(out))
        held.leave_records_waiting()
    assert held.got == list(range(100))


def test_the_block_waits_for_a_loop_that_is_slow_to_begin_and_to_end():
    got = []

    def pull(batches):
        got.append(-1)
        wait_until(out.stop_requested)
        for batch in batches:
            time.sleep(0.05)
            got.extend(batch)

    with channel("i4") as out:
        out.push(range(100))
        in_thread(lambda: pull(iter(out)))
        wait_until(lambda: got)
    assert got == list(range(-1, 100))


def test_a_loop_that_a_timeout_has_left_is_not_waited_for(capfd):
    async def pull():
        async for _ in out:
            pass

    with channel("i4") as out:
        out.push(0)
        puller = in_thread(asyncio.run, asyncio.wait_for(pull(), 0.1))
        assert isinstance(puller.exception(PATIENCE), asyncio.TimeoutError)
        out.push(1)
    assert out.stats().cancelled and capfd.readouterr().err == ""


@pytest.mark.parametrize("subscribes", [False, True])
def test_a_taps_consumer_may_take_longer_than_the_stall_timeout(subscribes, capfd):
    got = []

    def take(*item):
        got.append(item)
        time.sleep(0.5 if len(got) == 1 else 0)

    with hoststream.Tap(backend="cpu", stall_timeout=0.1, on_stall=lambda _: None) as tap:
        tap.subscribe(take) if subscribes else in_thread(plain, tap, take)
        for value in range(50):
            tap.send(np.array(value))
            wait_until(lambda: got)
    assert len(got) == 50 and capfd.readouterr().err == ""


@pytest.mark.parametrize("closes", [False, True])
def test_another_threads_loop_gets_all_that_a_tap_has_sent(closes, capfd):
    got = []
    with hoststream.Tap(backend="cpu") as tap:
        puller = in_thread(plain, tap, got.append)
        for value in range(5000):
            tap.send(np.array(value))
            wait_until(lambda: got)
        if closes:
            tap.close()
    puller.result(PATIENCE)
    assert [int(value) for _, value in got] == list(range(5000)) and capfd.readouterr().err == ""


def test_a_loop_that_is_left_during_the_ending_discards_the_rest_but_not_a_listeners(capfd):
    heard = []
    with channel("i4") as out:
        out.writer()
        out.listen(heard.extend, min_records=1000)
        puller = in_thread(plain, out, held := Held(out, lambda: 1 / 0))
        held.leave_records_waiting()
    assert isinstance(puller.exception(PATIENCE), ZeroDivisionError)
    assert (out.stats().discarded, heard, capfd.readouterr().err) == (99, list(range(100)), "")


def test_a_loop_that_was_left_on_another_thread_is_not_waited_for(capfd):
    with channel("i4") as out:
        out.push(0)
        in_thread(any, (len(batch) for batch in out)).result(PATIENCE)
        in_thread(lambda: out.push(1) and next(iter(out))).result(PATIENCE)
        out.push(2)
    assert (out.stats().discarded, capfd.readouterr().err) == (1, "")


def test_a_loop_that_stands_still_holds_up_no_block_and_loses_nothing(capfd):
    gate = threading.Event()
    with channel("i4") as out:
        puller = in_thread(plain, out, held := Held(out, gate.wait))
        held.leave_records_waiting()
    gate.set()
    puller.result(PATIENCE)
    assert held.got == list(range(100)) and "outlives its block" in capfd.readouterr().err


@pytest.mark.parametrize("cancels", [False, True])
def test_a_receiver_that_cannot_be_waited_for_is_told_of_the_loss(cancels, capfd):
    with channel("i4") as out:
        out.push(0)
        out.receive()
        out.push(1)
        if cancels:
            out.cancel()
    assert capfd.readouterr().err == "" and out.receive() is None
    assert ("somebody went on receiving" in capfd.readouterr().err) != cancels
