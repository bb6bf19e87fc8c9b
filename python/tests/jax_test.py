"""hoststream.jax, on a GPU or else on the CPU backend. Skipped without JAX."""

import contextlib
import dataclasses
import gc
import os
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import hoststream

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402
from jax import lax  # noqa: E402

from hoststream.jax import send, summarize  # noqa: E402

BACKEND = "cuda" if jax.default_backend() == "gpu" else "cpu"


def recording(**options):
    tap = hoststream.Tap(**{"backend": BACKEND, "capacity_bytes": 1 << 20, **options})
    tap.got = got = []
    tap.subscribe(lambda *item: got.append(item))
    return tap


@pytest.fixture
def tap():
    with recording() as made:
        yield made


def arrived(tap):
    tap.drain(timeout=120)
    return tap.got


@jax.jit
def slowly(x):
    """It is still running when its caller goes on."""
    big = lax.fori_loop(0, 30, lambda _, m: jnp.tanh(m @ m), jnp.full((384, 384), x))
    return x + 0 * big[0, 0]


def run_script(text, **variables):
    start = "import jax, jax.numpy as jnp, hoststream\nfrom hoststream.jax import send\n"
    command = [sys.executable, "-c", start + textwrap.dedent(text)]
    variables = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@jax.tree_util.register_pytree_with_keys_class
class Own:
    def __init__(self, inner):
        self.inner = inner

    def tree_flatten_with_keys(self):
        return [(jax.tree_util.GetAttrKey("inner"), self.inner)], None

    @classmethod
    def tree_unflatten(cls, _static, children):
        return cls(*children)


@dataclasses.dataclass
class State:
    weights: object
    rate: float


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
@pytest.mark.parametrize("by_method", [False, True])
def test_trees_arrive_whole_and_numbers_keep_their_64_bits(tap, wrap, by_method):
    def run(x):
        tree = {
            "z": [x.T, x > 2],
            "state": State(x.astype("bfloat16"), 0.1),
            "n": 2**40,
            "e": x[:0],
        }
        (tap.send if by_method else partial(send, tap))(tree, "größe\0")
        (tap.summarize if by_method else partial(summarize, tap))({"x": 1 / (x - 1), "n": 3})
        send(tap, Own((x[0], None)), "own")

    x = np.arange(6, dtype="f4").reshape(2, 3)
    wrap(run)(jnp.asarray(x))
    (name, tree), (_, summaries), (_, own) = arrived(tap)
    due = {"z": [x.T, x > 2], "state": {"weights": x, "rate": 0.1}, "n": 2**40, "e": x[:0]}
    assert (name, list(tree), tree["state"]["weights"].dtype) == ("größe\0", list(due), "bfloat16")
    np.testing.assert_equal(tree, due)
    np.testing.assert_equal(own, {"inner": (x[0], None)})
    assert dataclasses.astuple(summaries["x"])[:5] == (6, 0, 1, -1, 1)
    assert summaries["n"] == 3


def test_values_of_the_host_keep_their_bits_and_their_place(tap):
    wide = np.array([[2**40 + 5, 1]]).T

    def run(x):
        tap.send({"wide": wide, "x": slowly(x)}), tap.send({"n": 1}), tap.send(wide)
        tap.summarize(np.array([1e300]))

    for function in [run] + [jax.jit(run)] * 2:
        function(1.0)
    due = [{"wide": wide, "x": 1}, {"n": 1}, wide, hoststream.Summary(1, 0, 0, *[1e300] * 4)]
    np.testing.assert_equal([tree for _, tree in arrived(tap)], due * 3)


def test_a_pytree_arrives_with_all_its_leaves_and_without_its_static_parts(tap):
    nnx = pytest.importorskip("flax.nnx")
    from flax.training.train_state import TrainState

    model = nnx.Sequential(nnx.Linear(2, 3, rngs=nnx.Rngs(0)), nnx.relu)
    state = TrainState(0, print, jax.grad(lambda n: 1.0, allow_int=True)(1), None, jnp.ones(2))
    tap.summarize([model, state])
    [(_, (layers, rest))] = arrived(tap)
    assert {key: one.count for key, one in layers["layers"]["0"].items()} == {
        "bias": 3,
        "kernel": 6,
    }
    assert rest == {"step": 0, "params": None, "opt_state": hoststream.Summary(2, 0, 0, 1, 1, 1, 1)}


def test_under_vmap_the_batch_arrives_as_one_array(tap):
    x = np.arange(6.0).reshape(2, 3)
    jax.vmap(lambda column, other: send(tap, (column, other)), (1, None))(x, jnp.ones(1))
    np.testing.assert_equal(arrived(tap), [("", (x.T, [1]))])


