"""Feeds 10^8 numbers to a resident CuPy kernel, and checks their squares as they come back."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hoststream

SOURCE = """
#include <cooperative_groups.h>
#include <hoststream/reader.cuh>
#include <hoststream/writer.cuh>

struct Square { unsigned long long root, square; };

extern "C" __global__ void square(unsigned long long reader, unsigned long long writer) {
  hoststream::Reader<unsigned> in(reader);
  hoststream::Writer<Square> out(writer);
  __shared__ unsigned roots[4096];
  while (const auto got = in.read(cooperative_groups::this_thread_block(), roots, 4096)) {
    for (unsigned i = threadIdx.x; i < got.count; i += blockDim.x) {
      out.push({roots[i], 1ull * roots[i] * roots[i]});
    }
  }
}
"""
BLOCKS, STEP = 4, 100_000


def main(count: int = 10**8) -> int:
    import cupy

    kernel = cupy.RawKernel(SOURCE, "square", options=hoststream.cuda_options())
    stream = cupy.cuda.Stream(non_blocking=True)
    seen = np.zeros(count, bool)

    def check(pairs: NDArray[Any]) -> None:
        roots = pairs[:, 0]
        seen[roots.astype(np.intp)] = pairs[:, 1] == roots * roots

    with (
        hoststream.Channel(("u8", 2)) as squares,
        hoststream.Feed("u4", squares, partitions=BLOCKS) as numbers,
    ):
        squares.subscribe(check, copy=False)
        kernel((BLOCKS,), (512,), (numbers.reader(), squares.writer()), stream=stream)
        numbers.watch(stream)
        for turn, first in enumerate(range(0, count, STEP)):
            numbers.write(np.arange(first, min(first + STEP, count), dtype="u4"), turn % BLOCKS)
        numbers.finish(stream)

    delivered = squares.stats().delivered
    verified = delivered == count and seen.all()
    print(f"{delivered:,} squares; verified:", "yes" if verified else "NO")
    return 0 if verified else 1


if __name__ == "__main__":
    sys.exit(main())
