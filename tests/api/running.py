"""What the tests of programs, stored data and CMake share."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["HOSTSTREAM_BIN"]).resolve()


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def command(self, *words, stdin="", statuses=(0,)):
        """Runs in the test's own folder, and must end with one of `statuses`."""
        result = subprocess.run(
            words, input=stdin, cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        self.assertIn(result.returncode, statuses, f"{words}\n{result.stdout}{result.stderr}")
        return result
