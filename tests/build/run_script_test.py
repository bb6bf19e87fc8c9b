"""scripts/run asks for the demo's packages alone, and the project configures with no others.

The scripts run in a copy of the checkout. Their package manager only takes notes, and their CMake
configures, but compiles nothing.
"""

import json
import re
import shutil
import unittest
from pathlib import Path

from machine import CHECKOUT, CMAKE, MachineTest, cached

DEMO = {"libboost-dev", "libboost-program-options-dev", "nlohmann-json3-dev"}
TEST_PACKAGES = ["doctest", "Eigen3", "Python3"]


@unittest.skipUnless(shutil.which("ninja"), "the presets need Ninja")
class RunScript(MachineTest):
    def setUp(self):
        super().setUp()
        self.root, self.asked = self.folder / "checkout", self.folder / "asked"
        self.tree = self.root / "build"
        shutil.copytree(CHECKOUT / "scripts", self.root / "scripts")
        for entry in CHECKOUT.iterdir():
            if entry.name != "scripts" and not entry.name.startswith("build"):
                (self.root / entry.name).symlink_to(entry)
        (self.tree / "bin").mkdir(parents=True)
        (self.tree / "bin/stream_demo").symlink_to(self.fake("demo", 'echo "demo: $*"'))

        self.fake("dpkg-query", "exit 1")
        self.fake("sudo", 'case $1 in -*) ;; *) exec "$@" ;; esac')
        self.fake("apt-get", f'[ "$1" != install ] || echo "$@" >"{self.asked}"')

    def hide(self, hidden):
        """Whether CMake misses every loose header and library, and the tests' packages."""
        mode = "ONLY" if hidden else "NEVER"
        flags = [f"-DCMAKE_FIND_ROOT_PATH={self.folder}/none", "-DHOSTSTREAM_CUDA=OFF"]
        flags += [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}={mode}" for kind in ("INCLUDE", "LIBRARY")]
        flags += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}={hidden}" for name in TEST_PACKAGES]
        self.fake("cmake", f'[ "$1" = --build ] || exec "{CMAKE}" "$@" {" ".join(flags)}')

    def packages(self):
        return {word for word in self.asked.read_text().split()[1:] if not word.startswith("-")}

    def compiled(self):
        commands = json.loads((self.tree / "compile_commands.json").read_text())
        units = [Path(each["file"]) for each in commands]
        joined = "".join(unit.read_text() for unit in units if unit.parent.name == "Unity")
        files = units + [Path(name) for name in re.findall(r'#include "(.+)"', joined)]
        return {"/".join(file.parts[-2:]) for file in files}

    def test_the_rest_is_installed_and_configured_only_when_it_is_wanted(self):
        self.hide(True)
        said = self.command(self.root / "scripts/run", "--mode=batch")
        self.assertIn("demo: --mode=batch", said)
        self.assertEqual(self.packages() - {"g++"}, DEMO)
        self.assertLessEqual({"stream_demo/main.cpp", "nats/absent.cpp"}, self.compiled())
        said = self.command(CMAKE, "--build", self.tree, "--target", "stream_anomaly", fails=True)
        self.assertIn("needs libcsv-dev and libicu-dev. Install them", said)

        self.hide(False)
        self.command(self.root / "scripts/run", "--output", "nats://127.0.0.1:4222/hits")
        self.assertEqual(self.packages() - {"g++"}, DEMO | {"libnats-dev"})
        has_client = not cached(self.tree, "HOSTSTREAM_NATS_INCLUDE_DIR").endswith("NOTFOUND")
        self.assertEqual("nats/sink.cpp" in self.compiled(), has_client)
        self.assertEqual(cached(self.tree, "HOSTSTREAM_TESTS"), "OFF")

    def test_the_tests_of_the_same_tree_have_every_program(self):
        self.hide(True)
        self.command(self.root / "scripts/run")
        self.hide(False)
        self.fake("ctest", "true")
        for tool in "bin/pip", "usr/sbin/nats-server":
            (self.root / "build-tools" / tool).parent.mkdir(parents=True)
            (self.root / "build-tools" / tool).symlink_to(shutil.which("true"))
        self.environment.pop("CI", None)
        self.command(self.root / "scripts/test")
        self.assertLess(DEMO | {"libcsv-dev", "libicu-dev", "libnats-dev"}, self.packages())
        self.assertLessEqual({"stream_anomaly/main.cpp", "support/main.cpp"}, self.compiled())


if __name__ == "__main__":
    unittest.main()
