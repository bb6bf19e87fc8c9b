"""Includes between folders run one way, as docs/architecture.md says."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# A folder may include itself and those on later lines.
RUNTIME = [
    {"c_api", "frames", "sinks", "tap"},
    {"host_kernel", "log", "managed"},
    {"channel", "feed", "resident"},
    {"listeners"},
    {"lifecycle"},
    {"memory", "threads"},
    {"backend"},
    {"system"},
]
DETAIL = [{"host"}, {"device"}, {"wire"}]


def includes(root, pattern):
    """Gives each file under `root`, its folder, and each folder that it includes."""
    for path in sorted(root.rglob("*.[ch]pp")):
        for included in re.findall(pattern, path.read_text(), flags=re.M):
            yield path.relative_to(ROOT), path.relative_to(root).parts[0], included


class Layers(unittest.TestCase):
    def check(self, root, pattern, layers):
        depth = {folder: index for index, layer in enumerate(layers) for folder in layer}
        present = {path.name for path in root.iterdir()} - {"CMakeLists.txt"}
        self.assertEqual(present, set(depth))
        found = list(includes(root, pattern))
        self.assertGreater(len(found), 20)
        wrong = [
            f"{path} includes {included}/"
            for path, folder, included in found
            if included != folder and depth[included] <= depth[folder]
        ]
        self.assertEqual(wrong, [])

    def test_the_runtime_has_no_cycle(self):
        self.check(ROOT / "runtime", r'^#include "([^/"]+)/', RUNTIME)

    def test_the_detail_headers_have_no_cycle(self):
        root = ROOT / "include/hoststream/detail"
        self.check(root, r"^#include <hoststream/detail/(\w+)/", DETAIL)


if __name__ == "__main__":
    unittest.main()
