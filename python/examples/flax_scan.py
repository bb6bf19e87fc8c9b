"""Trains a Flax model in one `lax.scan`, and streams its loss and its gradients' summaries out.

It checks them against what the scan returns. Without a GPU it runs on the CPU backend.
"""

import sys
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import hoststream
from hoststream.jax import send, summarize

BACKEND: Literal["cuda", "cpu"] = "cuda" if jax.default_backend() == "gpu" else "cpu"
STEPS = 500


def train(tap: hoststream.Tap) -> tuple[jax.Array, jax.Array]:
    """Gives each step's loss, and the rms of the first layer's gradient."""
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(8, 64, rngs=rngs), nnx.gelu, nnx.Linear(64, 1, rngs=rngs)
    graph, weights = nnx.split(nnx.Sequential(*layers))
    optimizer = optax.adam(1e-2)

    def loss_of(weights: Any, x: jax.Array) -> jax.Array:
        return jnp.mean((nnx.merge(graph, weights)(x)[:, 0] - jnp.sin(x).sum(1)) ** 2)

    def step(state: Any, number: jax.Array) -> tuple[Any, tuple[jax.Array, jax.Array]]:
        weights, moments = state
        x = jax.random.normal(jax.random.key(number), (128, 8))
        loss, gradients = jax.value_and_grad(loss_of)(weights, x)
        send(tap, {"step": number, "loss": loss}, "loss")
        summarize(tap, gradients, "gradients")
        updates, moments = optimizer.update(gradients, moments)
        rms = jnp.sqrt(jnp.mean(gradients["layers"][0]["kernel"][...] ** 2))
        return (optax.apply_updates(weights, updates), moments), (loss, rms)

    _, (losses, sizes) = jax.lax.scan(step, (weights, optimizer.init(weights)), jnp.arange(STEPS))
    return losses, sizes


def main() -> None:
    losses, sizes = [], []

    def on_item(name: str, value: Any) -> None:
        if name == "gradients":
            sizes.append(value["layers"][0]["kernel"].rms)
            return
        losses.append(value["loss"])
        if value["step"] % 100 == 0:
            print(f"step {value['step']}: loss {value['loss']:.4f}")

    with hoststream.Tap(backend=BACKEND) as tap:
        tap.subscribe(on_item)
        due_losses, due_sizes = train(tap)
    if not (np.array_equal(losses, due_losses) and np.allclose(sizes, due_sizes, 1e-5, 0)):
        sys.exit("the tap has delivered other values than the scan has returned")
    print("verified: yes")


if __name__ == "__main__":
    main()
