"""The with block, Ctrl-C, the collector, the exit and fork."""

import asyncio
import contextlib
import faulthandler
import gc
import os
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    GAVE_UP,
    PATIENCE,
    channel,
    hits,
    in_thread,
    library_threads,
    run_python,
    wait_until,
)

import hoststream


def test_leaving_early_cancels_and_frees_the_producer():
    with channel(capacity_bytes=1024) as out:
        producer = in_thread(out.push, hits(100_000))
        next(iter(out))
    result, stats = producer.result(PATIENCE), out.stats()
    assert result.stopped and result.count == stats.delivered + stats.discarded
    wait_until(lambda: library_threads() == 0)


def test_leaving_wakes_another_threads_receive():
    with channel() as out:
        receiver = in_thread(list, out)
    assert receiver.result(PATIENCE) == []


def test_leaving_finishes_a_closed_channel_with_subscribers():
    ends = []
    with channel() as out:
        out.subscribe(len, on_end=ends.append)
        out.push(hits(100_000))
        out.close()
    assert [stats.delivered for stats in ends] == [100_000]


def with_block(make):
    with make():
        pass


def with_exception(make):
    with pytest.raises(ZeroDivisionError), make():
        raise ZeroDivisionError


def forgotten(make):
    make()


def forgotten_in_a_cycle(make):
    cycle = [make()]
    cycle.append(cycle)
    del cycle
    gc.collect()


def filled(kind, take):
    """It has 50 values on their way to `take`, and has not been closed."""
    if kind == "tap":
        made = hoststream.Tap(backend="cpu", capacity_bytes=1 << 16)
        made.subscribe(lambda name, array: take(made and array))
    else:
        made = channel("i8")
        getattr(made, kind)(take)
    for value in range(50):
        made.send(np.array([value])) if kind == "tap" else made.push(value)
    return made


@pytest.mark.parametrize("kind", ["subscribe", "listen", "tap"])
@pytest.mark.parametrize("end", [with_block, with_exception, forgotten, forgotten_in_a_cycle])
def test_every_ending_delivers_all_and_says_nothing(end, kind, capfd):
    seen = []
    end(lambda: filled(kind, lambda batch: (time.sleep(0.001), seen.extend(batch))))
    if end in (with_block, with_exception):
        assert len(seen) == 50
    wait_until(lambda: gc.collect() >= 0 and library_threads() == 0)
    assert seen == list(range(50)) and capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "run",
    [
        "fill()",
        "kept = fill()",
        "kept = fill(); sys.exit()",
        "import atexit; atexit.register(lambda: globals().update(kept=fill()))",
        "import multiprocessing as m; m.get_context('fork').Process(target=fill).start()",
    ],
)
def test_a_script_that_just_ends_delivers_all(run):
    script = f"""
        import numpy
        def fill():
            tap = hoststream.Tap(backend="cpu", capacity_bytes=1 << 16)
            tap.subscribe(lambda name, array: (time.sleep(0.002), print(array, flush=True)))
            for value in range(50):
                tap.send(numpy.array(value))
            return tap
        {run}
    """
    assert run_python(script).split() == [str(value) for value in range(50)]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_that_imports_the_package_itself_delivers_all(tmp_path, method):
    script = f"""
        import multiprocessing, threading, time
        def work():
            import hoststream
            global out
            out = hoststream.Channel("i8", backend="cpu")
            out.listen(lambda batch: print(len(batch), flush=True), min_records=1000)
            out.push(1)
            threading.Timer(0.1, out.push, [2]).start()
        if __name__ == "__main__":
            multiprocessing.get_context({method!r}).Process(target=work).start()
    """
    (path := tmp_path / "script.py").write_text(textwrap.dedent(script))
    assert subprocess.check_output([sys.executable, path], timeout=PATIENCE) == b"2\n"


def test_a_subclass_with_a_finalizer_of_its_own_still_winds_down():
    class Noted(hoststream.Channel):
        def __del__(self):
            seen.append("gone")

    seen, out = [], Noted("i4", backend="cpu")
    out.listen(seen.extend, min_records=10)
    out.push(1)
    del out
    wait_until(lambda: seen == ["gone", 1])


def test_a_push_after_the_block_is_counted_and_reported(capfd):
    with channel() as out:
        out.subscribe(len)
        out.push(hits(1))
    assert out.push(hits(3)).stopped and out.stats().discarded == 3
    del out
    assert "had ended when 3 more records came" in capfd.readouterr().err


def test_a_stop_that_a_thread_sees_only_after_the_block_is_reported(capfd):
    with channel() as out:
        out.subscribe(len)
        out.push(hits(1))
    assert capfd.readouterr().err == "" and out.stop_requested()
    del out
    assert "may have been cut short" in capfd.readouterr().err


