"""Feeds, with threads for their readers."""

import queue
import sys
import time

import numpy as np
import pytest
from support import HIT, PATIENCE, channel, feed, hits, in_thread, run_python, wait_until

import hoststream


def read_all(source, partition=0):
    batches = []
    while (batch := source.read(100, partition)) is not None:
        batches.append(batch)
    return np.concatenate(batches)


def test_records_pass_through_a_feed_and_its_channel():
    def relay():
        while (batch := source.read(64)) is not None:
            out.push(batch)

    seen = []
    with channel() as out, hoststream.Feed(HIT, out, capacity_bytes=1000) as source:
        out.subscribe(seen.append)
        kernel = in_thread(relay)
        assert source.write(hits(10_000)) == hoststream.WriteResult(10_000)
        source.close()
        kernel.result(PATIENCE)
        assert source.finish() == hoststream.FeedStats(10_000, 10_000)
    assert np.array_equal(np.concatenate(seen), hits(10_000))


def test_partitions_are_apart():
    with feed("i4", partitions=2) as source:
        source.write([1, 2], 1)
        source.write(3)
        source.close()
        assert [read_all(source, p).tolist() for p in range(source.partitions())] == [[3], [1, 2]]
        assert len({source.reader(), source.reader(0), source.reader(1)}) == 3


def test_a_write_of_many_slices_is_not_interleaved():
    with feed("i4", capacity_bytes=64) as source:
        writers = [in_thread(source.write, [value] * 100) for value in (1, 2)]
        with pytest.raises(TimeoutError):
            channel().receive(0.2)  # Both writers go through several slices meanwhile.
        reader = in_thread(read_all, source)
        assert all(each.result(PATIENCE) for each in writers)
        source.close()
        assert np.count_nonzero(np.diff(reader.result(PATIENCE))) == 1


def test_writes_and_reads_time_out():
    with feed(capacity_bytes=160) as source:
        with pytest.raises(TimeoutError):
            source.read(1, timeout=0)
        result = source.write(hits(100), timeout=0)
        assert not result and result.timed_out and result.count >= source.capacity() == 10
        source.cancel()


def test_a_stop_ends_writes_and_reads():
    with channel() as out, hoststream.Feed(HIT, out, capacity_bytes=160) as source:
        writer = in_thread(source.write, hits(100))
        out.request_stop()
        assert writer.result(PATIENCE).stopped
        assert source.read(1) is None


@pytest.fixture
def held_turn():
    """A feed whose turn is held by a writer that waits for room."""
    with feed("i4", capacity_bytes=4, stall_timeout=float("inf")) as source:
        in_thread(source.write, [0] * 10)
        wait_until(lambda: source.stats().written)
        yield source
        source.cancel()


@pytest.mark.parametrize("end", ["request_stop", "cancel"])
def test_a_wait_for_a_turn_sees_a_stop(held_turn, end):
    source = held_turn
    assert source.write(1, timeout=0) == hoststream.WriteResult(0, timed_out=True)
    waiter = in_thread(source.write, 1)
    getattr(source, end)()
    assert waiter.result(PATIENCE) == hoststream.WriteResult(0, stopped=True)
    assert source.write(1, timeout=0) == hoststream.WriteResult(0, stopped=True)


def test_a_wait_for_a_turn_sees_a_close(held_turn):
    source = held_turn
    waiter = in_thread(source.write, 1)
    source.close()
    with pytest.raises(hoststream.UsageError, match="closed"):
        waiter.result(PATIENCE)


def test_writers_take_turns_in_the_order_in_which_they_came(held_turn):
    def write(value):
        started.append(value)
        return held_turn.write(value)

    started, writers, interval = [], [], sys.getswitchinterval()
    sys.setswitchinterval(PATIENCE)  # A writer then keeps the GIL until it has its place.
    try:
        for value in range(1, 6):
            writers.append(in_thread(write, value))
            wait_until(lambda: len(started) == len(writers))
    finally:
        sys.setswitchinterval(interval)
    assert [held_turn.read(1)[0] for _ in range(15)] == [0] * 10 + [1, 2, 3, 4, 5]
    assert all(each.result(PATIENCE) for each in writers)


def test_a_feed_that_stands_alone_is_read_to_its_end_when_its_block_is_left():
    with feed() as source:
        source.write(hits(1000))
        reader = in_thread(lambda: time.sleep(0.1) or read_all(source))
    assert np.array_equal(reader.result(PATIENCE), hits(1000))


def test_a_forked_child_does_not_wait_for_a_writer_that_was_left_behind():
    script = """
        with hoststream.Feed("i4", backend="cpu", capacity_bytes=4, stall_timeout=1e6) as feed:
            threading.Thread(target=feed.write, args=(range(100),)).start()
            while not feed.stats().written:
                time.sleep(0.001)
            if os.fork() == 0:
                try:
                    feed.write(1)
                except hoststream.UsageError as error:
                    print("fork" in str(error), flush=True)
                os._exit(0)
            os.wait()
            feed.cancel()
    """
    assert run_python(script) == "True"


def test_a_closed_feed_refuses_writes():
    with feed() as source:
        source.close()
        with pytest.raises(hoststream.UsageError, match="closed"):
            source.write(hits(1))


def test_unread_records_are_a_failure():
    with pytest.raises(hoststream.Error, match="3 records unread"), feed() as source:
        source.write(hits(3))
        source.watch([])


def test_an_exception_in_the_block_closes_the_feed_and_leaves_its_channel_alone():
    with channel() as out:
        with pytest.raises(ZeroDivisionError), hoststream.Feed(HIT, out) as source:
            source.write(hits(3))
            raise ZeroDivisionError
        assert np.array_equal(read_all(source), hits(3)) and not out.stop_requested()


def test_a_callbacks_exception_reaches_the_writer():
    with channel() as out, hoststream.Feed(HIT, out, capacity_bytes=160) as source:
        out.subscribe(lambda _: 1 / 0)
        out.push(hits(1))
        with pytest.raises(ZeroDivisionError):
            source.write(hits(100))


def test_waiting_for_results_of_an_open_feed_is_reported():
    stalls = queue.Queue()

    def on_stall(stall):
        stalls.put(stall.cause)
        if stall.cause == "open_feed":
            stall.cancel()

    with channel(stall_timeout=0.2, on_stall=on_stall) as out, hoststream.Feed(HIT, out) as source:
        in_thread(lambda: (source.read(1), source.read(1)))
        source.write(hits(1))
        assert list(out) == []
    assert "open_feed" in stalls.queue


def test_a_feed_takes_its_channels_options():
    with channel() as out, pytest.raises(ValueError, match="backend"):
        hoststream.Feed(HIT, out, backend="cuda")
