"""What the tests of stream_anomaly share: running it, and the detector written out plainly."""

import csv
import io
import math
import select
import subprocess
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

from support import ProgramTest, command

ROOT = Path(__file__).resolve().parents[2]
MODES = ["--mode=zerocopy", "--mode=batch"]
HEADER = b"series,timestamp,value,score\n"
DEADLINE = 60


def anomaly(*flags, data=b"", **options):
    """Runs it on `data` as standard input, and leaves stdout as bytes."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300, **options}
    result = subprocess.run(command("stream_anomaly", *flags), input=data, check=False, **options)
    result.stderr = result.stderr.decode(errors="replace")
    return result


def rows_of(output):
    header, *rows = csv.reader(io.StringIO(output.decode(), newline=""), strict=True)
    assert header == ["series", "timestamp", "value", "score"], header
    return [(series, timestamp, value, float(score)) for series, timestamp, value, score in rows]


def next_line(pipe):
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], DEADLINE)[0], f"no line came, only {line}"
        byte = pipe.read(1)
        assert byte, f"the output ended after {line}"
        line += byte
    return line


@contextmanager
def running(*flags):
    """The program on three pipes, once it has printed its header."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command("stream_anomaly", *flags), bufsize=0, **pipes) as process:
        try:
            assert next_line(process.stdout) == HEADER
            yield process
        finally:
            process.kill()


def reference(values, size=6400, step=100):
    """The scores of one series, from the window's values themselves and without rounding."""
    exact = [Fraction(value) for value in values]
    unit = max(value.denominator for value in exact)
    window, waiting, scores = [], [], []
    total = squares = 0
    for value in (int(value * unit) for value in exact):
        if window:
            distance = abs(value * len(window) - total)
            spread = squares * len(window) - total**2
            variance = spread or (Fraction(1e-6) * unit * len(window)) ** 2
            z_squared = distance**2 / variance if distance**2 < 10000 * variance else 10000
            scores.append(1 - math.erfc(math.sqrt(z_squared / 2)) / 2)
        else:
            scores.append(0.0)
        if len(window) < size:
            window.append(value)
            total, squares = total + value, squares + value**2
            continue
        waiting.append(value)
        if len(waiting) == step:
            window, waiting = window[step:] + waiting, []
            total, squares = sum(window), sum(value**2 for value in window)
    return scores


class AnomalyTest(ProgramTest):
    def rows(self, *flags, data=b""):
        result = anomaly(*flags, data=data)
        self.expect(result, 0)
        return rows_of(result.stdout)

    def expect_rows(self, rows, wanted, tolerance=1e-9):
        self.assertEqual(len(rows), len(wanted))
        for row, other in zip(rows, wanted, strict=True):
            if row[:3] != other[:3] or not abs(row[3] - other[3]) <= tolerance:
                self.fail(f"{row} should be {other}")