def test_a_constant_is_sent_in_each_turn_of_a_scan_also_under_grad(tap):
    def loss(x):
        return lax.scan(lambda x, _: (x * x, send(tap, 7)), x, length=3)[0]

    assert jax.jit(jax.grad(loss))(1.0) == 8
    assert arrived(tap) == [("", 7)] * 3


def test_control_flow_that_vmap_would_run_for_all_is_refused(tap):
    def branch(x):
        lax.cond(x > 0, partial(send, tap), lambda _: None, x)

    def loop(x):
        lax.while_loop(lambda x: x > 0, lambda x: (send(tap, x), x - 1)[1], x)

    for function in branch, loop:
        with pytest.raises(hoststream.UsageError, match="send it afterwards"):
            jax.jit(jax.vmap(function))(jnp.arange(3))
    assert arrived(tap) == []


def test_an_array_may_be_donated_straight_after_its_send(tap):
    step, x = jax.jit(lambda x: x + 1, donate_argnums=0), jnp.zeros(1024, "i4")
    for _ in range(5):
        tap.send(sent := step(x))
        x = step(sent)
        assert sent.is_deleted()
    assert [(array.min(), array.max()) for _, array in arrived(tap)] == [
        (i, i) for i in (1, 3, 5, 7, 9)
    ]


def test_sends_keep_their_order_across_calls_whose_inputs_are_late(tap):
    jitted = jax.jit(lambda x: send(tap, x))
    for i in range(0, 12, 4):
        jitted(slowly(i + 0.0)), send(tap, i + 1), send(tap, slowly(i + 2.0)), jitted(i + 3.0)
    assert [value for _, value in arrived(tap)] == list(range(12))


def test_a_call_that_sends_takes_the_quick_path_of_dispatch(tap):
    compiled = jax.jit(lambda x: send(tap, x)).lower(1.0).compile()._executable.unsafe_call
    assert not compiled.ordered_effects
    assert not compiled.has_unordered_effects


def test_new_names_and_numbers_need_no_compiling(tap):
    for step in range(50):
        send(tap, {"step": step, "x": jnp.ones(2)}, f"step {step}")
    assert [(name, tree["step"]) for name, tree in arrived(tap)][-1] == ("step 49", 49)
    assert len(tap._target._sites) == 1


def test_sends_stay_in_order_with_ordered_callbacks_beside_them(tap):
    seen = []

    def run(x):
        send(tap, x), jax.debug.callback(seen.append, x, ordered=True), send(tap, x + 1)

    jax.jit(run)(1)
    assert [value for _, value in arrived(tap)] == [1, 2]
    assert seen == [1]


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


DERIVATIVES = {
    "stopped after": lambda f, x: jax.grad(lambda x: x * lax.stop_gradient(f(x)))(x),
    "auxiliary": lambda f, x: jax.grad(lambda x: (x * x, f(x)), has_aux=True)(x),
    "linearize": lambda f, x: jax.linearize(f, x)[1](x),
    "linearize of remat": lambda f, x: jax.linearize(jax.checkpoint(f), x)[1](x),
    "second of remat": lambda f, x: jax.grad(
        jax.grad(jax.checkpoint(lambda x: jnp.sin(x * f(lax.stop_gradient(x)))))
    )(x),
}


@pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_derivative_does_not_repeat_the_sends_of_a_while_loop(tap, derive):
    def double_to_8(out, x):
        return lax.while_loop(lambda x: x < 8, lambda x: (out(x), 2 * x)[1], x)

    one = jnp.float32(1)
    due = derive(partial(double_to_8, id), one)
    for wrap in (jax.jit, partial):
        assert wrap(partial(derive, partial(double_to_8, partial(send, tap))))(one) == due
    assert [value for _, value in arrived(tap)] == [1, 2, 4] * 2


