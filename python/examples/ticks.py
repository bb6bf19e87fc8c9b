"""The twin of apps/examples/ticks: the same kernel through CuPy, with the bars in a Parquet file.

On the CPU backend a Python function plays the kernel's part, which suits only a small market.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
from numpy.typing import NDArray
from ticks_reference import BAR, PARTITIONS, SYMBOLS, TICK, check, make_ticks

import hoststream
from hoststream import Channel, Feed

KERNEL = Path(__file__).resolve().parents[2] / "apps/examples/ticks/bars.cuh"
SOURCE = (
    KERNEL.read_text().replace("#pragma once", "")
    + """
struct Block {
  __device__ static dim3 group_dim() { return blockDim; }
  __device__ static unsigned size() { return blockDim.x; }
  __device__ static unsigned thread_rank() { return threadIdx.x; }
  __device__ static void sync() { __syncthreads(); }
};

using namespace ticks;
using Handle = unsigned long long;

extern "C" __global__ void bars_kernel(Handle feed, Handle bars, Handle alerts, Bar* open_bars) {
  __shared__ Tick shared[tile];
  make_bars(Block{}, blockIdx.x, shared, hoststream::Reader<Tick>(feed),
            hoststream::Writer<Bar>(bars), hoststream::Writer<Tick>(alerts), open_bars);
}
"""
)


def on_the_gpu(feed: Feed, bars: Channel, alerts: Channel) -> Callable[[int], None]:
    import cupy

    kernel = cupy.RawKernel(SOURCE, "bars_kernel", options=hoststream.cuda_options())
    open_bars = cupy.zeros(SYMBOLS * BAR.itemsize, "u1")
    arguments = feed.reader(), bars.writer(), alerts.writer(), open_bars
    grid = (PARTITIONS,), (SYMBOLS // PARTITIONS,)
    return lambda stream: kernel(*grid, arguments, stream=cupy.cuda.ExternalStream(stream))


def on_the_cpu(feed: Feed, bars: Channel, alerts: Channel) -> Callable[[int], None]:
    open_bars: dict[int, tuple[int, ...]] = {}

    def add(millisecond: int, symbol: int, price: int, size: int) -> None:
        if symbol in open_bars and open_bars[symbol][0] != millisecond // 1000:
            bars.push(open_bars.pop(symbol))
        first = (millisecond // 1000, symbol, price, price, price, price, 0, 0)
        second, _, opened, high, low, _, ticks, volume = open_bars.get(symbol, first)
        if price > max(high, opened + opened // 20):
            alerts.push((millisecond, symbol, price, size))
        high, low = max(high, price), min(low, price)
        open_bars[symbol] = second, symbol, opened, high, low, price, ticks + 1, volume + size

    def launch(stream: int) -> None:
        while (ticks := feed.read(1024)) is not None:
            for tick in ticks.tolist():
                add(*tick)
        if not bars.paused():
            bars.push(list(open_bars.values()))

    return launch


def draw(bars: NDArray[Any]) -> None:
    rows = ("".join(f"{value:>8}" for value in row) for row in [BAR.names, *bars[-20:].tolist()])
    print("\033[H\033[J" + "\n".join(rows), flush=True)
    time.sleep(0.016)


def run(path: Path, backend: Any, seconds: int, each: int) -> None:
    partitions = PARTITIONS if backend == "cuda" else 1
    schema = hoststream.to_arrow(np.empty(0, BAR)).schema
    with (
        pyarrow.parquet.ParquetWriter(path, schema) as file,
        Channel(TICK, backend=backend) as alerts,
        Channel(BAR, backend=backend) as bars,
        Feed(TICK, bars, partitions=partitions) as feed,
    ):
        alerts.subscribe(len)
        recorder = bars.listen(
            lambda some: file.write(hoststream.to_arrow(some)), min_records=100_000, max_delay=1
        )
        if sys.stdout.isatty():
            bars.listen(draw, overflow="drop")
        kernel = on_the_gpu if backend == "cuda" else on_the_cpu
        hoststream.Resident(bars, kernel(feed, bars, alerts))

        start = time.perf_counter()
        for first in range(0, 1000 * seconds * each, 100 * each):
            for p in range(PARTITIONS):
                feed.write(make_ticks(p, first, 100 * each, each), p % partitions)
        count = feed.finish().read
        rate = count / (time.perf_counter() - start)
        written, raised = recorder.finish().delivered, alerts.finish().delivered
    print(f"{count} ticks at {rate / 1e6:.1f} M/s on the {backend} backend;", end=" ")
    print(f"{written} bars; {raised} alerts")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the Parquet file to write")
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=int, default=3, help="how long the market lasts")
    parser.add_argument("--each", type=int, default=256, help="ticks in a partition's millisecond")
    given = parser.parse_args()
    if min(given.seconds, given.each) < 1:
        parser.error("--seconds and --each must be 1 or more")
    run(given.output, given.backend, given.seconds, given.each)
    return 0 if check(given.output, given.seconds, given.each) else 1


if __name__ == "__main__":
    sys.exit(main())
