"""Runs the programs in HOSTSTREAM_BIN on HOSTSTREAM_BACKEND, as a user would."""

import importlib
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["HOSTSTREAM_BIN"]).resolve()
BACKEND = os.environ.get("HOSTSTREAM_BACKEND", "cpu")
SKIPPED = 77


def command(program, *flags):
    chosen = any(str(flag).startswith("--backend") for flag in flags)
    return [BIN / program, *([] if chosen else [f"--backend={BACKEND}"]), *map(str, flags)]


def run(program, *flags, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120, **options}
    return subprocess.run(command(program, *flags), encoding="latin-1", check=False, **options)


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def expect(self, result, status, said=""):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(said, result.stderr)


def skip(reason):
    print("skipped:", reason)
    sys.exit(SKIPPED)


def lacking(what):
    """CI installs everything, so there nothing may be skipped for want of it."""
    assert not os.environ.get("CI"), f"{what} is missing"
    skip(f"{what} is missing; scripts/test installs it")


def require(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return lacking(module)


def main():
    if BACKEND == "cuda":
        probe = run("stream_demo", "--backend=auto", "--count=0")
        if "using the cpu backend" in probe.stderr:
            skip(probe.stderr)
    unittest.main()
