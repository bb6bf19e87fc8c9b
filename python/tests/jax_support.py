"""What the tests of hoststream.jax share. Without JAX, importing it skips the importer."""

import os
import subprocess
import sys
import textwrap

import pytest

import hoststream

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

BACKEND = "cuda" if jax.default_backend() == "gpu" else "cpu"


def recording(**options):
    tap = hoststream.Tap(**{"backend": BACKEND, "capacity_bytes": 1 << 20, **options})
    tap.got = got = []
    tap.subscribe(lambda *item: got.append(item))
    return tap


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
    here = os.path.dirname(__file__)  # So the script can import this file.
    done = subprocess.run(
        command, cwd=here, env=variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done
