"""Drains and endings wait for what JAX has dispatched, and leave its sends in order."""

import contextlib
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from jax_support import BACKEND, jax, jnp, lax, recording, run_script, slowly

import hoststream
from hoststream.jax import send


@pytest.mark.parametrize("ending", ["drain", "finish", "close", "block", "exception"])
def test_each_ending_waits_for_what_another_thread_has_dispatched(ending):
    tap = recording(stall_timeout=100)
    function = jax.jit(lambda x: (send(tap, y := slowly(x)), y)[1])
    if ending == "finish":  # The thread has not even compiled it.
        function = function.lower(5.0).compile()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(function, 5.0)
    if ending in ("block", "exception"):
        with contextlib.suppress(KeyError), tap:
            {"block": None}[ending]
    else:
        getattr(tap, ending)()
    if ending == "close":
        tap.finish()
    assert tap.got == [("", future.result())]
    tap.finish()


def test_a_drain_waits_for_calls_whose_threads_and_results_are_gone():
    """It has a process of its own, since a new thread often gets the id of an earlier one."""
    script = """
        import _thread, threading
        from jax_support import slowly
        got, meeting = [], threading.Barrier(2)

        def compute(x):
            send(tap, late := slowly(x))
            return {"late": late, "x": x}

        def call_and_end(function, argument):
            assert list(function(argument)) == ["late", "x"]
            meeting.wait()

        with hoststream.Tap(backend="cpu") as tap:
            tap.subscribe(lambda *item: got.append(item))
            jitted, one = jax.jit(compute), jnp.float32(1)
            compiled = jitted.lower(one).compile()
            jax.block_until_ready([jitted(one), compiled(one)])
            # Two take the quick dispatch. The last needs no compiling, but takes the slow one.
            for number, function in enumerate([jitted, compiled, jitted.lower(one).compile()]):
                threading.stack_size((number + 1) << 26)  # So its id is new.
                _thread.start_new_thread(call_and_end, (function, one))
                meeting.wait()
                tap.drain()
                print(len(got))
    """
    done = run_script(script)
    assert (done.stdout.split(), done.stderr) == (["3", "4", "5"], "")


def test_drains_beside_another_threads_calls_leave_its_sends_in_order():
    step = jax.jit(lambda number, m: send(tap, (number, jnp.tanh(m @ m).sum())))
    with recording() as tap, ThreadPoolExecutor(1) as thread:
        m = jnp.ones((64, 64))
        future = thread.submit(lambda: [step(np.int32(number), m) for number in range(5000)])
        while not future.done():
            with contextlib.suppress(TimeoutError):
                tap.drain(timeout=0.0001)
    assert [number for _, (number, _) in tap.got] == list(range(5000))


@pytest.mark.skipif(BACKEND != "cpu", reason="on a GPU, XLA's own launches block first")
def test_any_number_of_drains_time_out_behind_a_stuck_subscriber():
    gate, got = threading.Event(), []
    with hoststream.Tap(backend=BACKEND, capacity_bytes=4096, stall_timeout=100) as tap:
        tap.subscribe(lambda _, value: got.append((gate.wait(60), value)))
        lax.scan(lambda m, i: (jnp.tanh(m @ m), send(tap, i)), jnp.ones((64, 64)), jnp.arange(500))
        for _ in range(50):
            with pytest.raises(TimeoutError):
                tap.drain(timeout=0.001)
        gate.set()
    assert got == [(True, number) for number in range(500)]


def test_a_threads_sends_keep_their_order_across_devices():
    script = """
        from jax.sharding import PartitionSpec as P
        from jax_support import slowly

        def late(x):
            send(tap, slowly(x[0]), "slow")

        with hoststream.Tap(backend="cpu") as tap:
            tap.subscribe(lambda name, _: print(name[:4]))
            mesh = jax.sharding.Mesh(jax.devices(), "d")
            on_both = jax.jit(jax.shard_map(late, mesh=mesh, in_specs=P("d"), out_specs=None))
            on_one = jax.jit(late)
            for _ in range(2):
                on_both(jnp.ones(2))
                send(tap, 1, "next")
                on_one(jax.device_put(jnp.ones(1), jax.devices()[1]))
                send(tap, 1, "last")
    """
    done = run_script(script, JAX_NUM_CPU_DEVICES="2")
    assert (done.stdout.split(), done.stderr) == (["slow", "slow", "next", "slow", "last"] * 2, "")


