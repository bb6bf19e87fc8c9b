"""The PyTorch code of docs/tutorial.md. A test holds the tutorial to this file, so change both.

Without a GPU, it runs on the CPU backend.
"""

import sys
from collections import OrderedDict, defaultdict
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

import hoststream
from hoststream.torch import hook, send

DEVICE: Literal["cuda", "cpu"] = "cuda" if torch.cuda.is_available() else "cpu"


def train(model: torch.nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> bool:
    """Watches the loss and a hidden layer during training, and says whether they were right."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    with torch.no_grad():
        first_hidden = model.relu(model.first(inputs)).cpu().numpy()
        first_loss = torch.nn.functional.mse_loss(model(inputs), targets).item()
    seen: dict[str, list[NDArray[Any]]] = defaultdict(list)

    with hoststream.Tap(backend=DEVICE) as tap:  # DEVICE is "cuda", or "cpu" without a GPU.
        tap.subscribe(lambda name, array: seen[name].append(array))  # Gets NumPy arrays.
        hook(tap, model, "relu")  # Sends the output of model.relu whenever it runs.
        for _ in range(100):
            loss = torch.nn.functional.mse_loss(model(inputs), targets)
            send(tap, loss, "loss")  # Unlike loss.item(), this does not wait for the GPU.
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    losses = seen["loss"]
    print(f"the loss has gone from {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} steps")
    return (
        len(losses) == len(seen["relu"]) == 100
        and np.allclose(seen["relu"][0], first_hidden, atol=1e-4)
        and np.allclose(losses[0], first_loss, atol=1e-4)
        and float(losses[-1]) < first_loss
    )


def predict(model: torch.nn.Module, batches: list[torch.Tensor]) -> bool:
    """Gets an inner value out of a compiled function, and says whether it was right."""
    with hoststream.Tap(backend=DEVICE) as tap, torch.no_grad():

        def choose(batch: torch.Tensor) -> torch.Tensor:
            scores = model(batch)
            send(tap, scores, "scores")
            return scores.argmax(-1)

        compiled = torch.compile(choose, fullgraph=True, mode="reduce-overhead")
        for batch in batches:
            compiled(batch)
        tap.close()
        arrived = [array for _name, array in tap]

    print(f"{len(arrived)} arrays of scores have come out of the compiled function")
    expected = [model(batch).detach().cpu().numpy() for batch in batches]
    return len(arrived) == len(expected) and np.allclose(arrived, expected, atol=1e-4)


def main() -> int:
    torch.manual_seed(0)
    layers = OrderedDict(
        first=torch.nn.Linear(16, 64), relu=torch.nn.ReLU(), last=torch.nn.Linear(64, 4)
    )
    model = torch.nn.Sequential(layers).to(DEVICE)
    inputs = torch.randn(256, 16, device=DEVICE)
    batches = [torch.randn(32, 16, device=DEVICE) for _ in range(8)]

    verified = train(model, inputs, targets=inputs[:, :4].abs()) and predict(model, batches)
    print("verified:", "yes" if verified else "NO")
    return 0 if verified else 1


if __name__ == "__main__":
    sys.exit(main())
