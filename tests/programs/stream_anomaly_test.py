"""stream_anomaly's scores, streaming and endings, on the backend under test."""

import os
import random
import re
import signal
import subprocess
import sys
import threading
import unittest
from contextlib import suppress
from pathlib import Path

from stream_anomaly_support import (
    DEADLINE,
    HEADER,
    MODES,
    ROOT,
    AnomalyTest,
    anomaly,
    next_line,
    reference,
    rows_of,
    running,
)
from support import command, main


def hard_series(length):
    noise = random.Random(length)
    makers = {
        "noise": lambda i: noise.gauss(50, 5),
        "constant": lambda i: 0.1,
        "near 1e9": lambda i: 1e9 + noise.random(),
        "whole near 1e9": lambda i: 1e9 + noise.randrange(2),
        "constant, then a nudge": lambda i: 7.3 + 1e-6 * (i % (length // 2) == length // 2 - 1),
        "constant after noise": lambda i: noise.gauss(0, 1e6) if i < 30 else 0.7,
        "after an outlier": lambda i: 1e18 if i == 0 else noise.random(),
        "a jump to 1e9": lambda i: noise.random() + 1e9 * (i > 40),
        "huge": lambda i: noise.uniform(-1, 1) * sys.float_info.max,
        "tiny": lambda i: noise.gauss(0, 1e-200),
    }
    return {name: [make(i) for i in range(length)] for name, make in makers.items()}


def interleave(series, size=6400, step=100):
    """The series shuffled together as CSV, and the rows that should come out."""
    turns = [name for name, values in series.items() for _ in values]
    random.Random(1).shuffle(turns)
    rest = {
        name: zip(values, reference(values, size, step), strict=True)
        for name, values in series.items()
    }
    wanted = []
    for time, name in enumerate(turns):
        value, score = next(rest[name])
        wanted.append((name, f"t{time}", repr(value), score))
    lines = (f'"{name}",{time},{value}\n' for name, time, value, _ in wanted)
    return ("series,timestamp,value\n" + "".join(lines)).encode(), wanted


class Scores(AnomalyTest):
    def test_hard_series_match_the_reference_at_the_default_sizes_in_both_modes(self):
        data, wanted = interleave(hard_series(6900))
        for mode in MODES:
            self.expect_rows(self.rows(mode, data=data), wanted)

    def test_any_window_and_step_match_the_reference(self):
        series = hard_series(400)
        for size, step in [(1, 1), (40, 1), (30, 30), (50, 7), (19, 10)]:
            with self.subTest(size=size, step=step):
                data, wanted = interleave(series, size, step)
                self.expect_rows(self.rows(f"--window={size}", f"--step={step}", data=data), wanted)

    def test_thousands_of_series_keep_their_own_windows_and_the_order_of_the_input(self):
        noise = random.Random(2)
        series = {f"host{n}": [noise.gauss(n, 1) for _ in range(25)] for n in range(4000)}
        data, wanted = interleave(series, 12, 5)
        for mode, partitions in zip(MODES, [3, 64], strict=True):
            flags = [mode, f"--partitions={partitions}", "--window=12", "--step=5"]
            self.expect_rows(self.rows(*flags, data=data), wanted)

    def test_a_series_is_remembered_across_a_long_silence(self):
        # The longest distance that a row can state, and those around it.
        data = b"series,timestamp,value\na,t,1\na,t,3\n"
        for silence in [65534, 65535, 65536]:
            data += b"b,t,0\n" * silence + b"a,t,4\n"
        rows = [row for row in self.rows("--partitions=1", data=data) if row[0] == "a"]
        values = [1, 3, 4, 4, 4]
        scores = zip(values, reference(values), strict=True)
        self.expect_rows(rows, [("a", "t", str(value), score) for value, score in scores])

    def test_a_threshold_prints_exactly_the_rows_that_reach_it(self):
        noise = random.Random(3)
        data, _ = interleave({str(n): [noise.gauss(0, 1) for _ in range(9000)] for n in range(10)})
        everything = self.rows(data=data)
        threshold = sorted(row[3] for row in everything)[-500]
        for mode in MODES:
            rows = self.rows(mode, "--partitions=4", f"--threshold={threshold!r}", data=data)
            self.assertEqual(rows, [row for row in everything if row[3] >= threshold])

    def test_the_sample_shows_its_three_incidents(self):
        rows = self.rows("--threshold=0.9999", ROOT / "apps/stream_anomaly/sample.csv")
        # A series' second row is measured against a single value.
        later = [(series, value) for series, time, value, _ in rows if time > "2025-03-03 09:01:00"]
        wanted = [("latency_ms", "96.4"), ("requests", "312"), ("freezer_celsius", "-14.2")]
        self.assertEqual(later, wanted)


class Streaming(AnomalyTest):
    def converse(self, flags, header, row, encoding="utf-8"):
        values = [3.5, 4.5, 2.25, 9.5, 4.0]
        with running(*flags) as process:
            process.stdin.write(header.encode(encoding))
            for time, (value, score) in enumerate(zip(values, reference(values), strict=True)):
                process.stdin.write(row.format(time, value).encode(encoding))
                wanted = [("stdin", str(time), str(value), score)]
                self.expect_rows(rows_of(HEADER + next_line(process.stdout)), wanted)
            self.assertEqual(process.communicate(timeout=DEADLINE), (b"", b""))
            self.assertEqual(process.returncode, 0)

    def test_a_score_comes_before_the_next_row_is_written(self):
        for mode in MODES:
            self.converse([mode], "timestamp,value\n", "{},{}\n")

    def test_no_way_of_saving_delays_a_row(self):
        cpu = "--backend=cpu"
        self.converse([cpu], "timestamp;value\r", "{};{}\r")
        self.converse([cpu], "\ufeffTitle\r\ntimestamp\tvalue\r\n", '"{}"\t"{}"\r\n', "utf-16-le")
        self.converse([cpu, "--header=timestamp,value"], "", "{},{}\n")

    def test_three_decimals_do_not_wait_for_the_next_row(self):
        with running("--backend=cpu", "--header=timestamp,value") as process:
            process.stdin.write(b"t,1.234\n")
            self.assertEqual(next_line(process.stdout), b"stdin,t,1.234,0\n")

    def test_a_stream_without_a_header_is_not_left_in_silence(self):
        with running("--backend=cpu") as process:
            process.stdin.write(b"1,5\n")
            self.assertIn(b"--header", next_line(process.stderr))

    @unittest.skipIf(os.environ.get("HOSTSTREAM_SANITIZE"), "a sanitizer's own memory varies more")
    def test_memory_does_not_grow_with_rows_that_never_come_back(self):
        block = b"".join(b"s%d,2025-03-03T09:00:00.000000Z,5\n" % (n % 50) for n in range(100000))
        with running("--threshold=1", "--window=100") as process:

            def size_after(blocks, marker):
                for _ in range(blocks):
                    process.stdin.write(block)
                process.stdin.write(b"%s,2025-03-04,0\n%s,2025-03-04,1\n" % (marker, marker))
                self.assertEqual(next_line(process.stdout), marker + b",2025-03-04,1,1\n")
                status = Path(f"/proc/{process.pid}/status").read_text()
                return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024

            process.stdin.write(b"series,timestamp,value\n")
            early = size_after(4, b"early")
            self.assertLess(size_after(20, b"late") - early, 4 * 2000000, "4 bytes a row")


class Ending(AnomalyTest):
    def test_a_signal_ends_a_wait_for_input_and_leaves_half_a_row_unread(self):
        for mode, number in zip(MODES, [signal.SIGINT, signal.SIGTERM], strict=True):
            with running(mode) as process:
                process.stdin.write(b"timestamp,value\n1,5\n2,1")
                self.assertEqual(next_line(process.stdout), b"stdin,1,5,0\n")
                process.send_signal(number)
                self.assertEqual(process.wait(timeout=DEADLINE), 128 + number)
                self.assertEqual(process.stdout.read() + process.stderr.read(), b"")

    def test_a_signal_in_a_flood_leaves_whole_rows_without_a_gap(self):
        path = self.folder / "flood.csv"
        path.write_text("timestamp,value\n" + "".join(f"{n},1\n" for n in range(500000)))
        with running(path) as process:
            first = next_line(process.stdout)
            process.send_signal(signal.SIGINT)
            rows = rows_of(HEADER + first + process.communicate(timeout=DEADLINE)[0])
        self.assertEqual(process.returncode, 130)
        self.assertLess(len(rows), 500000)
        self.expect_rows(rows[1:], [("flood", str(n), "1", 0.5) for n in range(1, len(rows))])

    def test_a_signal_ends_a_wait_for_the_writer_of_a_named_pipe(self):
        os.mkfifo(self.folder / "pipe")
        with running("--backend=cpu", self.folder / "pipe") as process:
            process.terminate()
            self.assertEqual(process.wait(timeout=DEADLINE), 143)

    def test_a_closed_pipe_ends_it_quietly_whether_idle_or_flooded(self):
        def flood(pipe):
            with suppress(BrokenPipeError):
                while True:
                    pipe.write(b"1,1\n" * 10000)

        # In a flood, the main thread and the callback race to meet the closed pipe.
        for flooded in [False] + [True] * 30:
            with running("--header=timestamp,value") as process:
                writer = threading.Thread(target=flood, args=[process.stdin], daemon=True)
                if flooded:
                    writer.start()
                    next_line(process.stdout)
                process.stdout.close()
                self.assertEqual(process.wait(timeout=DEADLINE), 0)
                self.assertEqual(process.stderr.read(), b"")
                if flooded:
                    writer.join()

    def test_a_full_disk_is_a_failure_at_the_start_and_midway(self):
        with open("/dev/full", "w") as full:
            self.expect(anomaly(stdout=full), 1, "No space left on device")
        limited = ["sh", "-c", 'ulimit -f 100 && exec "$@"', "sh", *command("stream_anomaly")]
        with open(self.folder / "out", "w") as out:
            data = "timestamp,value\n" + "1,1\n" * 500000
            streams = {"input": data, "stdout": out, "stderr": subprocess.PIPE}
            result = subprocess.run(limited, text=True, timeout=DEADLINE, check=False, **streams)
        self.expect(result, 1, "cannot write to standard output: File too large")

    def test_the_rows_before_a_malformed_one_are_delivered(self):
        data, wanted = interleave({str(n): [n * i % 7 for i in range(1000)] for n in range(20)})
        for mode in MODES:
            result = anomaly(mode, data=data + b"a,t,oops\na,t,1\n")
            self.expect(result, 1, "stdin:20002: the value 'oops' is not a number")
            self.expect_rows(rows_of(result.stdout), wanted)


if __name__ == "__main__":
    main()
