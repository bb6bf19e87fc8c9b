"""What nvcc makes of the device headers. It needs no GPU.

CUDACXX is nvcc. nvdisasm is looked for on PATH and in this Python's packages.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
PACKAGED = sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/nvdisasm"))
NVDISASM = shutil.which("nvdisasm") or next(iter(PACKAGED), None)
REGISTERS_OF_THE_WIDEST_BLOCK = 65536 // 1024
REGISTERS_AT_FULL_OCCUPANCY = 65536 // 2048
MOST_INSTRUCTIONS = {
    "Append": 0,
    "Push": 305,
    "Relaxed": 330,
    "Wide": 345,
    "Message": 305,
    "Check": 365,
}


class MachineCode(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.cubin = Path(folder.name) / "kernels.cubin"

    def nvcc(self, source, *flags, status=0):
        command = [os.environ["CUDACXX"], "-std=c++17", "-arch=sm_90", f"-I{INCLUDE}", "-cubin"]
        command += ["--resource-usage", "-o", self.cubin, *flags, source]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode != 0, status != 0, result.stderr)
        return result.stdout + result.stderr

    def refusal(self, code):
        source = self.cubin.with_suffix(".cu")
        source.write_text("#include <hoststream/writer.cuh>\n" + code)
        return self.nvcc(source, status=1)

    def instructions(self):
        """Those of each kernel that was last compiled, without the padding."""
        code = subprocess.check_output([NVDISASM, "-c", self.cubin], text=True)
        parts = re.split(r"^\.text\.(\w+):$", code, flags=re.M)[1:]
        return {
            name: re.findall(r"/\*[0-9a-f]{4}\*/ +((?!NOP)\S.*?) *;", text)
            for name, text in zip(parts[::2], parts[1::2], strict=True)
        }

    @unittest.skipUnless(NVDISASM, "needs nvdisasm")
    def test_a_push_is_small_and_costs_no_occupancy(self):
        report = self.nvcc(HERE / "footprint.cu")
        found = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", report, flags=re.S)
        self.assertEqual(len(found), 48)
        code = self.instructions()
        for name, registers in found:
            kernel, call = name.split("_")
            with self.subTest(name):
                self.assertLessEqual(int(registers), REGISTERS_AT_FULL_OCCUPANCY)
                added = len(code[name]) - len(code[kernel + "_Append"])
                most = MOST_INSTRUCTIONS[call]
                # The walk has two calls, and ptxas checks its warp before each vote and shuffle.
                self.assertLessEqual(added, 2 * (most + 40) if kernel == "Walk" else most)

    @unittest.skipUnless(NVDISASM, "needs nvdisasm")
    def test_a_push_reads_the_gate_after_its_add_and_without_waiting_for_it(self):
        self.nvcc(HERE / "rare_calls.cu")
        code = "\n".join(self.instructions()["push"])
        add = re.search(r"ATOMG.E.ADD.64\S* PT, R(\d+),.*?\n(.*?)LDG.E.64.STRONG.GPU", code, re.S)
        self.assertLess(add[2].count("\n"), 10)
        self.assertNotRegex(add[2], rf"\bR({add[1]}|{int(add[1]) + 1})\b")

    @unittest.skipUnless(NVDISASM, "needs nvdisasm")
    def test_a_rare_call_has_no_yield_on_its_way(self):
        self.nvcc(HERE / "rare_calls.cu")
        yields = {name: code.count("YIELD") for name, code in self.instructions().items()}
        calls = "push", "push_relaxed", "stage", "send", "log_lines", "try_read"
        self.assertEqual(yields, dict.fromkeys(calls, 0))

    def test_a_kernel_that_only_pushes_fits_the_widest_block(self):
        for flags in [], ["-G", f"-maxrregcount={REGISTERS_OF_THE_WIDEST_BLOCK}"]:
            report = self.nvcc(HERE / "record_sizes.cu", *flags)
            used = [int(count) for count in re.findall(r"Used (\d+) registers", report)]
            self.assertEqual(len(used), 14)
            self.assertLessEqual(max(used), REGISTERS_OF_THE_WIDEST_BLOCK, flags)

    def test_a_kernel_that_stages_a_tiles_hits_fits_the_widest_block(self):
        used = re.search(r"Used (\d+) registers", self.nvcc(HERE / "staged_tile.cu"))
        self.assertLessEqual(int(used[1]), REGISTERS_OF_THE_WIDEST_BLOCK)

    def test_a_record_that_is_not_trivially_copyable_is_refused_with_the_way_out(self):
        code = "#include <cuda_fp16.h>\n__global__ void kernel(hoststream::Writer<__half2>) {}"
        self.assertIn("hoststream::is_bitwise_copyable<YourRecord> = true", self.refusal(code))

    def test_a_cluster_cannot_share_a_message_or_a_stop(self):
        code = """#include <cooperative_groups.h>
        __global__ void kernel(hoststream::Writer<hoststream::Message> out) {
          out.push(cooperative_groups::this_cluster(), {});
          out.stop_requested(cooperative_groups::this_cluster());
        }"""
        said = self.refusal(code)
        self.assertIn("this takes a block, a tile", said)
        self.assertIn("stop_requested takes a block, a tile", said)

    def test_the_host_api_asks_for_cpp20(self):
        self.assertIn("needs C++20", self.refusal("#include <hoststream/channel.hpp>"))


if __name__ == "__main__":
    unittest.main()
