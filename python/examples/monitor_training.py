"""Trains a small GPT-2, writes its figures to TensorBoard, and stops at a NaN that it has planted.

The model learns to count, from random weights, so nothing is downloaded. Without a GPU it runs on
the CPU backend.
"""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch.utils.tensorboard import SummaryWriter
from transformers import GPT2Config, GPT2LMHeadModel

from hoststream.torch import Monitor, Report

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def record(writer: SummaryWriter, report: Report) -> None:
    writer.add_scalar("loss", report.values["loss"], report.step)
    for kind, summaries in ("output", report.outputs), ("gradient", report.gradients):
        for name, summary in summaries.items():
            writer.add_scalar(f"{kind} rms/{name}", summary.rms, report.step)
    if (first := report.first_non_finite) is not None:
        raise FloatingPointError(
            f"step {report.step}: the first value that is not finite is in {first}"
        )


def captured(function: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


def train(writer: SummaryWriter, way: str, steps: int, layers: int) -> None:
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=64, n_embd=64, n_head=4, n_layer=layers, use_cache=False)
    model = GPT2LMHeadModel(config).to(DEVICE)
    run = torch.compile(model) if way == "compiled" else model
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    tokens = torch.zeros(8, 16, dtype=torch.int64, device=DEVICE)
    mask = torch.ones(16, 16, dtype=torch.bool, device=DEVICE).tril().expand(8, 1, 16, 16)

    def find_gradients() -> torch.Tensor:
        model.zero_grad()
        logits = run(tokens, attention_mask=mask).logits
        loss = torch.nn.functional.cross_entropy(logits.mT, (tokens + 1) % 64)
        loss.backward()
        return loss.detach()

    if way == "graph":  # PyTorch needs one run on a side stream before a capture.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            find_gradients()

    with Monitor(model, "transformer.h.*", on_step=partial(record, writer)) as monitor:
        compute = captured(find_gradients) if way == "graph" else find_gradients
        for step in range(steps):
            if step == steps * 3 // 4:
                model.transformer.h[layers // 2].mlp.c_fc.weight.data[0, 0] = torch.nan
            tokens.random_(64)
            monitor.step(loss=compute())
            optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="for TensorBoard's files")
    parser.add_argument("--way", choices=["eager", "compiled", "graph"], default="eager")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--layers", type=int, default=4)
    given = parser.parse_args()
    with SummaryWriter(given.folder) as writer:
        try:
            train(writer, given.way, given.steps, given.layers)
        except FloatingPointError as found:
            print(found)


if __name__ == "__main__":
    main()
