"""Each route into a user's project. Together they cover static and shared, with CUDA and without.

HOSTSTREAM_BUILD is a built tree to install from, and CUDACXX its nvcc, if it has one.
"""

import os
import re
import shutil
import unittest
from pathlib import Path

from consumer import CHECKOUT, CMAKE, HAS_CUDA, ConsumerTest, files_in, run

VERSION = re.search(r'"([0-9.]+)"', (CHECKOUT / "include/hoststream/version.hpp").read_text())[1]
MAJOR, MINOR, _ = VERSION.split(".")
LANGUAGES = ["CXX", "CUDA"] if HAS_CUDA else ["CXX"]


class Installed(ConsumerTest):
    def setUp(self):
        super().setUp()
        self.built = Path(os.environ["HOSTSTREAM_BUILD"]).resolve()
        self.prefix = self.install(self.built)

    def test_a_moved_prefix_serves_cxx_alone(self):
        self.find(self.prefix, ["CXX"], EXTRAS=True, OLDER_STANDARD="CXX", WANTED_VERSION="1.0")
        for file in self.prefix.rglob("*.cmake"):
            for folder in CHECKOUT, self.built:
                self.assertNotIn(f"{folder}/", file.read_text())

    def test_it_serves_c_alone(self):
        self.find(self.prefix, ["C"])

    @unittest.skipUnless(HAS_CUDA, "needs the CUDA Toolkit")
    def test_it_serves_cuda_alone(self):
        self.find(self.prefix, ["CUDA"], OLDER_STANDARD="CUDA", CMAKE_CUDA_STANDARD_REQUIRED="ON")

    def test_a_later_version_than_this_is_refused(self):
        _, said = self.configure(
            "find_package",
            [],
            fails=True,
            CMAKE_PREFIX_PATH=self.prefix,
            WANTED_VERSION=f"{MAJOR}.{int(MINOR) + 1}",
        )
        self.assertIn(f"version: {VERSION}", said)

    def test_the_tarball_holds_what_is_installed(self):
        config = self.built / "CPackConfig.cmake"
        run(CMAKE.with_name("cpack"), "--config", config, "-B", self.folder)
        (tarball,) = self.folder.glob(f"hoststream-{VERSION}-*.tar.gz")
        shutil.unpack_archive(tarball, self.folder / "unpacked")
        (top,) = (self.folder / "unpacked").iterdir()
        self.assertEqual(files_in(top), files_in(self.prefix))
        self.assertIn("include/hoststream/channel.hpp", files_in(top))


class Subdirectory(ConsumerTest):
    def test_shared_libraries_work_in_the_tree_and_installed(self):
        tree = self.build(
            "add_subdirectory",
            LANGUAGES,
            CHECKOUT=CHECKOUT,
            EXTRAS=True,
            OLDER_STANDARD="CXX",
            BUILD_SHARED_LIBS="ON",
            CMAKE_CXX_VISIBILITY_PRESET="hidden",
            CMAKE_CUDA_ARCHITECTURES="80",
            HOSTSTREAM_CUDA="ON" if HAS_CUDA else "OFF",
            HOSTSTREAM_INSTALL="ON",
        )
        needed = run("readelf", "--dynamic", tree / "use_channel")
        self.assertIn(f"[libhoststream.so.{MAJOR}.{MINOR}]", needed)
        if HAS_CUDA:
            # The tap also has PTX for the compiler's oldest architecture, which is before sm_80.
            self.assertEqual(set(re.findall(r"sm_(\d+)", self.log)), {"80"})
            self.assertRegex(self.log, r"arch=compute_(7\d),code=compute_\1 ")
            libraries = {file.stem: file for file in tree.rglob("libhoststream*.so")}
            callers = libraries["libhoststream"], libraries["libhoststream_frames"]
            for file in tree / "use_kernel", *callers:
                self.assertIn("[libcudart.so.", run("readelf", "--dynamic", file))
            for file in tree / "use_kernel", *libraries.values():
                self.assertNotRegex(run("nm", "--defined-only", file), r"(?m) cudaGetLastError$")

        prefix = self.install(tree)
        shutil.rmtree(tree)
        self.find(prefix, ["CXX", "C"], EXTRAS=True)


class Fetched(ConsumerTest):
    @unittest.skipUnless((CHECKOUT / ".git").exists(), "the source is no git clone")
    def test_only_the_library_is_built_and_nothing_is_installed(self):
        tree = self.build(
            "FetchContent",
            ["CXX"],
            URL=CHECKOUT.as_uri(),
            COMMIT=run("git", "-C", CHECKOUT, "rev-parse", "HEAD").strip(),
            HOSTSTREAM_CUDA="OFF",
            HOSTSTREAM_WERROR="ON",
        )
        self.assertIn("only the CPU backend", run(tree / "use_channel"))
        targets = set(re.findall(r"CMakeFiles/(\w+)\.dir", self.log))
        self.assertEqual(targets, {"hoststream", "use_channel"})
        (own,) = (line for line in self.log.splitlines() if re.search(" -c .*/project/", line))
        self.assertNotRegex(own, " -(W|O|f|D)")

        run(CMAKE, "--install", tree, "--prefix", self.folder / "prefix")
        self.assertEqual(files_in(self.folder / "prefix"), [])


if __name__ == "__main__":
    unittest.main()
