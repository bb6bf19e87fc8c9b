"""The names and keywords of channels, feeds and sinks, on the CPU backend."""

import ast
import asyncio
import ctypes
import faulthandler
import os
import queue
import select
from pathlib import Path

import numpy as np
import pytest

import hoststream
from hoststream import Channel, Error, Feed, FeedStats, Lease, Stall, Stats, UsageError, WriteResult

HIT = np.dtype([("id", "u8"), ("score", "f4")], align=True)


@pytest.fixture(autouse=True)
def _end_a_hang():
    faulthandler.dump_traceback_later(120, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def closed_with(records, dtype="i4"):
    channel = Channel(dtype, backend="cpu")
    channel.push(records)
    channel.close()
    return channel


def joined(batches):
    return [record for batch in batches for record in batch.tolist()]


def check_defaults(function, **wanted):
    """The extension's functions tell their parameters only through their stubs."""
    found = ast.parse(Path(hoststream.__file__).with_name("_core.pyi").read_text())
    for name in function.split("."):
        found = next(node for node in found.body if getattr(node, "name", "") == name)
    given = found.args
    pairs = [
        *zip(given.args[::-1], given.defaults[::-1], strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    defaults = {parameter.arg: ast.literal_eval(value) for parameter, value in pairs}
    assert {name: defaults[name] for name in wanted} == wanted


def test_defaults_stay():
    shared = {"device": None, "capacity_bytes": 4 << 20, "partitions": 1, "on_stall": None}
    check_defaults(
        "Channel.__init__", mode="zerocopy", backend="cuda", overflow="block", wait="adaptive"
    )
    check_defaults(
        "Channel.__init__", batch_bytes=0, linger=100e-6, consumer_cpus=(), stall_timeout=2
    )
    check_defaults("Channel.__init__", **shared | {"capacity_bytes": None})
    check_defaults("Feed.__init__", channel=None, backend=None, stall_timeout=None, **shared)
    check_defaults("Channel.subscribe", copy=True, concurrent=False, on_end=None)
    for method in ["Channel.writer", "Channel.push", "Feed.reader"]:
        check_defaults(method, partition=None)
    for method in ["Feed.write", "Feed.read"]:
        check_defaults(method, partition=0, timeout=None)
    for method in ["Receiving.receive", "Channel.lease", "Delivering.drain", "Channel.push"]:
        check_defaults(method, timeout=None)
    for method in ["Delivering.finish", "Feed.finish"]:
        check_defaults(method, timeout=None)


def test_results_keep_their_fields_in_order():
    stats = Stats(
        delivered=1, dropped=2, discarded=3, exact=True, fill=0.5, cancelled=True, failed=False
    )
    assert stats == Stats(1, 2, 3, True, 0.5, True, False) != Stats(1, 2, 3, True, 0.5)
    assert FeedStats(written=2, read=1) == FeedStats(2, 1)
    assert WriteResult(count=1, timed_out=True, stopped=False) == WriteResult(1, True, False)
    assert WriteResult(0) and not WriteResult(1, True) and not WriteResult(1, False, True)
    assert Lease(records=[7], partition=1, sequence=2) == Lease([7], 1, 2)
    stall = Stall(cause="lease", partition=1, duration=2.0, message="why", cancel=print)
    assert stall == Stall("lease", 1, 2.0, "why", print)


@pytest.mark.parametrize(("mode", "wait"), [("zerocopy", "adaptive"), ("batch", "spin")])
def test_subscribers_see_every_record(mode, wait):
    copies, viewed, ends = [], [], []
    with Channel(
        dtype=HIT,
        mode=mode,
        backend="cpu",
        device=None,
        capacity_bytes=5000,
        partitions=2,
        overflow="block",
        wait=wait,
        batch_bytes=64,
        linger=0.001,
        consumer_cpus=os.sched_getaffinity(0),
        stall_timeout=60,
        on_stall=None,
    ) as hits:
        hits.subscribe(copies.append, on_end=ends.append)
        hits.subscribe(callback=lambda view: viewed.extend(view["id"]), copy=False, concurrent=True)
        assert hits.dtype == HIT and hits.capacity() == 256 and hits.partitions() == 2
        assert isinstance(hits.writer(), int) and hits.writer(partition=1) == hits.writer(1)
        assert hits.push((1, 0.5), 1) == WriteResult(1)
        hits.drain()
        assert hits.push(records=[(2, 1), (3, 2)], partition=1, timeout=60).count == 2
        hits.drain(timeout=60)
        assert hits.stats().delivered == 3
        assert hits.finish(timeout=60) == hits.finish() == Stats(3, 0, 0, True, 0)
    assert joined(copies) == [(1, 0.5), (2, 1), (3, 2)] and viewed == [1, 2, 3]
    assert [stats.delivered for stats in ends] == [3]


def test_every_way_to_pull_gives_the_records():
    async def gather(channel):
        return [batch async for batch in channel]

    for pull in [
        iter,
        lambda channel: channel.views(),
        lambda channel: asyncio.run(gather(channel)),
    ]:
        with closed_with([1, 2, 3]) as channel:
            assert joined(pull(channel)) == [1, 2, 3]
    with closed_with(7) as channel:
        assert select.select([channel.fileno()], [], [], 60)[0]
        batch = channel.receive(timeout=60)
        assert isinstance(batch, np.ndarray) and batch.dtype == "i4" and batch.flags.writeable
        assert batch.tolist() == [7] and channel.receive() is None
    with closed_with(7) as channel:
        with channel.lease(timeout=60) as lease:
            assert isinstance(lease, Lease) and not lease.records.flags.writeable
            assert (lease.records.tolist(), lease.partition, lease.sequence) == ([7], 0, 0)
        with channel.lease(60) as lease:
            assert lease is None


def test_messages_are_bytes_or_memoryviews():
    with closed_with([b"abc", b""], bytes) as channel:
        assert channel.dtype is None
        assert [message for batch in channel for message in batch] == [b"abc", b""]
    with closed_with(b"abc", bytes) as channel, channel.lease() as lease:
        assert isinstance(lease.records[0], memoryview) and bytes(lease.records[0]) == b"abc"


def test_a_channel_stops_drops_and_cancels():
    with Channel("i4", backend="cpu", capacity_bytes=4, overflow="drop") as channel:
        assert channel.stop_requested() is False
        channel.request_stop()
        while not channel.stop_requested():
            pass
        assert channel.push([1, 2, 3])
        channel.cancel()
        stats = channel.finish()
        assert (stats.delivered, stats.dropped, stats.discarded) == (0, 2, 1)
        assert stats.cancelled and stats.exact and not stats.failed and channel.push(4).stopped


def test_a_feed_is_written_and_read():
    with Channel("u1", backend="cpu") as channel:
        with Feed(dtype="i4", channel=channel, capacity_bytes=8, partitions=2) as feed:
            assert feed.dtype == "i4" and feed.capacity() == 2 and feed.partitions() == 2
            assert isinstance(feed.reader(), int) and feed.reader(partition=1) == feed.reader(1)
            assert feed.write(7) and feed.read(5).tolist() == [7]
            result = feed.write(records=[1, 2, 3], partition=1, timeout=0)
            assert result == WriteResult(2, timed_out=True)
            assert feed.stats() == FeedStats(3, 1)
            assert feed.read(most=1, partition=1, timeout=60).tolist() == [1]
            assert feed.read(5, 1).tolist() == [2]
            with pytest.raises(TimeoutError):
                feed.read(1, 1, timeout=0)
            with pytest.raises((UsageError, ValueError)):  # The CPU backend takes no stream.
                feed.watch(0)
            feed.close()
            assert feed.read(1) is None
            assert feed.finish(timeout=60) == feed.finish() == FeedStats(3, 3)
        assert channel.receive() is None


def test_a_feed_stops_and_cancels_with_its_channel():
    with Channel("u1", backend="cpu") as channel, Feed("i4", channel) as feed:
        feed.request_stop()
        assert feed.write(1, 0).stopped
        feed.cancel()
        assert channel.finish().cancelled


def test_a_stall_is_reported_and_can_cancel():
    stalls = queue.Queue()

    def give_up(stall):
        stalls.put(stall)
        stall.cancel()

    options = {"backend": "cpu", "capacity_bytes": 4}
    with Channel("i4", stall_timeout=0.01, on_stall=give_up, **options) as channel:
        assert channel.push([1, 2]).stopped
    with Feed(
        "i4", backend="cpu", device=None, capacity_bytes=4, stall_timeout=0.01, on_stall=give_up
    ) as feed:
        assert feed.write([1, 2]) == WriteResult(1, stopped=True)
    for cause in ["no_consumer", "reader"]:
        stall = stalls.get(timeout=60)
        assert isinstance(stall, Stall) and (stall.cause, stall.partition) == (cause, 0)
        assert stall.duration > 0 and stall.message


def test_failures_keep_their_types():
    assert issubclass(UsageError, Error) and issubclass(Error, RuntimeError)
    assert Error("why").cuda_error == 0 and Error(message="why", cuda_error=2).cuda_error == 2
    with pytest.raises(ValueError):
        Channel("i4", backend="cpu", partitions=0)
    with pytest.raises(TypeError):
        Feed(bytes, backend="cpu")
    with Channel("i4", backend="cpu") as channel:
        with pytest.raises(TimeoutError):
            channel.receive(0)
        channel.writer()
        with pytest.raises(UsageError):
            channel.subscribe(print)
        for method in [channel.close, channel.drain, channel.finish]:
            with pytest.raises((UsageError, ValueError)):  # The CPU backend takes no stream.
                method(0, 0)
    with Channel("i4", backend="cpu") as channel:
        channel.subscribe(lambda batch: 1 / 0)
        channel.push(1)
        with pytest.raises(ZeroDivisionError):
            channel.finish()


def test_a_compiler_finds_what_it_needs():
    headers = Path(hoststream.include_dir())
    for name in ["hoststream/writer.cuh", "hoststream/reader.cuh", "hoststream.h"]:
        assert (headers / name).is_file()
    options = hoststream.cuda_options()
    assert isinstance(options, tuple) and f"-I{headers}" in options
    version = ctypes.CDLL(hoststream.library_path()).hoststream_version
    version.restype = ctypes.c_char_p
    assert version().decode() == hoststream.__version__
    assert hoststream.trim_cache() >= 0


def test_kernels_keep_the_names_of_their_members():
    assert "Hit" in hoststream.cuda_struct("Hit", HIT)
    for dtype, members in [
        ([("id", "u8"), ("class", "f4")], ["id", "class_"]),
        ("c8", ["real", "imag"]),
        ("S4", ["values"]),
    ]:
        source = hoststream.cuda_struct(name="Record", dtype=dtype)
        assert all(f" {member}" in source for member in members)
    assert "hoststream::Message" in hoststream.cuda_struct("Text", bytes)


def test_the_triton_module_keeps_its_names():
    """Importing it takes Triton, so this reads its source."""
    body = ast.parse(Path(hoststream.__file__).with_name("triton.py").read_text()).body
    values = {
        ast.unparse(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)
    }
    functions = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    exported = ast.literal_eval(values["__all__"])
    for name, number in [("OK", 0), ("DROPPED", 1), ("CANCELLED", 2)]:
        assert name in exported and ast.literal_eval(values[name].args[0]) == number
    for name, required, optional in [
        ("layout", ["dtype"], []),
        ("push", ["handle", "layout", "fields"], ["mask"]),
        ("stop_requested", ["handle"], []),
    ]:
        names = [argument.arg for argument in functions[name].args]
        assert name in exported and names[: len(required + optional)] == required + optional
        assert len(names) - len(functions[name].defaults) <= len(required)
    assert ast.literal_eval(functions["push"].defaults[0]) is True