def test_a_blocking_listener_beside_a_loop_that_is_left_early_gets_what_the_loop_got():
    heard = []
    with channel("i4") as out:
        out.writer()
        out.listen(heard.extend, min_records=1000)
        out.push(1)
        next(iter(out))
    assert heard == [1]


def test_ctrl_c_ends_a_slow_exit():
    script = """
        import numpy
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        out = hoststream.Channel("V4096", backend="cpu")
        out.subscribe(lambda batch: time.sleep(3))
        out.push(numpy.zeros(1000, "V4096"))
        signal.setitimer(signal.ITIMER_REAL, 0.3)
    """
    run_python(script, says=".*KeyboardInterrupt.*")


def test_a_file_that_only_a_callback_has_is_complete_after_the_exit(tmp_path):
    script = f"""
        out = hoststream.Channel("u1", backend="cpu")
        out.subscribe(open({str(tmp_path / "out")!r}, "wb").write)
        out.push(range(100))
    """
    run_python(script)
    assert (tmp_path / "out").read_bytes() == bytes(range(100))


def test_records_that_nobody_has_tried_to_read_are_an_error(capfd):
    with pytest.raises(hoststream.UsageError, match="nobody has tried"), channel() as out:
        out.push(hits(10))
    assert out.stats().discarded == 10 and capfd.readouterr().err == ""
    with pytest.raises(ZeroDivisionError), channel() as out:
        out.push(hits(10))
        raise ZeroDivisionError
    assert out.stats().discarded == 10 and "nobody has tried" in capfd.readouterr().err


def test_a_cancel_discards_and_says_nothing(capfd):
    with channel() as out:
        out.push(hits(10))
        out.cancel()
    assert out.stats().discarded == 10 and capfd.readouterr().err == ""


@pytest.mark.parametrize("call", ["drain", "finish"])
@pytest.mark.parametrize("has_received", [False, True])
def test_the_only_receiver_cannot_wait_for_itself(call, has_received):
    with channel(stall_timeout=0.1, on_stall=repr) as out:
        if has_received:
            out.push(hits(1))
            out.receive()
        out.push(hits(10))
        with pytest.raises(hoststream.UsageError, match=f"{call} cannot succeed"):
            getattr(out, call)()
        out.close()
        assert sum(map(len, out)) == 10


