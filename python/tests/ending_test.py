"""The with block, Ctrl-C, the collector, the exit and fork."""

import asyncio
import contextlib
import gc
import threading
import weakref

import pytest
from support import PATIENCE, channel, hits, in_thread, library_threads, run_python, wait_until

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


def test_an_exception_in_the_block_cancels_and_passes():
    with pytest.raises(ZeroDivisionError), channel() as out:
        out.push(hits(10))
        out.close()
        raise ZeroDivisionError
    assert out.stats().discarded == 10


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
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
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
    assert run_python(script) == "leaving"


def test_kernels_are_freed_before_a_later_librarys_exit_handler_waits_for_them():
    script = """
        out = hoststream.Channel("i8", backend="cpu")
        import atexit, colorsys
        atexit.register(lambda: print(out.stop_requested()))
        out.writer()
    """
    assert run_python(script) == "True"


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


def test_an_exception_that_nobody_asked_for_is_printed(capsys):
    out = channel()
    out.subscribe(lambda batch: 1 / 0)
    out.push(hits(1))
    wait_until(out.stop_requested)
    del out
    said = []
    wait_until(lambda: (gc.collect(), said.append(capsys.readouterr().err), any(said))[-1])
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
