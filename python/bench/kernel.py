"""The kernel that both benchmarks run: record i is (i, 3 i), pushed or printed."""

from collections.abc import Callable

import numpy as np

import hoststream

Launcher = Callable[[int, int], None]
RECORD = np.dtype([("id", "u8"), ("value", "u8")])
SOURCE = f"""
#include <hoststream/writer.cuh>
{hoststream.cuda_struct("Record", RECORD)}

extern "C" __global__ void __launch_bounds__(256, 8)
produce(unsigned long long handle, unsigned long long count) {{
  hoststream::Writer<Record> out(handle);
  unsigned long long id = blockIdx.x * blockDim.x + threadIdx.x;
  for (; id < count; id += gridDim.x * blockDim.x) {{
#ifdef PRINT
    printf("%llu %llu\\n", id, 3 * id);
#else
    out.push({{id, 3 * id}});
#endif
  }}
}}
"""


def launcher(*options: str) -> Launcher:
    """Gives `launch(writer, count)`, for the default stream, with the kernel already loaded."""
    import cupy

    kernel = cupy.RawKernel(SOURCE, "produce", options=hoststream.cuda_options() + options)
    blocks = cupy.cuda.Device().attributes["MultiProcessorCount"] * 8

    def launch(writer: int, count: int) -> None:
        kernel((blocks,), (256,), (writer, count))

    launch(0, 0)
    cupy.cuda.Device().synchronize()
    return launch
