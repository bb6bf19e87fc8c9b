"""What a Monitor on every block adds to a training step of GPT-2, beside plain PyTorch code.

The plain code finds the same figures with few operators, and copies them without synchronizing.
Without a GPU, a much smaller model runs on the CPU backend.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from hoststream.torch import Monitor

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
STEPS, ROUNDS = (10, 7) if ON_GPU else (2, 3)
TARGETS = {"graph": 0.02, "eager": 0.05, "compiled": 0.05}
# A watcher gives the function that ends a step.
Watcher = Callable[[Any], AbstractContextManager[Callable[[], object]]]


@contextmanager
def by_monitor(model: Any) -> Iterator[Callable[[], object]]:
    with Monitor(model, "transformer.h.*", on_step=lambda _report: None) as monitor:
        yield monitor.step


@contextmanager
def by_hand(model: Any) -> Iterator[Callable[[], object]]:
    """It leaves out the counts and the signs, since `_foreach` has no operator for those."""
    outputs: dict[object, torch.Tensor] = {}
    count = 3 * (len(model.transformer.h) + len(list(model.parameters())))
    on_host = torch.empty(count, pin_memory=ON_GPU)

    def keep(block: object, _inputs: object, output: torch.Tensor) -> None:
        outputs[block] = output.detach()

    def end_step() -> None:
        groups = list(outputs.values()), [each.grad for each in model.parameters()]
        norms = [torch._foreach_norm(group, p) for group in groups for p in (1, 2, torch.inf)]
        on_host.copy_(torch.cat([torch.stack(some).float() for some in norms]), non_blocking=True)

    with ExitStack() as hooks:
        for block in model.transformer.h:
            hooks.enter_context(block.register_forward_hook(keep))
        yield end_step


def training_step(way: str, watcher: Watcher, stack: ExitStack) -> Callable[[], object]:
    sizes = {} if ON_GPU else {"vocab_size": 512, "n_embd": 96, "n_layer": 2}
    model = GPT2LMHeadModel(GPT2Config(use_cache=False, **sizes)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=way == "graph")
    batch, length = 8, 1024 if ON_GPU else 64
    tokens = torch.randint(512, (batch, length), device=DEVICE)
    mask = (
        torch.ones(length, length, dtype=torch.bool, device=DEVICE).tril().expand(batch, 1, -1, -1)
    )
    end_step = stack.enter_context(watcher(model))
    run = torch.compile(model) if way == "compiled" else model

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=ON_GPU, cache_enabled=False):
            loss = run(tokens, attention_mask=mask, labels=tokens).loss
        loss.backward()
        end_step()
        optimizer.step()

    if way != "graph":
        return step
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)  # The closure keeps the graph's tensors alive.


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    if ON_GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / STEPS


def main() -> None:
    print("on", torch.cuda.get_device_name() if ON_GPU else "the CPU backend")
    torch._dynamo.config.skip_nnmodule_hook_guards = (
        False  # The three models differ in their hooks.
    )
    watchers: list[Watcher] = [lambda _model: nullcontext(lambda: None), by_monitor, by_hand]
    for way in list(TARGETS)[not ON_GPU :]:
        with ExitStack() as stack:
            steps = [training_step(way, watcher, stack) for watcher in watchers]
            rounds = [[seconds(step) for step in steps] for _ in range(1 + ROUNDS)][1:]
        alone, ours, plain = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{way}: {alone * 1e3:.1f} ms a step; a Monitor adds {ours / alone - 1:.1%} "
            f"(target: {TARGETS[way]:.0%}), and plain PyTorch {plain / alone - 1:.1%}"
        )


if __name__ == "__main__":
    main()
