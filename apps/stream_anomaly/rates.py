#!/usr/bin/env python3
"""Measures stream_anomaly's rows a second, from CSV text on a pipe to CSV text on a pipe.

It prints a Markdown table. The clock starts once the program has printed its header, which is when
its kernel has been launched, and stops at the score of the last row.
"""

import argparse
import random
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

BLOCK_ROWS = 100_000
# The last row is so far out that it passes any threshold.
LAST_ROW = b"host0,2025-03-04 00:00:00,1e12\n"


def make_block(series: int) -> bytes:
    noise = random.Random(1)
    return "".join(
        f"host{row % series},2025-03-03 09:{row // 60 % 60:02}:{row % 60:02},"
        f"{noise.gauss(50, 5):.2f}\n"
        for row in range(BLOCK_ROWS)
    ).encode()


def measure(command: list[str], block: bytes, blocks: int) -> tuple[float, float]:
    """Returns the seconds of starting, and the rows a second."""
    launched = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, pipesize=1 << 20
    ) as process:
        source, sink = process.stdin, process.stdout
        assert source and sink

        def write() -> None:
            with source:
                for piece in [b"series,timestamp,value\n", *[block] * blocks, LAST_ROW]:
                    source.write(piece)

        if not sink.readline():
            sys.exit(f"{' '.join(command)} did not start")
        started = ended = time.perf_counter()
        writer = threading.Thread(target=write)
        writer.start()
        tail = b""
        while piece := sink.read(1 << 20):
            ended = time.perf_counter()
            tail = (tail + piece[-100:])[-100:]
        writer.join()
    if process.returncode != 0 or LAST_ROW.strip() not in tail:
        sys.exit(f"{' '.join(command)} did not score every row")
    return started - launched, (blocks * BLOCK_ROWS + 1) / (ended - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the programs' folder")
    parser.add_argument("--backends", default="cuda,cpu", help="default: %(default)s")
    parser.add_argument("--rows", type=int, default=3_000_000, help="default: %(default)s")
    parser.add_argument("flags", nargs="*", help="further flags for stream_anomaly, after --")
    options = parser.parse_args()
    program = options.bin.resolve() / "stream_anomaly"
    if not program.exists():
        parser.error(f"there is no {program}; build it, or name its folder with --bin")
    blocks = max(1, options.rows // BLOCK_ROWS)
    starts: dict[str, list[float]] = {backend: [] for backend in options.backends.split(",")}

    print("| Series | Printed |", " | ".join(f"`{name}`, M rows/s" for name in starts), "|")
    print("| --- " * (2 + len(starts)) + "|")
    for series in [1, 5000]:
        block = make_block(series)
        for flags in [[], ["--threshold=0.9999"]]:
            cells = [f"{series:,}", f"`{flags[0]}`" if flags else "every row"]
            for backend, seconds in starts.items():
                command = [str(program), f"--backend={backend}", *flags, *options.flags]
                start, rate = measure(command, block, blocks)
                seconds.append(start)
                cells.append(f"{rate / 1e6:.1f}")
            print("|", " | ".join(cells), "|", flush=True)
    medians = (f"{statistics.median(seconds):.2f} s on {name}" for name, seconds in starts.items())
    print(f"\n{blocks * BLOCK_ROWS:,} rows each. Starting takes {' and '.join(medians)}.")


if __name__ == "__main__":
    main()
