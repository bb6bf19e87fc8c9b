"""The programs are compiled only for architectures that nvcc lists, whatever cards there are."""

import os
import re
import shutil
import unittest

from machine import CHECKOUT, CMAKE, MachineTest, cached

NVCC = os.environ.get("HOSTSTREAM_NVCC") or shutil.which("nvcc")
CUDA_12 = [50, 61, 70, 75, 80, 86, 90]
CUDA_13 = [75, 80, 86, 90, 100, 110, 103, 120]
SCRIPT = f"""
cmake_minimum_required(VERSION 3.22)
include("{CHECKOUT}/cmake/Architectures.cmake")
hoststream_choose_architectures(chosen)
message(STATUS "chosen: ${{chosen}}")
"""


class Architectures(MachineTest):
    def install_cards(self, *cards, status=0):
        self.fake("nvidia-smi", "".join(f"echo '{card}'\n" for card in cards) + f"exit {status}")

    def compiler(self, name, listed):
        return self.fake(name, "".join(f"echo compute_{each}\n" for each in listed))

    def choose(self, listed, *flags, fails=False):
        """What the choice prints, with a Toolkit whose nvcc lists those."""
        script = self.folder / "choose.cmake"
        script.write_text(SCRIPT)
        toolkit = f"-DCUDAToolkit_NVCC_EXECUTABLE={self.compiler('nvcc', listed)}"
        return self.command(CMAKE, toolkit, *flags, "-P", script, fails=fails)

    def test_each_card_gets_a_listed_architecture_or_a_message(self):
        for listed, cards, chosen, words in [
            (CUDA_13, ["9.0", "8.6", "9.0"], "90;86", "^-- chosen"),
            (CUDA_13, ["6.1", "8.6"], "86", "leaving out the sm_61 GPU.* sm_75 or later"),
            (CUDA_13, ["7.0"], "90", "(?s)leaving out the sm_70 GPU.*no supported GPU"),
            (CUDA_12, ["6.1", "7.0"], "70", "leaving out the sm_61 GPU.* sm_70 or later"),
            (CUDA_12, ["12.0", "9.0"], "90", "sm_120 GPU.* PTX for sm_90"),
            (CUDA_13, ["11.5"], "110", "sm_115 GPU.* PTX for sm_110"),
            (CUDA_13, ["[N/A]", "10.0"], "100", "^-- chosen"),
            ([120, 100], [], "100", "no supported GPU.* sm_100"),
        ]:
            with self.subTest(cards=cards):
                self.install_cards(*cards)
                said = self.choose(listed)
                self.assertIn(f"chosen: {chosen}\n", said)
                self.assertRegex(said, words)

    def test_a_drivers_error_is_no_card(self):
        self.install_cards("NVML library version: 580.65", status=18)
        self.assertIn("chosen: 90\n", self.choose(CUDA_13))

    def test_the_chosen_compiler_is_asked_before_the_toolkits(self):
        self.install_cards("7.0")
        older, clang = self.compiler("older", CUDA_12), self.fake("clang++", "exit 1")
        self.assertIn("chosen: 70\n", self.choose(CUDA_13, f"-DCMAKE_CUDA_COMPILER={older}"))
        self.assertIn("chosen: 70\n", self.choose(CUDA_12, f"-DCMAKE_CUDA_COMPILER={clang}"))
        self.environment["CUDACXX"] = f"{older} -ccbin g++"
        self.assertIn("chosen: 70\n", self.choose(CUDA_13))

    def test_a_compiler_that_lists_nothing_is_an_error_with_a_way_out(self):
        self.install_cards("9.0")
        self.assertIn("CMAKE_CUDA_ARCHITECTURES", self.choose([], fails=True))

    def test_the_project_configures_with_an_old_card(self):
        tree = self.folder / "build"
        flags = [f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DHOSTSTREAM_CUDA=ON", "-DHOSTSTREAM_TESTS=OFF"]
        for cards, chosen in [(["3.5"], "90"), (["3.5", "8.6"], "86")]:
            self.install_cards(*cards)
            said = self.command(
                CMAKE, "-S", CHECKOUT, "-B", tree, "-UCMAKE_CUDA_ARCHITECTURES", *flags
            )
            self.assertIn("leaving out the sm_35 GPU", said)
            self.assertEqual(cached(tree, "CMAKE_CUDA_ARCHITECTURES"), chosen)
            commands = (tree / "compile_commands.json").read_text()
            self.assertEqual(set(re.findall(r"compute_(\d+)", commands)), {chosen})


if __name__ == "__main__":
    unittest.main()
