"""What a tap costs eager PyTorch code, beside PyTorch's own copies. It needs transformers.

Without a GPU it runs a tiny model on the CPU backend, which only shows that it works.
"""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import transformers

import hoststream
from hoststream.torch import hook, send

DEVICE: Any = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH, LAYERS = (4096, 16) if DEVICE == "cuda" else (128, 4)
ROUNDS, TOKENS = 7, 128


def medians(ways: dict[str, Callable[[], float]]) -> dict[str, float]:
    """In turns, so that a change in the machine's load meets all alike. One round warms up."""
    rounds = [{name: way() for name, way in ways.items()} for _ in range(ROUNDS + 1)]
    return {name: statistics.median(one[name] for one in rounds[1:]) for name in ways}


def timed(step: Callable[[], object], steps: int, wait: Callable[[], object]) -> float:
    """Seconds for each step, until the last value has reached its consumer."""
    wait()
    began = time.perf_counter()
    for _ in range(steps):
        step()
    wait()
    return (time.perf_counter() - began) / steps


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


@contextmanager
def subscribed(copy: bool = True) -> Iterator[hoststream.Tap]:
    with hoststream.Tap(backend=DEVICE) as tap:
        tap.subscribe(lambda _name, _array: None, copy=copy)
        yield tap


def report(title: str, times: dict[str, float], peer: str, targets: dict[str, float]) -> None:
    print(title)
    for name, seconds in times.items():
        target = f"; target {targets[name]:.2f}" if name in targets else ""
        print(f"  {name:24} {seconds * 1e6:10.1f} us  {seconds / times[peer]:.2f}{target}")


def one_send() -> None:
    small = torch.ones(16, device=DEVICE)
    with subscribed() as tap:
        ways: dict[str, Callable[[], float]] = {
            ".to": partial(timed, lambda: small.to("cpu", non_blocking=True), 5000, synchronize),
            "tap.send": partial(timed, lambda: tap.send(small), 5000, tap.drain),
            "torch.send": partial(timed, lambda: send(tap, small), 5000, tap.drain),
        }
        report("One send of 64 B", medians(ways), ".to", {"tap.send": 1, "torch.send": 1})


def hooks(model: Any, tokens: int, targets: dict[str, float]) -> None:
    step = partial(model.model, torch.zeros(1, tokens, dtype=torch.long, device=DEVICE))

    def by_hand() -> float:
        def copy(into: Any, _module: object, _inputs: object, output: Any) -> None:
            into.copy_(output, non_blocking=True)

        with ExitStack() as stack:
            for layer, into in zip(model.model.layers, pinned, strict=True):
                stack.enter_context(layer.register_forward_hook(partial(copy, into)))
            return timed(step, 10, synchronize)

    def tapped(copy: bool) -> float:
        with subscribed(copy) as tap:
            hook(tap, model, "model.layers.*")
            timed(step, 2, tap.drain)
            return timed(step, 10, tap.drain)

    pinned = torch.empty(LAYERS, 1, tokens, WIDTH, dtype=model.dtype, pin_memory=DEVICE == "cuda")
    ways: dict[str, Callable[[], float]] = {
        "alone": partial(timed, step, 10, synchronize),
        "pinned copies": by_hand,
        "hook": partial(tapped, True),
        "hook, copy=False": partial(tapped, False),
    }
    title = f"A step of {LAYERS} layers, with outputs of {pinned[0].nbytes >> 10} KiB"
    report(title, medians(ways), "pinned copies", targets)


class Numbers:
    """A tokenizer for the peer that costs it next to nothing."""

    def decode(self, tokens: object, **_options: object) -> str:
        return f"{tokens}\n"


def tokens_into_asyncio(model: Any) -> None:
    prompt = torch.zeros(1, 8, dtype=torch.long, device=DEVICE)
    length = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    generate = partial(model.generate, prompt, cache_implementation="static", **length)

    async def count(stream: Any) -> int:
        return len([item async for item in stream])

    async def read(stream: Any, **way: object) -> float:
        """CUDA graphs belong to the thread that has recorded them, so one thread generates all."""
        began = time.perf_counter()
        done = asyncio.get_running_loop().run_in_executor(thread, partial(generate, **way))
        arrived, _ = await asyncio.gather(count(stream), done)
        if arrived < TOKENS - 1:
            raise SystemExit("a token is missing")
        return (time.perf_counter() - began) / TOKENS

    async def streamer() -> float:
        stream = transformers.AsyncTextIteratorStreamer(Numbers())
        return await read(stream, streamer=stream)

    async def tapped() -> float:
        def after_each_token(ids: Any, _scores: object, **_options: object) -> Any:
            tap.send(ids[:, -1])
            if ids.shape[1] == prompt.shape[1] + TOKENS:
                tap.close()
            return never

        never = torch.zeros(1, dtype=torch.bool, device=DEVICE)
        with hoststream.Tap(backend=DEVICE) as tap:
            return await read(tap, stopping_criteria=[after_each_token])

    with ThreadPoolExecutor(1) as thread:
        ways = {
            "its own streamer": lambda: asyncio.run(streamer()),
            "a tap": lambda: asyncio.run(tapped()),
        }
        report(
            "A token of `generate`, into asyncio", medians(ways), "its own streamer", {"a tap": 1}
        )


def main() -> None:
    torch.set_grad_enabled(False)
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "The CPU backend")
    one_send()
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH * 7 // 2, "vocab_size": 8 * WIDTH}
    config = transformers.LlamaConfig(
        num_hidden_layers=LAYERS, num_attention_heads=WIDTH // 128, **sizes
    )
    with torch.device(DEVICE):
        dtype = torch.bfloat16 if DEVICE == "cuda" else torch.float32
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    hooks(model, 4, {"hook": 1.05})
    hooks(model, WIDTH // 2, {"hook": 1.25, "hook, copy=False": 0.95})
    tokens_into_asyncio(model)


if __name__ == "__main__":
    main()
