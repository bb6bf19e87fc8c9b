"""The programs' flags that are new in 1.1."""

import os
import subprocess
import unittest
from pathlib import Path

BIN = Path(os.environ["HOSTSTREAM_BIN"])


class StreamAnomaly(unittest.TestCase):
    program = "stream_anomaly"

    def test_bad_rows_and_several_missing_values_are_skipped(self):
        flags = ["--backend=cpu", "--skip-bad-rows", "--missing", "NA", "--missing", "none"]
        rows = "timestamp,value\n1,NA\n2,none\nrestart\n3,5 ms\n"
        scores = subprocess.check_output(
            [BIN / self.program, *flags], input=rows, text=True, timeout=120
        )
        self.assertEqual(scores, "series,timestamp,value,score\nstdin,3,5,0\n")


class StreamDemo(unittest.TestCase):
    program = "stream_demo"

    def test_a_search_may_push_relaxed(self):
        flags = ["--backend=cpu", "--workload=search", "--input=-", "--pattern=ab", "--print"]
        printed = subprocess.check_output(
            [BIN / self.program, *flags, "--relaxed"], input="ab cab", text=True, timeout=120
        )
        self.assertEqual(sorted(printed.split()), ["0", "4"])


if __name__ == "__main__":
    unittest.main()
