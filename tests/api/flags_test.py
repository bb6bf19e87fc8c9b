"""The programs' flags for bad rows, relaxed pushes, comparisons and advice."""

import json
import os
import subprocess
import tempfile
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

    def test_paced_modes_are_compared(self):
        flags = ["--backend=cpu", "--compare", "--rate", "10k", "--duration", "50ms", "--json"]
        both = json.loads(subprocess.check_output([BIN / self.program, *flags], timeout=120))
        for mode in ["zerocopy", "batch"]:
            self.assertEqual((both[mode]["mode"], both[mode]["rate"]), (mode, 10000))
            self.assertLessEqual({"latency_p50_seconds", "latency_p99_seconds"}, set(both[mode]))


@unittest.skipUnless((BIN / "stream_bench").exists(), "a sanitizer's build has no benchmarks")
class StreamBench(unittest.TestCase):
    program = "stream_bench"

    def test_a_question_is_answered(self):
        flags = ["--backend=cpu", "--record-size", "1", "--rate", "1e4", "--lanes", "2"]
        with tempfile.NamedTemporaryFile() as file:
            flags += ["--latency-budget", "50us", "--json", file.name]
            subprocess.check_output([BIN / self.program, *flags], timeout=120)
            report = json.load(file)
        self.assertEqual(report["asked"], {"record_bytes": 1, "rate": 10000, "lanes": 2})
        keys = "version backend smoke_run machine measured latency_budget_us best recommendation"
        self.assertLessEqual(set(keys.split()), set(report))
        keys = "way tuned options consumers slice_us held records_per_second p50_us p99_us"
        keys += " latency_is_floor slowdown host_cores"
        self.assertLessEqual(set(keys.split()), set(report["results"][0]))


if __name__ == "__main__":
    unittest.main()