def test_sends_outlast_the_deleting_of_all_live_arrays():
    script = """
        from jax_support import slowly
        late = jax.jit(lambda x: send(tap, slowly(x), "slow"))

        with hoststream.Tap(backend="cpu") as tap:
            tap.subscribe(lambda name, _: print(name))
            for _ in range(2):
                send(tap, 1, "eager")
                late(1.0)
                for array in jax.live_arrays():
                    array.delete()
                tap.drain()
                print("drained")
    """
    done = run_script(script)
    assert (done.stdout.split(), done.stderr) == (["eager", "slow", "drained"] * 2, "")


def test_a_tap_that_is_forgotten_or_left_to_the_exit_delivers():
    script = """
        def run(last):
            tap = hoststream.Tap(backend="cpu", stall_timeout=100)
            tap.subscribe(lambda _, value: value == last and print(value, flush=True))
            def turn(m, i):
                send(tap, i)
                return jnp.tanh(m @ m), None
            jax.jit(lambda m: jax.lax.scan(turn, m, jnp.arange(last + 1)))(jnp.ones((256, 256)))
            return tap
        run(100)
        kept = run(200)
    """
    done = run_script(script)
    assert (sorted(done.stdout.split()), done.stderr) == (["100", "200"], "")


@pytest.mark.skipif(BACKEND != "cpu", reason="a GPU's loop runs on the thread that calls it")
def test_a_loop_over_the_tap_after_its_close_gets_more_than_the_ring_holds():
    with hoststream.Tap(backend=BACKEND, capacity_bytes=4096) as tap:
        lax.scan(lambda m, i: (jnp.tanh(m @ m), send(tap, i)), jnp.ones((64, 64)), jnp.arange(100))
        tap.close()
        assert [value for _, value in tap] == list(range(100))


@pytest.mark.skipif(BACKEND != "cpu", reason="on a GPU, XLA's own launches block first")
def test_a_loop_that_would_wait_for_its_own_thread_to_receive_is_refused():
    tap = hoststream.Tap(backend=BACKEND, capacity_bytes=4096, stall_timeout=0.01, on_stall=id)
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError, hoststream.UsageError), match="cannot succeed"
    ):
        lax.map(partial(send, tap), jnp.arange(5000))
        tap.drain()
    tap.cancel()


def test_an_interrupt_ends_the_wait_for_dispatched_work():
    script = """
        import os, signal, threading
        gate = threading.Event()
        try:
            with hoststream.Tap(backend="cpu", capacity_bytes=4096, stall_timeout=100) as tap:
                tap.subscribe(lambda *_: gate.wait())
                turn = lambda m, i: (jnp.tanh(m @ m), send(tap, i))
                jax.jit(lambda m: jax.lax.scan(turn, m, jnp.arange(100)))(jnp.ones((256, 256)))
                threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        except KeyboardInterrupt:
            gate.set()
        print(tap.finish().delivered)
    """
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    assert run_script(start + textwrap.dedent(script)).stdout == "100\n"


def test_a_call_whose_dispatch_is_interrupted_is_waited_for():
    script = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gate, got = threading.Event(), []
        with hoststream.Tap(backend="cpu", capacity_bytes=4096, stall_timeout=100) as tap:
            tap.subscribe(lambda _, value: got.append(gate.wait()))

            @jax.jit
            def step(m):
                m = jax.lax.fori_loop(0, 10, lambda _, m: jnp.tanh(m @ m), m)
                send(tap, m[0])

            step(m := jnp.ones((256, 256)))
            threading.Timer(1, lambda: (os.kill(os.getpid(), signal.SIGINT), gate.set())).start()
            try:
                for calls in range(2, 1000):  # It is soon blocked within a dispatch.
                    step(m)
            except KeyboardInterrupt:
                pass
        print(calls - len(got))
    """
    done = run_script(script)
    assert (done.stdout, done.stderr) == ("0\n", "")


def test_a_block_ends_if_another_threads_loop_is_left_while_sends_wait_for_room():
    script = """
        import threading, time
        from jax_support import slowly

        def pull():
            for _ in tap:
                has_one.set()
                time.sleep(0.3)
                break

        def flood(x):
            def step(x, _):
                send(tap, x)
                return x + 1, None

            return jax.lax.scan(step, jnp.full(1024, slowly(x)), length=200)[0], x

        has_one = threading.Event()
        with hoststream.Tap(backend="cpu", capacity_bytes=1 << 16) as tap:
            threading.Thread(target=pull).start()
            jax.jit(flood)(jnp.float32(1))
            has_one.wait()
        print(tap.stats().cancelled)
    """
    assert run_script(script).stdout.strip() == "True"