def test_a_drain_waits_for_calls_whose_threads_and_results_are_gone():
    """It has a process of its own, since a new thread often gets the id of an earlier one."""
    script = """
        import _thread, threading
        got, meeting = [], threading.Barrier(2)

        def compute(x):
            big = jax.lax.fori_loop(0, 30, lambda _, m: jnp.tanh(m @ m), jnp.full((384, 384), x))
            send(tap, big[0, 0])
            return {"big": big}

        def call_and_end(function, argument):
            assert list(function(argument)) == ["big"]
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


def test_drains_beside_another_threads_calls_leave_its_sends_in_order(tap):
    step = jax.jit(lambda number, m: send(tap, (number, jnp.tanh(m @ m).sum())))
    with ThreadPoolExecutor(1) as thread:
        m = jnp.ones((64, 64))
        future = thread.submit(lambda: [step(np.int32(number), m) for number in range(5000)])
        while not future.done():
            with contextlib.suppress(TimeoutError):
                tap.drain(timeout=0.0001)
    assert [number for _, (number, _) in arrived(tap)] == list(range(5000))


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

        def slowly(x):
            big = jax.lax.fori_loop(0, 30, lambda _, m: jnp.tanh(m @ m), jnp.full((384, 384), x[0]))
            send(tap, big[0, 0], "slow")

        with hoststream.Tap(backend="cpu") as tap:
            tap.subscribe(lambda name, _: print(name[:4]))
            mesh = jax.sharding.Mesh(jax.devices(), "d")
            on_both = jax.jit(jax.shard_map(slowly, mesh=mesh, in_specs=P("d"), out_specs=None))
            on_one = jax.jit(slowly)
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
        @jax.jit
        def slowly(x):
            big = jax.lax.fori_loop(0, 30, lambda _, m: jnp.tanh(m @ m), jnp.full((384, 384), x))
            send(tap, big[0, 0], "slow")

        with hoststream.Tap(backend="cpu") as tap:
            tap.subscribe(lambda name, _: print(name))
            for _ in range(2):
                send(tap, 1, "eager")
                slowly(1.0)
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


def test_an_exported_function_sends_in_order_even_if_its_result_is_unused(tap):
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("hoststream_send")]
    inner = jax.jit(lambda x: (send(tap, y := slowly(x), "inner"), y)[1])
    exported = jax.export.export(inner, disabled_checks=unchecked)(1.0)
    jax.jit(lambda x: (exported.call(x), send(tap, x, "outer"))[1])(1.0)
    assert arrived(tap) == [("inner", 1), ("outer", 1)]


def test_a_send_that_a_custom_rule_would_repeat_in_a_loop_is_refused(tap):
    double = jax.custom_jvp(lambda x: (send(tap, x), 2 * x)[1])
    double.defjvps(lambda slope, *_: 2 * slope)

    def loss(x):
        return x * lax.while_loop(lambda x: x < 8, double, lax.stop_gradient(x))

    with pytest.raises(hoststream.UsageError, match="within a custom rule"):
        jax.grad(jax.checkpoint(loss))(1.0)


def test_a_send_in_a_solver_in_a_loop_happens_once_or_is_refused(tap):
    def double(x):
        return lax.custom_root(
            lambda y: y - 2 * x, x, lambda _, y: (send(tap, y), 2 * y)[1], lambda _, slope: slope
        )

    try:
        jax.linearize(partial(lax.while_loop, lambda x: x < 8, double), 1.0)[1](1.0)
    except hoststream.UsageError as error:
        assert "within a custom rule or solver" in str(error) and arrived(tap) == []
    else:
        assert [value for _, value in arrived(tap)] == [1, 2, 4]


def test_one_function_serves_each_tap_that_it_is_given():
    function = jax.jit(lambda tap, x: send(tap, x))
    for value in range(3):
        with recording() as tap:
            function(tap, value)
        assert tap.got == [("", value)]


def test_a_function_that_outlives_its_tap_computes_on_and_says_so_once(capfd):
    taps = [recording()]
    function = jax.jit(lambda x: (send(taps[0], x), send(taps[0], x, "b"), x + 1)[2])
    with taps[0]:
        function(1)
    gone = weakref.ref(taps.pop())
    gc.collect()
    assert gone() is None
    with recording() as other:
        assert [function(i) for i in range(3)] == [1, 2, 3]
    assert other.got == []
    if BACKEND == "cpu":  # A command buffer would replay the send without the handler.
        assert capfd.readouterr().err.count("pass the tap as an argument") == 1


@pytest.mark.parametrize("ending", ["finish", "cancel"])
def test_a_function_that_is_long_enough_for_a_command_buffer_outlives_its_tap(ending):
    tap = recording()

    @jax.jit
    def function(x):
        for _ in range(8):
            x = lax.optimization_barrier(x + 1)
            send(tap, x)
        return x

    # Each call has new addresses, so XLA captures it again.
    results = [function(jnp.zeros(4)).block_until_ready() for _ in range(3)]
    getattr(tap, ending)()
    results += [function(jnp.zeros(4)) for _ in range(20)]
    assert [result.tolist() for result in results] == [[8] * 4] * 23


def test_a_subscribers_failure_is_raised_by_the_tap_and_spares_the_computation():
    tap = hoststream.Tap(backend=BACKEND, capacity_bytes=4096)
    tap.subscribe(lambda _name, _value: 1 / 0)
    total, _ = lax.scan(lambda total, x: (total + x, send(tap, x)), 0, jnp.arange(500))
    assert total == sum(range(500))
    for call in tap.drain, partial(send, tap, total), tap.finish:
        with pytest.raises(ZeroDivisionError):
            call()


def test_what_cannot_be_sent_is_refused_before_anything_runs(tap):
    for call, tree, kind, text in [
        (send, jnp.zeros(1 << 18), hoststream.UsageError, "does not fit"),
        (send, {"key": jax.random.key(0)}, TypeError, r"key_data \(at \['key'\]\)"),
        (send, jnp.zeros(4, "int4"), TypeError, "less than a byte"),
        (send, [object()], TypeError, r"of type object.*at \[0\]"),
        (summarize, jnp.zeros(2, "c8"), TypeError, "dtype to summarize"),
    ]:
        for function in partial(call, tap, tree), jax.jit(partial(call, tap, tree)):
            with pytest.raises(kind, match=text):
                function()
    assert arrived(tap) == []


def test_an_executable_from_the_persistent_cache_sends_to_the_right_tap(tmp_path):
    script = """
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for name in {!r}:
            with hoststream.Tap(backend="cpu") as tap:
                tap.subscribe(lambda *item: print(name, *item))
                jax.jit(lambda x: send(tap, {{name: x}}, name))(1)
    """
    cached = []
    for names in "ab", "ba":
        lines = run_script(script.format(names), JAX_COMPILATION_CACHE_DIR=str(tmp_path)).stdout
        assert lines.splitlines() == [f"{n} {n} {{'{n}': array(1, dtype=int32)}}" for n in names]
        cached.append(sorted(tmp_path.glob("*-cache")))
    assert cached[0] == cached[1] != []


def test_each_shard_arrives_once_and_says_whose_it_is_or_the_send_is_refused():
    script = """
        import numpy as np, pytest
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        got = []
        with hoststream.Tap(backend="cpu") as tap:
            tap.subscribe(lambda name, value: got.append((name, value.tolist())))
            def arrived():
                tap.drain()
                return sorted(got.pop() for _ in range(len(got)))
            def part(x):
                send(tap, x, "x")
                return (x * x).sum(keepdims=True)
            due = [(f"x[a={a}, b={b}]", [[2.0 * a + b]]) for a in (0, 1) for b in (0, 1)]
            for kind in AxisType.Auto, AxisType.Explicit:
                mesh = jax.make_mesh((2, 2), ("a", "b"), (kind, kind))
                x = jax.device_put(np.arange(4.0).reshape(2, 2), NamedSharding(mesh, P("a", "b")))
                mapped = jax.shard_map(part, mesh=mesh, in_specs=P("a", "b"), out_specs=P("a", "b"))
                with jax.set_mesh(mesh):
                    slope = jax.grad(lambda x: mapped(x).sum())
                    for function in mapped, jax.jit(mapped), jax.jit(slope):
                        function(x)
                        assert arrived() == due
                    with pytest.raises(ValueError, match="addressable_shards"):
                        send(tap, x)
                    with pytest.raises(hoststream.UsageError, match="shard_map over all axes"):
                        jax.jit(lambda x: send(tap, x))(x)
                    with pytest.raises(hoststream.UsageError, match="shard_map over all axes"):
                        specs = {"in_specs": P("a"), "out_specs": P("a"), "axis_names": {"a"}}
                        jax.jit(jax.shard_map(part, **specs))(x)
                    send(tap, x.sum(), "sum")
                    for shard in x.addressable_shards[2:]:
                        tap.send(shard.data, str(shard.device.id))
                    assert arrived() == [("2", [[2.0]]), ("3", [[3.0]]), ("sum", 6.0)]
            with jax.set_mesh(mesh), pytest.raises(ValueError, match="partial sum"):
                y = jax.device_put(np.ones((2, 2)), P("b", None))
                other = jax.device_put(y, P(None, "b"))
                send(tap, jnp.dot(other, y, out_sharding=P(unreduced={"b"})))
            def late(x):
                turn = lambda _, m: jnp.tanh(m @ m)
                return jax.lax.fori_loop(0, 30, turn, x + jnp.ones((256, 256)))
            jax.pmap(lambda x: send(tap, late(x)[0, 0] * x, "p"), "i")(jnp.arange(2.0))
            assert arrived() == [("p[i=0]", 0), ("p[i=1]", 1)]
    """
    run_script(script, JAX_NUM_CPU_DEVICES="4")


def test_the_flax_example_receives_what_its_scan_returns():
    pytest.importorskip("flax")
    example = os.path.join(os.path.dirname(__file__), "..", "examples", "flax_scan.py")
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=300)
    assert done.stdout.endswith("verified: yes\n"), done.stderr
