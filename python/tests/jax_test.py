"""hoststream.jax, on a GPU or else on the CPU backend. Skipped without JAX."""

import dataclasses
import gc
import os
import subprocess
import sys
import weakref
from functools import partial

import numpy as np
import pytest
from jax_support import BACKEND, arrived, jax, jnp, lax, recording, run_script, slowly

import hoststream
from hoststream.jax import send, summarize


@pytest.fixture
def tap():
    with recording() as made:
        yield made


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


@pytest.mark.parametrize("layer", [lambda x: x, jax.nn.relu, jax.nn.softmax])
@pytest.mark.parametrize("reduction", [jnp.sum, jnp.mean, jnp.max])
def test_a_reduction_of_a_functions_only_result_can_be_sent(tap, layer, reduction):
    def run(out, x):
        out(reduction(result := layer(x @ x)))
        return result

    due = run(id, x := jnp.ones((64, 64)))
    np.testing.assert_array_equal(jax.jit(partial(run, partial(send, tap)))(x), due)
    assert arrived(tap) == [("", reduction(due))]


@pytest.mark.parametrize(
    "result",
    [
        lambda x: jax.random.key(x.argmax()),
        lambda x: x[:0],
        lambda x: x > 0,
        lambda x: 7,
        lambda x: x,
    ],
)
def test_a_functions_only_result_keeps_its_type(tap, result):
    got = jax.jit(lambda x: (send(tap, x), result(x))[1])(x := jnp.arange(3.0))
    due = jax.jit(result)(x)
    assert jax.typeof(got) == jax.typeof(due) and (got == due).all() and len(arrived(tap)) == 1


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


@pytest.mark.skipif(BACKEND == "cpu", reason="it needs two platforms")
@pytest.mark.parametrize("wrap", [jax.jit, partial], ids=["jit", "eager"])
def test_a_send_on_another_platform_than_its_taps_is_refused(tap, wrap):
    on_gpu, on_cpu = jnp.ones(2), jax.device_put(np.ones(2, "f4"), jax.devices("cpu")[0])
    with recording(backend="cpu") as other:
        for to, right, wrong in (tap, on_gpu, on_cpu), (other, on_cpu, on_gpu):
            function = wrap(partial(send, to))
            function(right)
            with pytest.raises(ValueError, match="Give the tap the same backend"):
                function(wrong)
            assert [array.tolist() for _, array in arrived(to)] == [[1, 1]]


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
