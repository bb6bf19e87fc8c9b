"""The names that a user's CMake project relies on. Nothing is compiled."""

import os
import re
import unittest
from pathlib import Path

from running import Case

CMAKE = os.environ["HOSTSTREAM_CMAKE"]
BUILD = Path(os.environ["HOSTSTREAM_BUILD"])
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(mine LANGUAGES CXX)
{}
add_executable(mine mine.cpp)
target_link_libraries(mine PRIVATE
  hoststream::hoststream hoststream::frames hoststream::npy hoststream::nats)
"""


def cache(build):
    return dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))


def is_on(option):
    return cache(BUILD)[option].upper() not in ["OFF", "NO", "FALSE", "0"]


class Project(Case):
    def configure(self, lines, *flags):
        (self.folder / "CMakeLists.txt").write_text(PROJECT.format(lines))
        (self.folder / "mine.cpp").write_text("int main() {}\n")
        return self.command(CMAKE, "-S", ".", "-B", "build", *flags)

    def test_a_subproject_keeps_its_targets_options_and_defaults(self):
        lines = f'add_subdirectory("{os.environ["HOSTSTREAM_SOURCE"]}" hoststream)'
        self.configure(lines)
        wanted = {
            "HOSTSTREAM_CUDA": "AUTO",
            "HOSTSTREAM_NATS": "AUTO",
            "HOSTSTREAM_PROGRAMS": "OFF",
            "HOSTSTREAM_TESTS": "OFF",
            "HOSTSTREAM_INSTALL": "OFF",
        }
        found = cache(self.folder / "build")
        self.assertEqual({name: found.get(name) for name in wanted}, wanted)

        flags = ["-DHOSTSTREAM_CUDA=OFF", "-DHOSTSTREAM_NATS=OFF", "-DHOSTSTREAM_INSTALL=ON"]
        self.configure(lines, *flags, "-DBUILD_SHARED_LIBS=ON")
        rules = "".join(path.read_text() for path in self.folder.rglob("cmake_install.cmake"))
        for name in ["hoststream", "hoststream_frames", "hoststream_npy", "hoststream_nats"]:
            self.assertIn(f"lib{name}.so", rules)

    def test_the_package_answers_a_request_for_1_0(self):
        if not is_on("HOSTSTREAM_INSTALL"):
            self.skipTest("this build installs nothing")
        self.command(CMAKE, "--install", BUILD, "--prefix", self.folder / "prefix")
        lines = """find_package(hoststream 1.0 REQUIRED)
                   message(STATUS "has ${hoststream_HAS_CUDA} ${hoststream_HAS_NATS}")"""
        result = self.configure(lines, f"-DCMAKE_PREFIX_PATH={self.folder / 'prefix'}")
        self.assertRegex(result.stdout, r"-- has \w+ \w+\n")

    def test_the_csv_library_can_be_chosen(self):
        if not is_on("HOSTSTREAM_PROGRAMS"):
            self.skipTest("this build has no programs")
        self.assertIn("csv", cache(BUILD)["HOSTSTREAM_CSV_LIBRARY"])


if __name__ == "__main__":
    unittest.main()
