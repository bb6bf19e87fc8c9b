"""Listeners, and what an operator watches."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
from support import GAVE_UP, PATIENCE, channel, in_thread, library_threads, run_python, wait_until

import hoststream
from hoststream import ListenerStats


def test_a_stuck_dashboard_costs_the_recorder_nothing_and_then_shows_the_newest():
    recorded, shown, free = [], [], threading.Event()
    with channel("i8") as out:
        out.listen(recorded.append, min_records=10_000)
        screen = out.listen(
            lambda batch: free.wait(PATIENCE) and shown.append(batch),
            overflow="drop",
            capacity_bytes=80,
        )
        out.push(np.arange(200_000))
        out.finish()
        free.set()
    assert np.array_equal(np.concatenate(recorded), np.arange(200_000))
    assert min(map(len, recorded[:-1])) >= 10_000
    assert shown[-1].tolist() == list(range(199_990, 200_000))
    assert screen.stats().delivered + screen.stats().dropped == 200_000


def test_leaving_the_block_of_a_closed_channel_waits_for_its_listeners():
    heard = []
    with channel(bytes) as out:
        out.listen(heard.extend, min_records=1000)
        out.push([b"", b"one", b"x" * 65536])
        out.close()
    assert heard == [b"", b"one", b"x" * 65536]


def test_a_listener_comes_and_goes_while_the_channel_is_pulled():
    heard = []
    with channel("i4") as out:
        out.push(1)
        assert out.receive().tolist() == [1]
        with out.listen(heard.extend, min_records=100):
            out.push(2)
            assert out.receive().tolist() == [2]
        out.push(3)
    assert heard == [2]


@pytest.mark.parametrize("closes", [True, False])
def test_leaving_a_listeners_own_block_loses_nothing(closes):
    heard = []
    with channel("i8") as out:
        with out.listen(heard.append, capacity_bytes=4096):
            out.push(np.arange(400_000))
            if closes:
                out.close()
        assert np.array_equal(np.concatenate(heard), np.arange(400_000))
        out.close()


def test_a_listeners_block_waits_for_a_kernel_that_was_closed_behind_within_it():
    heard = []
    with channel("i4") as out, out.listen(heard.extend):
        hoststream.Resident(out, lambda stream: time.sleep(0.1) or out.push(7))
        out.close()
    assert heard == [7]


def test_a_visitors_block_does_not_wait_for_a_running_channels_end():
    with channel("i4") as out, hoststream.Feed("i4", out) as feed:
        out.subscribe(len)
        hoststream.Resident(out, lambda stream: feed.read(1))
        out.close()
        with out.listen(len):
            pass
        assert feed.write(1)


def test_ctrl_c_ends_the_wait_in_detach():
    script = """
        out = hoststream.Channel("i4", backend="cpu")
        listener = out.listen(lambda batch: time.sleep(600))
        out.push(1)
        while not out.stats().delivered:
            time.sleep(0.001)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            listener.detach()
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(script, says=GAVE_UP) == "interrupted"


def test_a_late_listener_on_a_channel_that_nobody_reads_is_an_error():
    with (
        pytest.raises(hoststream.UsageError, match="before the first writer"),
        channel("i4") as out,
    ):
        out.writer()
        listener = out.listen(len)
        out.push(1)
        out.close()
    assert listener.stats().cancelled


def test_an_exception_ends_only_its_listener(capfd):
    heard = []
    with channel("i4") as out:
        failing = out.listen(lambda batch: 1 / 0)
        out.listen(heard.extend)
        out.push(1)
        with pytest.raises(ZeroDivisionError):
            failing.finish()
        out.push(2)
        out.close()
    assert heard == [1, 2] and failing.stats() == ListenerStats(0, 1, failed=True)
    assert capfd.readouterr().err == ""


def test_the_channels_block_raises_a_blocking_listeners_exception(capfd):
    with pytest.raises(ZeroDivisionError), channel("i4") as out:
        out.listen(lambda batch: 1 / 0)
        out.push(1)
    assert capfd.readouterr().err == ""


