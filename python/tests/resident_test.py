"""Resident and the ways out of an interrupted cell, on the CPU backend."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from support import channel, library_threads, run_python, wait_until

import hoststream


class Squares:
    """A kernel that squares what it is fed, and notes how each launch has ended."""

    def __init__(self, out, **feed_options):
        self.out, self.feed, self.paused = out, hoststream.Feed("i8", out, **feed_options), []

    def __call__(self, stream):
        assert stream == 0
        while (batch := self.feed.read(100)) is not None:
            self.out.push(batch * batch)
        self.paused.append(self.out.paused())

    def await_two_slices(self):
        goal = len(self.paused) + 2
        wait_until(lambda: len(self.paused) >= goal)

    def ended_once(self):
        return all(self.paused[:-1]) and not self.paused[-1]


def test_records_cross_slices_once_and_the_feeds_end_ends_the_loop():
    with channel("i8") as out:
        kernel = Squares(out)
        hoststream.Resident(out, kernel, slice=0.001)
        for first in range(0, 3000, 1000):
            kernel.feed.write(np.arange(first, first + 1000))
            kernel.await_two_slices()
        kernel.feed.close()
        assert np.array_equal(np.concatenate(list(out)), np.arange(3000) ** 2)
    assert kernel.ended_once()


@pytest.mark.parametrize("own_block", [True, False])
def test_leaving_a_block_lets_the_kernel_read_all_that_was_written(own_block):
    seen = []
    with channel("i8") as out:
        out.subscribe(seen.extend)
        kernel = Squares(out)
        resident = hoststream.Resident(out, kernel)
        kernel.feed.write(np.arange(20_000))
        if own_block:
            with resident:
                pass
            assert kernel.ended_once()
    assert np.array_equal(seen, np.arange(20_000) ** 2)
    assert not out.stats().cancelled


def test_leaving_a_block_stops_a_kernel_without_a_feed():
    numbers, seen = itertools.count(), []
    with channel("i8") as out:

        def launch(stream):
            while not out.stop_requested():
                out.push(next(numbers))

        out.subscribe(seen.extend)
        with hoststream.Resident(out, launch):
            wait_until(lambda: len(seen) > 100)
    assert seen == list(range(next(numbers)))


def test_an_exception_in_the_block_loses_nothing_that_was_written():
    out, seen = channel("i8"), []
    out.subscribe(seen.extend)
    kernel = Squares(out)
    with pytest.raises(KeyError), hoststream.Resident(out, kernel):
        kernel.feed.write(range(1000))
        raise KeyError
    assert not out.finish().cancelled and np.array_equal(seen, np.arange(1000) ** 2)


def test_an_exception_in_launch_fails_the_channel():
    with channel("i8") as out:
        hoststream.Resident(out, lambda stream: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            out.finish()


def test_bad_arguments_are_refused_and_leave_the_channel_usable():
    with channel("i8") as out:
        kernel = Squares(out)
        with pytest.raises(TypeError, match="a Channel"):
            hoststream.Resident(kernel.feed, kernel)
        with pytest.raises(TypeError, match="a function"):
            hoststream.Resident(out, None)
        with pytest.raises(ValueError, match="slice is 5 s; allowed: 0.0001 s to 1 s"):
            hoststream.Resident(out, kernel, slice=5)
        out.subscribe(len)
        hoststream.Resident(out, kernel)
        with pytest.raises(hoststream.UsageError, match="only one Resident"):
            hoststream.Resident(out, kernel)
    assert kernel.ended_once()


def test_a_finished_channel_and_its_resident_are_collected():
    out = channel("i8")
    kernel = Squares(out)
    hoststream.Resident(out, kernel)
    kernel.feed.finish()
    gone = weakref.ref(out)
    del out, kernel
    wait_until(lambda: gc.collect() >= 0 and gone() is None and library_threads() == 0)


def test_the_interpreter_exits_under_a_running_resident():
    script = """
        out = hoststream.Channel("i8", backend="cpu")
        feed = hoststream.Feed("i8", out)
        hoststream.Resident(out, lambda stream: feed.read(1))
        time.sleep(0.05)
        print("left")
    """
    assert run_python(script) == "left"


@pytest.mark.parametrize(
    "wait", ["out.receive()", "feed.write(range(100))", "out.subscribe(len); stay(); out.finish()"]
)
def test_an_interrupt_outside_a_block_says_how_to_end_the_kernel(wait):
    script = f"""
        signal.signal(signal.SIGALRM, signal.default_int_handler)

        def stay():
            hoststream.Resident(out, lambda stream: feed.read(1))

        for in_block in False, True:
            out = hoststream.Channel("i8", backend="cpu")
            feed = hoststream.Feed("i8", out, capacity_bytes=64)
            if in_block:
                out.__enter__()
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.3)
                {wait}
            except KeyboardInterrupt as interrupt:
                print("lives on" in str(interrupt), "cancel_all()" in str(interrupt))
            hoststream.cancel_all()
            assert out.finish().cancelled
    """
    assert run_python(script).split() == ["True", "True", "False", "False"]


def test_cancel_all_ends_every_channel_and_feed():
    channels = [channel(), channel()]
    alone = hoststream.Feed("i8", backend="cpu")
    hoststream.cancel_all()
    assert all(each.stop_requested() and each.finish().cancelled for each in channels)
    assert alone.write(1).stopped
