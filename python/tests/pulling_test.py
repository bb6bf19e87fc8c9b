"""Iteration, views, asyncio and messages."""

import asyncio
import gc
import select

import numpy as np
import pytest
from support import HIT, PATIENCE, channel, hits, in_thread, produce, wait_until

import hoststream


@pytest.mark.parametrize("mode", ["zerocopy", "batch"])
@pytest.mark.parametrize("capacity_bytes", [16, 1024, 1 << 20])
def test_kept_batches_stay_correct_over_many_laps(mode, capacity_bytes):
    sent = hits(min(capacity_bytes * 10, 500_000))
    with channel(mode=mode, capacity_bytes=capacity_bytes) as out:
        producer = produce(out, sent)
        batches = list(out)
    assert producer.result() == hoststream.WriteResult(len(sent))
    assert all(each.dtype == HIT and each.flags.writeable and len(each) for each in batches)
    assert np.array_equal(np.concatenate(batches), sent)
    assert out.stats() == hoststream.Stats(len(sent), 0, 0, True, 0.0)


def test_views_are_read_only_and_bring_every_record():
    sent, seen = hits(300_000), 0
    with channel(capacity_bytes=1 << 16) as out:
        produce(out, sent)
        for view in out.views():
            assert not view.flags.writeable
            assert np.array_equal(view, sent[seen : seen + len(view)])
            seen += len(view)
    assert seen == len(sent)


def test_waiting_runs_are_joined_up_to_a_quarter_of_the_ring():
    with channel() as out:
        producer = produce(out, hits(out.capacity() * 8))
        sizes = []
        for view in out.views():
            sizes.append(len(view))
            wait_until(lambda: producer.done() or out.stats().fill > 0.9)
    assert (128 << 10) // HIT.itemsize < max(sizes) <= out.capacity() // 4


def test_leases_number_each_partition_without_gaps():
    with channel(partitions=3, capacity_bytes=4096) as out:
        producers = [in_thread(out.push, hits(5000, p * 10**6), p) for p in range(3)]
        in_thread(lambda: ([each.result() for each in producers], out.close()))
        reached = [0, 0, 0]
        while True:
            with out.lease() as lease:
                if lease is None:
                    break
                assert lease.sequence == reached[lease.partition]
                first = lease.partition * 10**6 + lease.sequence
                assert np.array_equal(lease.records, hits(len(lease.records), first))
                reached[lease.partition] += len(lease.records)
    assert reached == [5000] * 3


def test_leaving_a_loop_over_views_frees_the_ring():
    with channel("u1", capacity_bytes=1) as out:
        produce(out, [1, 2, 3])
        for _ in out.views():
            break
        assert [int(batch[0]) for batch in out] == [2, 3]


def test_a_view_beyond_its_scope_keeps_the_memory():
    with channel() as out:
        out.push(hits(1, 7))
        with out.lease() as lease:
            stale = lease.records["id"]
    del out, lease
    gc.collect()
    hoststream.trim_cache()
    assert stale.tolist() == [7]
    del stale
    wait_until(lambda: gc.collect() >= 0 and hoststream.trim_cache() >= 4 << 20)


def test_a_copy_goes_into_the_memory_of_one_that_was_freed_and_of_no_other():
    with hoststream.Tap(backend="cpu") as tap:
        for value in range(3):
            tap.send(np.full(1 << 20, value, "u1"))
        kept, dropped = tap.receive()[1], tap.receive()[1]
        address = dropped.ctypes.data
        del dropped
        last = tap.receive()[1]
    assert last.ctypes.data == address and (last == 2).all() and (kept == 0).all()


def test_receive_times_out_and_ends():
    with channel() as out:
        for timeout in (0, 0.12):
            with pytest.raises(TimeoutError):
                out.receive(timeout)
        out.push((1, 0.5))
        assert out.receive(PATIENCE).tolist() == [(1, 0.5)]
        out.close()
        assert out.receive() is None


def test_select_takes_a_channel():
    with channel() as out:
        assert select.select([out], [], [], 0)[0] == []
        out.push(hits(1))
        assert select.select([out], [], [], PATIENCE)[0] == [out]
        assert len(out.receive(0)) == 1


def test_async_iterators_share_the_records_and_the_loop():
    async def consume(out):
        return [batch async for batch in out]

    async def main(out):
        consumers = asyncio.gather(consume(out), consume(out))
        await asyncio.sleep(0)  # Both now wait, and this task must still get to run.
        produce(out, hits(50_000))
        return await consumers

    with channel(capacity_bytes=8192) as out:
        first, second = asyncio.run(main(out))
    assert np.array_equal(np.sort(np.concatenate(first + second), order="id"), hits(50_000))


def test_a_cancelled_async_wait_loses_nothing():
    async def main(out):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(aiter(out)), 0.01)
        out.push(hits(1))
        out.close()
        return [len(batch) async for batch in out]

    with channel() as out:
        assert asyncio.run(main(out)) == [1]


def test_a_full_ring_drops_and_counts():
    with channel(overflow="drop", capacity_bytes=1024) as out:
        assert out.push(hits(1000))
        out.close()
        received = sum(map(len, out))
    assert (received, out.stats().dropped) == (64, 936)


def test_a_push_can_time_out():
    with channel(capacity_bytes=1024) as out:
        assert out.push(hits(100), timeout=0.01) == hoststream.WriteResult(64, timed_out=True)
        out.cancel()


def test_messages_arrive_whole():
    sent = [bytes([n % 251]) * (n % 300) for n in range(2000)]
    with channel(bytes, capacity_bytes=4096) as log:
        produce(log, sent)
        assert [message for batch in log for message in batch] == sent
    with channel(bytes, capacity_bytes=4096) as log:
        produce(log, sent)
        assert [bytes(view) for batch in log.views() for view in batch] == sent


def test_a_message_that_is_too_long_fails_the_channel():
    with pytest.raises(hoststream.UsageError, match="70000 bytes"), channel(bytes) as log:
        log.push(bytes(70_000))
        log.finish()
