"""What the compilers make of the log's macros. CXX is g++ or its like, and CUDACXX may be nvcc."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
START = "#include <hoststream/logger.cuh>\ntemplate <int, int> bool inside(int);\n"
MISFITS = {
    'HOSTSTREAM_PRINTF(l, "%d and" " %d\\n", 1)': "needs more arguments",
    'HOSTSTREAM_PRINTF(l, "100%%", 1)': "no conversion for the last argument",
    'HOSTSTREAM_PRINTF(l, "%d", 1.5)': "wrong type",
    'HOSTSTREAM_PRINTF(l, "%s", &l)': "wrong type",
    'HOSTSTREAM_CHECK(l, true, "%*d", 1.5, 1)': "wrong type",
    'HOSTSTREAM_CHECK(l, inside<2, 3>(7), "%d", 7)': "put parentheses around the condition",
    'HOSTSTREAM_PRINTF(l, "%n", &l)': "%n is not allowed",
    'HOSTSTREAM_PRINTF(l, "%y", 1)': "unknown conversion",
    'HOSTSTREAM_PRINTF(l, "%5000d", 1)': "above 4096",
    'HOSTSTREAM_PRINTF(l, "%f", l)': "Pass a struct's members",
}
AS_IN_PYTORCH = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <hoststream/logger.cuh>
__global__ void kernel(hoststream::Logger l, __half* h, __nv_bfloat16* b) {
  if (HOSTSTREAM_CHECK(l, h != nullptr)) HOSTSTREAM_PRINTF(l, "%f %f", *h, *b);
  struct { const char* text; } row{"a"}, *at = &row;
  HOSTSTREAM_CHECK(l, h < h + 1, at->text);
  HOSTSTREAM_CHECK(l, h < h + 1, at->text, threadIdx.x >> 5, threadIdx.x > 1, '>');
  HOSTSTREAM_CHECK(l, h < h + 1, h > h + 1 ? "a" : "b");
}
"""


class Compiling(unittest.TestCase):
    def test_a_literal_that_does_not_fit_is_a_compile_error(self):
        command = [os.environ["CXX"], "-std=c++17", f"-I{INCLUDE}", "-fsyntax-only", "-xc++", "-"]
        for call, said in MISFITS.items():
            source = f"{START}void f(hoststream::Logger l) {{ {call}; }}"
            done = subprocess.run(
                command, input=source, capture_output=True, text=True, check=False
            )
            with self.subTest(call):
                self.assertNotEqual(done.returncode, 0)
                self.assertRegex(done.stderr, f"error: static.*hoststream: .*{said}")

    @unittest.skipUnless(os.environ.get("CUDACXX"), "it needs nvcc")
    def test_halves_need_no_conversion_operators(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.cu").write_text(AS_IN_PYTORCH)
            flags = ["-D__CUDA_NO_HALF_CONVERSIONS__", "-D__CUDA_NO_BFLOAT16_CONVERSIONS__"]
            flags += ["-std=c++17", "-arch=sm_90", "-Werror=all-warnings", f"-I{INCLUDE}", "-c"]
            subprocess.run([os.environ["CUDACXX"], *flags, "kernel.cu"], cwd=folder, check=True)


if __name__ == "__main__":
    unittest.main()
