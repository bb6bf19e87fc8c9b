"""What the tests of recordings and of NATS share."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support import BIN, ProgramTest, command, require

np = require("numpy")

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "apps/stream_anomaly/sample.csv"
VALUE = np.dtype([("number", "<u8"), ("producer", "<u4"), ("checksum", "<u4")])
POINT = np.dtype([("x", "<f4"), ("tag", "i1")], align=True)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


@contextmanager
def started(program, *flags):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command(program, *flags), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def documented_reader(page):
    """The first Python example of a page, as a file's text."""
    return (ROOT / "docs" / page).read_text().split("```python\n")[1].split("```")[0]


class SinkTest(ProgramTest):
    def run_cases(self, selection, **variables):
        result = subprocess.run(
            [BIN / "hoststream_tests", selection],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(result.stdout, r"test cases: +[1-9]")

    def check_values(self, values):
        """stream_demo's values are whole, and each thread's count up from 0."""
        self.assertEqual(values.dtype, VALUE)
        number, producer = values["number"], values["producer"]
        folded = (number ^ number >> np.uint64(32)).astype("u4")
        mixed = (producer + np.uint32(1)) * np.uint32(0x9E3779B1) + folded
        np.testing.assert_array_equal(
            values["checksum"], (mixed ^ mixed >> 15) * np.uint32(0x2C1B3C6D)
        )
        order = np.argsort(producer, kind="stable")
        first = np.searchsorted(producer[order], producer[order])
        np.testing.assert_array_equal(number[order], np.arange(len(values)) - first)

    def check_everything(self, records):
        """They are those of tests/sinks/records.hpp."""
        self.assertEqual(records.itemsize, 112)
        wanted = {
            "flag": ("?", [False, True, False]),
            "count": ("<i8", [0, -1, -2]),
            "colour": ("<u2", [700] * 3),
            "name": ("S5", [b"ab"] * 3),
            "matrix": ("<f8", [[[1, 2, 3], [4, 5, n / 2]] for n in range(3)]),
            "bytes": ("u1", [[7, 8, 9]] * 3),
            "path": (POINT, [[(1.5, -1), (2.5, -2)]] * 3),
            "wave": ("<c8", [3 - 4j] * 3),
            "end": (POINT, [(0.25, 5)] * 3),
        }
        self.assertEqual(records.dtype.names, tuple(wanted))
        for name, (dtype, values) in wanted.items():
            self.assertEqual(records[name].dtype, np.dtype(dtype), name)
            self.assertEqual(records[name].tolist(), values, name)

    def check_rows(self, rows, printed):
        """stream_anomaly has stored what it would have printed."""
        lines = [line.split(",") for line in printed.splitlines()[1:]]
        self.assertGreater(len(lines), 0)
        self.assertEqual(rows.dtype.names, ("series", "timestamp", "value", "score"))
        wanted = [(a.encode(), b.encode(), float(c), float(d)) for a, b, c, d in lines]
        self.assertEqual(rows.tolist(), wanted)