def test_a_dropping_listeners_exception_goes_to_stderr_once(capfd):
    with channel("i4") as out:
        out.listen(lambda batch: 1 / 0, overflow="drop")
        out.push(1)
        out.close()
    del out
    gc.collect()
    said = capfd.readouterr().err
    assert said.count("hoststream:") == 1 and "ZeroDivisionError" in said


def test_finish_times_out_or_raises_the_channels_failure():
    with channel("i4") as out:
        out.subscribe(lambda batch: 1 / 0)
        listener = out.listen(len)
        with pytest.raises(TimeoutError):
            listener.finish(timeout=0.01)
        out.push(1)
        with pytest.raises(ZeroDivisionError):
            listener.finish()


def test_a_stuck_blocking_listener_is_a_stall_and_shows_in_the_stats():
    stalls, free = [], threading.Event()
    with channel(
        "i4", capacity_bytes=64, partitions=2, stall_timeout=0.05, on_stall=stalls.append
    ) as out:
        out.listen(lambda batch: free.wait(PATIENCE), capacity_bytes=4)
        pushing = in_thread(out.push, range(100), 1)
        wait_until(lambda: stalls and out.stats().blocked > 0.1)
        free.set()
        pushing.result(PATIENCE)
        stats = out.finish()
    assert (stalls[0].cause, stalls[0].partition) == ("listener", 1)
    assert stats.peak_fill == 1 and stats.blocked == out.partition_stats(1).blocked
    assert out.partition_stats(0).peak_fill == 0


def test_bad_options_are_refused():
    with channel("i4") as out:
        for options in (
            {"overflow": "skip"},
            {"min_records": 0},
            {"max_delay": -1},
            {"capacity_bytes": 3},
        ):
            with pytest.raises(ValueError, match=next(iter(options))):
                out.listen(len, **options)
        with pytest.raises(TypeError, match="a function"):
            out.listen(None)
        with pytest.raises(TypeError, match="generator"):
            out.listen(lambda batch: (yield))


def test_a_channel_with_listeners_is_collected_and_lets_the_interpreter_exit():
    out = channel("i4")
    gone = weakref.ref(out.listen(len))
    del out
    wait_until(lambda: gc.collect() >= 0 and gone() is None and library_threads() == 0)
    script = """
        out = hoststream.Channel("i4", backend="cpu")
        out.listen(lambda batch: time.sleep(60))
        out.listen(len, overflow="drop")
        out.push(1)
        time.sleep(0.05)
    """
    assert run_python(script, says=GAVE_UP) == ""


@pytest.mark.parametrize("way", ["subscribe", "listen"])
def test_leaving_the_block_without_a_close_delivers_all(way, capfd):
    heard = []
    with channel("i4") as out:
        getattr(out, way)(heard.extend)
        out.push(range(1000))
    assert heard == list(range(1000)) and capfd.readouterr().err == ""


def test_a_listener_may_detach_itself_and_be_forgotten():
    heard = []
    with channel("i4") as out:
        holder = [out.listen(lambda batch: (heard.extend(batch), holder.pop().detach()))]
        gone = weakref.ref(holder[0])
        out.push(1)
        wait_until(lambda: gone() is None)
        out.push(2)
    assert heard == [1]


def test_batches_of_messages_are_joined_up_to_a_quarter_of_the_ring():
    sent = [b"%5d" % number for number in range(20_000)]  # Each takes 32 bytes.

    def largest_batch():
        with channel(bytes, capacity_bytes=1 << 20) as out:
            out.push(sent)
            out.close()
            time.sleep(0.02)
            batches = [list(map(bytes, views)) for views in out.views()]
        assert [message for batch in batches for message in batch] == sent
        assert max(map(len, batches)) <= (256 << 10) / 32
        return max(map(len, batches))

    # Only batches that wait already are joined, and nothing shows how far the poller has come.
    wait_until(lambda: largest_batch() > (128 << 10) / 32)
