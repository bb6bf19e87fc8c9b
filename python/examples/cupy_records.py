"""Receives 10^8 records from a CuPy kernel while it runs, and checks every one."""

import sys
import time

import numpy as np

import hoststream

HIT = np.dtype([("id", "u8"), ("score", "f4")], align=True)
SOURCE = f"""
#include <hoststream/writer.cuh>
{hoststream.cuda_struct("Hit", HIT)}

extern "C" __global__ void score(unsigned long long handle, unsigned long long count) {{
  hoststream::Writer<Hit> out(handle);
  unsigned long long id = blockIdx.x * blockDim.x + threadIdx.x;
  for (; id < count && !out.stop_requested(); id += gridDim.x * blockDim.x) {{
    out.push({{id, (id & 1023) * 0.5f}});
  }}
}}
"""


def main(count: int = 10**8) -> int:
    import cupy

    kernel = cupy.RawKernel(SOURCE, "score", options=hoststream.cuda_options())
    stream = cupy.cuda.Stream(non_blocking=True)
    seen, wrong, while_running = np.zeros(count, bool), 0, 0

    with hoststream.Channel(HIT) as hits:
        kernel((512,), (256,), (hits.writer(), count), stream=stream)
        hits.close(stream)
        started = time.perf_counter()
        for batch in hits:
            ids = batch["id"].astype(np.intp)
            seen[ids] = True
            wrong += np.count_nonzero(batch["score"] != (ids & 1023) * 0.5)
            while_running += 0 if stream.done else len(batch)

    delivered, seconds = hits.stats().delivered, time.perf_counter() - started
    verified = delivered == count and seen.all() and wrong == 0
    print(f"{delivered:,} records in {seconds:.2f} s, {while_running:,} while the kernel ran")
    print("verified:", "yes" if verified else "NO")
    return 0 if verified else 1


if __name__ == "__main__":
    sys.exit(main())