@pytest.mark.parametrize(
    "wait",
    [
        "idle.receive()",
        "next(idle.views())",
        "idle.push(range(1000))",
        "busy.drain()",
        "busy.finish()",
        "feed.write(range(1000))",
        "feed.read(1)",
        "busy.listen(len).finish()",
        "busy.__exit__(None, None, None)",
        "busy.__exit__(KeyError, KeyError(), None)",
        "hoststream.Resident(idle, lambda stream: go.wait()).__exit__(None, None, None)",
        "[tap.send(numpy.zeros(400)) for _ in range(9)]",
    ],
)
def test_ctrl_c_ends_a_wait(wait):
    script = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        options = dict(backend="cpu", capacity_bytes=64, stall_timeout=1e6)
        idle, busy = hoststream.Channel("i8", **options), hoststream.Channel("i8", **options)
        feed, go = hoststream.Feed("i8", **options), threading.Event()
        busy.subscribe(lambda _: go.wait())
        busy.push(1)
        import numpy
        tap = hoststream.Tap(backend="cpu", capacity_bytes=4096, stall_timeout=1e6)
        tap.subscribe(lambda name, array: go.wait())
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
        hoststream.cancel_all()
        go.set()
    """
    assert run_python(script) == "interrupted"


def test_a_channel_that_only_its_callback_refers_to_is_collected():
    def make():
        out = channel()
        out.subscribe(lambda _: out.request_stop())
        out.writer()
        return weakref.ref(out)

    reference = make()
    gc.collect()
    assert reference() is None
    wait_until(lambda: library_threads() == 0)


def test_collection_does_not_wait_for_a_callback():
    entered, go = threading.Event(), threading.Event()
    out = channel()
    out.subscribe(lambda _: (entered.set(), go.wait()))
    out.push(hits(1))
    assert entered.wait(PATIENCE)
    del out
    go.set()
    wait_until(lambda: library_threads() == 0)


def test_a_callback_may_drop_the_last_reference():
    go, holder = threading.Event(), [channel(partitions=2)]
    reference = weakref.ref(holder[0])
    holder[0].subscribe(lambda _: (go.wait(), holder.clear(), gc.collect()))
    holder[0].push(hits(1), 0)
    holder[0].push(hits(1), 1)
    go.set()
    wait_until(lambda: reference() is None and library_threads() == 0)


@pytest.mark.parametrize(
    "body", ["pass", "threading.Event().wait()", "while True: time.sleep(0)", "while True: pass"]
)
def test_the_interpreter_exits_whatever_a_callback_does(body):
    script = f"""
        entered = threading.Event()
        def callback(_):
            entered.set()
            {body}
        def produce():
            while out.push(range(1000)):
                pass
        out = hoststream.Channel("i8", backend="cpu", capacity_bytes=1024, on_stall=callback)
        out.subscribe(callback)
        threading.Thread(target=produce, daemon=True).start()
        idle = hoststream.Channel("i8", backend="cpu")
        threading.Thread(target=list, args=(idle,), daemon=True).start()
        entered.wait()
        print("leaving")
    """
    says = "" if body == "pass" else GAVE_UP
    assert run_python(script, says=f"({says})(hoststream: [^\n]*\n)*") == "leaving"


def test_the_interpreter_exits_cleanly_with_callbacks_in_flight():
    """HOSTSTREAM_EXITS sets the number of runs."""
    faulthandler.cancel_dump_traceback_later()  # Each run has a deadline of its own.
    script = """
        import numpy, random
        def forever(*steps):
            def run():
                try:
                    while True:
                        for step in steps:
                            step()
                except hoststream.UsageError:
                    while True:  # It goes on calling while the interpreter is taken apart.
                        out.stats(), out.push([1]), pulled.receive()
            threading.Thread(target=run, daemon=True).start()
        out, pulled = (hoststream.Channel("i8", backend="cpu", partitions=2) for _ in range(2))
        tap = hoststream.Tap(backend="cpu", capacity_bytes=1 << 16)
        out.subscribe(lambda batch: time.sleep(0), concurrent=True, on_end=repr)
        out.listen(list), out.listen(sum, overflow="drop")
        tap.subscribe(lambda name, array: array.sum())
        forever(lambda: out.push(range(100)), lambda: tap.send(numpy.ones(100)))
        forever(lambda: pulled.push([1]), pulled.receive)
        def forget():
            made = hoststream.Channel("i8", backend="cpu", capacity_bytes=64)
            made.listen(len), made.push(1), time.sleep(0.001)
        forever(forget)
        time.sleep(random.random() / 50)
    """
    with ThreadPoolExecutor(2) as pool:
        runs = [script] * int(os.environ.get("HOSTSTREAM_EXITS", 40))
        # Producers that go on after the end are reported.
        assert set(pool.map(lambda one: run_python(one, says="(hoststream: [^\n]*\n)*"), runs)) == {
            ""
        }


def test_kernels_are_freed_before_a_later_librarys_exit_handler_waits_for_them():
    script = """
        out = hoststream.Channel("i8", backend="cpu")
        import atexit, colorsys
        atexit.register(lambda: print(out.stop_requested()))
        out.writer()
    """
    assert run_python(script, says=".*may have been cut short.*") == "True"


def test_a_forked_child_is_refused_and_harms_nothing():
    script = """
        with hoststream.Channel("i8", backend="cpu") as out:
            out.push(1)
            if os.fork() == 0:
                try:
                    out.receive()
                except hoststream.UsageError as error:
                    print("fork" in str(error))
                with hoststream.Channel("i8", backend="cpu") as own:
                    own.push(2)
                    print(own.receive())
                sys.exit(0)
            print(os.wait()[1], out.receive())
    """
    assert run_python(script).split() == ["True", "[2]", "0", "[1]"]


def test_the_block_finishes_a_channel_whose_finish_timed_out():
    go_on = threading.Event()
    with channel() as out:
        out.subscribe(lambda batch: go_on.wait())
        out.push(hits(50_000))
        with pytest.raises(TimeoutError):
            out.finish(timeout=0.01)
        go_on.set()
    assert out.stats().delivered == 50_000


def test_the_block_raises_a_failure_once_though_it_cancels():
    with pytest.raises(hoststream.UsageError, match="9999 bytes"):  # noqa: SIM117
        with channel(bytes, capacity_bytes=4096) as out:
            out.push(b"x" * 9999)
            with contextlib.suppress(TimeoutError):
                out.receive(0.5)  # The library looks for such failures every 20 ms.
    with channel(bytes, capacity_bytes=4096) as out:
        out.push(b"x" * 9999)
        with pytest.raises(hoststream.UsageError):
            out.drain()


def test_an_exception_that_nobody_asked_for_is_printed(capfd):
    out = channel()
    out.subscribe(lambda batch: 1 / 0)
    out.push(hits(1))
    wait_until(out.stop_requested)
    del out
    said = []
    wait_until(lambda: (gc.collect(), said.append(capfd.readouterr().err), any(said))[-1])
    assert "ZeroDivisionError" in "".join(said)


def test_async_for_raises_a_failure_that_is_a_timeout():
    def give_up(stall):
        raise TimeoutError("stuck")

    async def read(out):
        async for _ in out:
            pass

    out = channel(stall_timeout=0.01, on_stall=give_up)
    out.push(hits(1))
    wait_until(out.stop_requested)
    with pytest.raises(TimeoutError, match="stuck"):
        asyncio.run(read(out))
