"""Subscribers and on_stall."""

import queue
import threading

import numpy as np
import pytest
from support import PATIENCE, channel, hits, wait_until

import hoststream


@pytest.mark.parametrize("mode", ["zerocopy", "batch"])
def test_every_subscriber_sees_every_record(mode):
    kept, sums, ends = [], [], []
    with channel(mode=mode, capacity_bytes=4096) as out:
        out.subscribe(kept.append, on_end=ends.append)
        out.subscribe(lambda view: sums.append(int(view["id"].sum())), copy=False)
        out.push(hits(20_000))
        stats = out.finish()
    assert np.array_equal(np.concatenate(kept), hits(20_000))
    assert sum(sums) == sum(range(20_000))
    assert ends == [stats] and stats.delivered == 20_000


def test_concurrent_subscribers_overlap():
    both = threading.Barrier(2, timeout=PATIENCE)
    with channel(partitions=2) as out:
        out.subscribe(lambda _: both.wait(), concurrent=True)
        out.push(hits(1), 0)
        out.push(hits(1), 1)
        assert out.finish().delivered == 2


def test_drain_waits_for_callbacks_and_leaves_the_channel_open():
    sizes, go = [], threading.Event()
    with channel() as out:
        out.subscribe(lambda batch: (go.wait(), sizes.append(len(batch))))
        out.push(hits(100))
        with pytest.raises(TimeoutError):
            out.drain(timeout=0.12)
        go.set()
        for step in range(1, 20):
            out.drain()
            assert sum(sizes) == step * 100
            out.push(hits(100))
        out.close()


def test_a_callback_can_stop_the_producer():
    with channel() as out:
        out.subscribe(lambda _: out.request_stop())
        assert not out.stop_requested()
        out.push(hits(1))
        wait_until(out.stop_requested)
        assert out.push(hits(1))
        assert out.finish().delivered == 2


def fail(_):
    raise KeyError("from the callback")


def test_a_callbacks_exception_frees_the_producer_and_is_raised_again():
    with channel(capacity_bytes=1024) as out:
        out.subscribe(fail)
        assert out.push(hits(10_000)).stopped
        for call in (out.drain, out.finish, out.finish):
            with pytest.raises(KeyError, match="from the callback"):
                call()
    assert out.stats().delivered == 0


def test_the_with_block_raises_an_exception_that_nobody_has_seen():
    with pytest.raises(KeyError), channel() as out:
        out.subscribe(fail)
        out.push(hits(1))
        wait_until(out.stop_requested)


def test_an_exception_of_on_end_is_raised():
    with pytest.raises(KeyError), channel() as out:
        out.subscribe(len, on_end=fail)
        out.close()


def test_a_callback_cannot_wait_for_its_channel():
    with channel() as out:
        out.subscribe(lambda _: out.drain())
        out.push(hits(1))
        with pytest.raises(hoststream.UsageError, match="own callbacks"):
            out.finish()


def test_on_stall_explains_and_can_cancel():
    stalls = queue.Queue()

    def on_stall(stall):
        stalls.put(stall)
        stall.cancel()

    with channel(capacity_bytes=1024, stall_timeout=0.02, on_stall=on_stall) as out:
        assert out.push(hits(10_000)).stopped
    stall = stalls.get_nowait()
    assert (stall.cause, stall.partition) == ("no_consumer", 0)
    assert "nobody calls receive" in stall.message


def test_an_exception_of_on_stall_reaches_the_receiver():
    with channel(capacity_bytes=1024, stall_timeout=0.02, on_stall=fail) as out:
        assert out.push(hits(10_000)).stopped
        with pytest.raises(KeyError):
            out.receive()
