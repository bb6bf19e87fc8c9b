"""Decodes with a GPT-2-sized model in a CUDA graph, and streams its tokens and hidden states out.

It checks each way of doing so bit for bit, and then prints what the way costs. The weights are
random, so nothing is downloaded. Without a GPU it only checks the tap, on the CPU backend.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

import torch
from transformers import GPT2Config, GPT2LMHeadModel, StaticCache

import hoststream
from hoststream.torch import hook, send

ON_GPU = torch.cuda.is_available()
DEVICE: Literal["cuda", "cpu"] = "cuda" if ON_GPU else "cpu"
BATCH, STEPS = 16, 256 if ON_GPU else 3

# A consumer gets the bytes of each layer's hidden state, and then those of the tokens.
Consumer = Callable[[bytes], object]
# A way gives a function that does one step, and one that waits until the consumer has all.
Steps = tuple[Callable[[], object], Callable[[], object]]


class Decoder:
    """Greedy decoding, in which a step changes only tensors, so that a graph can repeat it."""

    def __init__(self) -> None:
        config = GPT2Config()
        self.model = GPT2LMHeadModel(config).eval().to(DEVICE, torch.bfloat16)
        self.cache = StaticCache(config=config, max_cache_len=STEPS)
        self.places = torch.arange(STEPS, device=DEVICE).view(1, 1, 1, -1)
        self.position = torch.zeros(1, 1, dtype=torch.int64, device=DEVICE)
        self.tokens = torch.zeros(BATCH, 1, dtype=torch.int64, device=DEVICE)
        # In a graph, these are the tensors that each replay writes.
        self.outputs: list[torch.Tensor] = []
        for layer in self.model.transformer.h:
            layer.register_forward_hook(lambda _layer, _inputs, output: self.outputs.append(output))
        self.step()  # It makes the cache, and loads the kernels.

    def restart(self) -> None:
        self.cache.reset()
        self.position.zero_()
        self.tokens.copy_(torch.arange(BATCH).view(-1, 1))

    def step(self) -> None:
        self.outputs.clear()
        mask = (self.places <= self.position).expand(BATCH, 1, 1, -1)
        logits = self.model(
            self.tokens, self.cache, attention_mask=mask, position_ids=self.position
        ).logits
        self.tokens.copy_(logits.argmax(-1))
        self.position += 1
        self.outputs.append(self.tokens)

    def captured(self, after: Callable[[], object] = lambda: None) -> Callable[[], object]:
        """A function that does a step and then `after`."""
        if not ON_GPU:
            return lambda: [part() for part in (self.step, after)]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.step()
            after()
        return lambda: graph.replay()

    def packed(self) -> torch.Tensor:
        return torch.cat([output.flatten().view(torch.uint8) for output in self.outputs])


@contextmanager
def nothing(decoder: Decoder, _consume: Consumer) -> Iterator[Steps]:
    yield decoder.captured(), torch.cuda.synchronize


@contextmanager
def by_tap_hooks(decoder: Decoder, consume: Consumer) -> Iterator[Steps]:
    """Each layer sends its output as soon as it has it, under the layer's name."""
    with hoststream.Tap(backend=DEVICE) as tap:
        tap.subscribe(lambda _name, array: consume(array.tobytes()), copy=False)
        with hook(tap, decoder.model, "transformer.h.*"):
            yield decoder.captured(lambda: send(tap, decoder.tokens, "tokens")), tap.drain
        tap.close()


@contextmanager
def by_tap_tree(decoder: Decoder, consume: Consumer) -> Iterator[Steps]:
    """A step sends the list of all its outputs, with one launch."""
    with hoststream.Tap(backend=DEVICE) as tap:
        tap.subscribe(lambda _name, arrays: [consume(one.tobytes()) for one in arrays], copy=False)
        yield decoder.captured(lambda: send(tap, decoder.outputs)), tap.drain
        tap.close()


@contextmanager
def by_cpu_calls(decoder: Decoder, consume: Consumer) -> Iterator[Steps]:
    """The graph packs its outputs, so that a step takes only one call of `cpu`."""
    packed = decoder.packed()
    replay = decoder.captured(lambda: packed.copy_(decoder.packed()))

    def step() -> None:
        replay()
        consume(packed.cpu().numpy().tobytes())

    yield step, torch.cuda.synchronize


@contextmanager
def by_side_stream(decoder: Decoder, consume: Consumer) -> Iterator[Steps]:
    """The graph packs its outputs, a side stream copies a snapshot, and a thread waits for that."""
    packed, side = decoder.packed(), torch.cuda.Stream()
    replay = decoder.captured(lambda: packed.copy_(decoder.packed()))
    pending: list[Future[None]] = []

    def deliver(pinned: torch.Tensor, copied: torch.cuda.Event) -> None:
        copied.synchronize()
        consume(pinned.numpy().tobytes())

    def step() -> None:
        replay()
        snapshot = packed.clone()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            pinned = snapshot.to("cpu", non_blocking=True)
        snapshot.record_stream(side)
        pending.append(thread.submit(deliver, pinned, side.record_event()))

    with ThreadPoolExecutor(1) as thread:
        yield step, lambda: pending[-1].result()


Way = Callable[[Decoder, Consumer], AbstractContextManager[Steps]]


def delivers_what_was_computed(decoder: Decoder, way: Way) -> bool:
    arrived: list[bytes] = []
    with way(decoder, arrived.append) as (step, wait):
        decoder.restart()
        computed = []
        for _ in range(STEPS):
            step()
            computed.append(decoder.packed())  # It stays on the device, so the run is not held up.
        wait()
    return b"".join(arrived) == bytes(torch.cat(computed).cpu().numpy())


def tokens_a_second(decoder: Decoder, way: Way) -> float:
    rates = []
    with way(decoder, len) as (step, wait):
        for _ in range(2):  # The first warms up.
            decoder.restart()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(STEPS):
                step()
            wait()
            rates.append(BATCH * STEPS / (time.perf_counter() - start))
    return rates[-1]


def main() -> None:
    torch.set_grad_enabled(False)
    decoder = Decoder()
    ways: dict[str, Way] = {
        "hoststream.Tap, one tree a step": by_tap_tree,
        "hoststream.Tap, after each layer": by_tap_hooks,
    }
    if ON_GPU:
        ways |= {".cpu()": by_cpu_calls, "pinned copies on a side stream": by_side_stream}
    for name, way in ways.items():
        if not delivers_what_was_computed(decoder, way):
            sys.exit(f"{name} has delivered other bytes than the model computed")
    print("verified: yes")
    if not ON_GPU:
        return
    # The model's own rate can change during the run, so the ways take turns.
    rounds = [
        [tokens_a_second(decoder, way) for way in (nothing, *ways.values())] for _ in range(5)
    ]
    alone, *others = map(statistics.median, zip(*rounds, strict=True))
    print(f"{alone:8.0f} tokens/s on {torch.cuda.get_device_name()} with nothing streamed")
    for name, rate in zip(ways, others, strict=True):
        print(f"{rate:8.0f} tokens/s with {name}, which costs {1 - rate / alone:.1%}")


if __name__ == "__main__":
    main()
