"""Drawn JAX programs give what they give without sends, and send what plain Python would.

HOSTSTREAM_PROGRAMS is their number. Skipped without JAX.
"""

import contextlib
import itertools
import os
import random
from functools import partial

import numpy as np
import pytest
from jax_support import BACKEND, jax, jnp, lax

import hoststream
from hoststream.jax import send

PLAIN = ["compute", "compute", "send", "send", "twice", "unused", "constant", "tree"]
NESTING = ["scan", "cond", "switch", "loop", "remat", "jit", "vmap", "custom"]


def draw(chance, numbers, depth=0):
    """A list of a kind, a name, two blocks within, and whether the result is used."""
    block = []
    for _ in range(chance.randint(2, 5) if depth == 0 else chance.randint(1, 3)):
        kind = chance.choice(PLAIN + NESTING * (depth < 3))
        inner = [draw(chance, numbers, depth + 1) for _ in range(2 * (kind in NESTING))]
        block.append((kind, f"{kind}{next(numbers)}", inner, chance.random() < 0.75))
    return block


def run(block, x, flags, out, traced):
    """Without `traced`, Python does the control flow, and no transformation is used."""
    for kind, name, inner, is_used in block:
        one, other = [
            partial(run, each, flags=flags, out=out, traced=traced) for each in inner
        ] or (0, 0)
        y, flag = x, flags[len(name) % 2]
        if kind == "compute":
            x = jnp.sin(x @ x.swapaxes(-1, -2)) + 0.3 * x
        elif kind in ("send", "twice"):
            [out(x, name) for _ in range(1 + (kind == "twice"))]
        elif kind == "unused":
            out(jnp.exp(x), name)
        elif kind == "constant":  # XLA can crash on a nested jit that uses no argument.
            out(jnp.ones(2) * flag, name)
        elif kind == "tree":
            out({"flags": flags, "both": (x, -x), "n": 7}, name)
        elif kind == "scan":
            y = (
                lax.scan(lambda x, _, f=one: (f(x), None), x, length=2)[0]
                if traced
                else one(one(x))
            )
        elif kind == "cond":
            y = lax.cond(flag > 0, one, other, x) if traced else (one if flag else other)(x)
        elif kind == "switch":
            y = lax.switch(flag, [one, other], x) if traced else [one, other][int(flag)](x)
        elif kind == "loop":  # JAX has no gradient for it, so that stops before or after it.
            y = lax.stop_gradient(x) if int(name[-1]) % 2 else x
            if traced:
                y = lax.fori_loop(0, flags[2], lambda _, x, f=one: f(x), y)
            for _ in range(0 if traced else int(flags[2])):
                y = one(y)
            y = lax.stop_gradient(y)
        elif kind == "vmap":  # The batch's axis comes first, as it does without vmap.
            y = (jax.vmap(one) if traced else one)(jnp.stack([x, x / 2])).mean(0)
        elif kind == "custom" and traced:
            y = with_own_gradient(partial(run, inner[0], out=out, traced=traced))(x, flags)
        else:
            y = {"remat": jax.checkpoint, "jit": jax.jit}[kind](one)(x) if traced else one(x)
        x = jnp.tanh(x + y) if is_used and kind in NESTING else x
    return x


def with_own_gradient(function):
    custom = jax.custom_vjp(function)
    custom.defvjp(lambda *given: (function(*given), None), lambda _, slope: (slope, None))
    return custom


@contextlib.contextmanager
def sending(due):
    got = []
    with hoststream.Tap(backend=BACKEND, capacity_bytes=1 << 20) as tap:
        tap.subscribe(lambda name, tree: got.append((name, tree)))
        yield partial(send, tap)
    assert [name for name, _ in got] == [name for name, _ in due]
    for (_, tree), (_, due_tree) in zip(got, due, strict=True):
        for leaf, due_leaf in zip(*map(jax.tree.leaves, (tree, due_tree)), strict=True):
            np.testing.assert_allclose(*map(np.sort, map(np.ravel, (leaf, due_leaf))), atol=1e-3)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HOSTSTREAM_PROGRAMS", "25"))))
def test_a_drawn_program_sends_what_python_would(seed):
    chance = random.Random(seed)
    block = draw(chance, itertools.count())
    x = jnp.asarray(np.random.default_rng(seed).uniform(-0.5, 0.5, (3, 3)), "f4")
    flags, due = jnp.array([chance.randrange(2), chance.randrange(2), chance.randrange(3)]), []

    def loss(out, x, flags):
        return run(block, x, flags, out, traced=True).sum()

    with jax.default_matmul_precision("highest"):
        run(block, x, flags, lambda tree, name: due.append((name, tree)), traced=False)
        silent = jax.jit(jax.value_and_grad(partial(loss, lambda *_: None)))(x, flags)
        with sending(due) as out:
            np.testing.assert_allclose(jax.jit(partial(loss, out))(x, flags), silent[0], atol=1e-4)
        for wrap in [jax.jit, lambda function: function][: 1 + (seed % 3 == 0)]:
            try:
                with sending(due) as out:
                    results = wrap(jax.value_and_grad(partial(loss, out)))(x, flags)
            except hoststream.UsageError as error:
                assert jax.__version_info__ < (0, 12) and "within a remat" in str(error)
                return
            jax.tree.map(partial(np.testing.assert_allclose, atol=1e-4), results, silent)
