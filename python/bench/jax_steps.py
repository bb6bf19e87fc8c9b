"""What a send adds to a step of a small training loop in JAX, beside JAX's own callbacks."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.experimental import io_callback

import hoststream
from hoststream.jax import send

BACKEND: Literal["cuda", "cpu"] = "cuda" if jax.default_backend() == "gpu" else "cpu"
STEPS, ROUNDS = 1000, 7
Run = Callable[[], Any]


def loops(report: Callable[[jax.Array], object]) -> dict[str, Run]:
    x, start = jax.random.normal(jax.random.key(0), (32, 32)), jnp.eye(32)

    def step(weights: jax.Array, _: None = None) -> tuple[jax.Array, jax.Array]:
        loss, slope = jax.value_and_grad(lambda w: jnp.mean((jnp.tanh(x @ w) - 0.5) ** 2))(weights)
        report(loss)
        return weights - 0.01 * slope, loss  # Otherwise only a step that reports would compute it.

    jitted = jax.jit(step)

    def in_python() -> jax.Array:
        weights = start
        for _ in range(STEPS):
            weights, _ = jitted(weights)
        return weights

    scan = jax.jit(lambda weights: jax.lax.scan(step, weights, length=STEPS))
    return {"in a scan": partial(scan, start), "in a jitted step": in_python}


def eagerly(take: Callable[[jax.Array], object]) -> Run:
    advance, start = jax.jit(lambda x: x + 1), jnp.zeros(1024)

    def run() -> jax.Array:
        x = start
        for _ in range(STEPS):
            take(x := advance(x))
        return x

    return run


def compare(title: str, tap: hoststream.Tap, runs: dict[str, Run]) -> dict[str, float]:
    """The runs take turns. It gives the microseconds that each adds to a step of the first."""

    def microseconds(run: Run) -> float:
        start = time.perf_counter()
        jax.block_until_ready(run())
        jax.effects_barrier()
        tap.drain()
        return (time.perf_counter() - start) / STEPS * 1e6

    rounds = [[microseconds(run) for run in runs.values()] for _ in range(1 + ROUNDS)][1:]
    alone, *others = map(statistics.median, zip(*rounds, strict=True))
    added = {name: took - alone for name, took in zip(list(runs)[1:], others, strict=True)}
    print(f"{title}: {alone:.1f} us;", ", ".join(f"{n} adds {us:.1f}" for n, us in added.items()))
    return added


def main() -> None:
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    with hoststream.Tap(backend=BACKEND) as tap:
        tap.subscribe(lambda _name, _value: None)
        ways = {
            "nothing": loops(lambda _loss: None),
            "send": loops(partial(send, tap)),
            "debug.callback": loops(partial(jax.debug.callback, lambda _loss: None)),
            "io_callback": loops(partial(io_callback, lambda _loss: None, None)),
        }
        for place in ways["nothing"]:
            added = compare(place, tap, {name: runs[place] for name, runs in ways.items()})
            share = added["send"] / added["debug.callback"]
            print(f"  send over debug.callback: {share:.2f} (target: 0.1)")
        takers: dict[str, Callable[[Any], object]] = {
            "nothing": lambda _array: None,
            "send": partial(send, tap),
            "copy_to_host_async": lambda array: array.copy_to_host_async(),
        }
        compare("eagerly", tap, {name: eagerly(take) for name, take in takers.items()})


if __name__ == "__main__":
    main()
