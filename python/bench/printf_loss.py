"""What printf loses and costs, against a channel, on the same kernel."""

import ctypes
import subprocess
import sys
import tempfile
import time

from kernel import RECORD, launcher

import hoststream

COUNT = 10**5
PRINTF_FIFO_SIZE = 1  # cudaLimitPrintfFifoSize


def print_records(fifo_bytes: int) -> None:
    """Runs in a child, whose stdout is a file. The time includes writing the lines to it."""
    import cupy

    if fifo_bytes:
        cupy.cuda.runtime.deviceSetLimit(PRINTF_FIFO_SIZE, fifo_bytes)
    launch = launcher("-DPRINT")
    started = time.perf_counter()
    launch(0, COUNT)
    cupy.cuda.Device().synchronize()
    ctypes.CDLL(None).fflush(None)
    seconds = time.perf_counter() - started
    print(seconds, cupy.cuda.runtime.deviceGetLimit(PRINTF_FIFO_SIZE), file=sys.stderr)


def with_printf(fifo_bytes: int) -> tuple[str, int, float]:
    with tempfile.TemporaryFile() as lines:
        command = [sys.executable, __file__, str(fifo_bytes)]
        child = subprocess.run(command, stdout=lines, stderr=subprocess.PIPE, text=True)
        if child.returncode != 0:
            raise SystemExit(child.stderr)
        lines.seek(0)
        arrived = sum(1 for _ in lines)
    seconds, size = child.stderr.split()[-2:]
    return f"printf, {int(size) / 2**20:.1f} MiB buffer", arrived, float(seconds)


def with_channel() -> tuple[str, int, float]:
    launch = launcher()
    with hoststream.Channel(RECORD) as channel:
        writer, started = channel.writer(), time.perf_counter()
        launch(writer, COUNT)
        channel.close(0)
        arrived = sum(len(batch) for batch in channel)
        return "channel, 4 MiB ring, copies", arrived, time.perf_counter() - started


def main() -> None:
    print(f"{COUNT:,} records, from the launch until the last has arrived")
    for name, arrived, seconds in (with_printf(0), with_printf(64 << 20), with_channel()):
        lost = 1 - arrived / COUNT
        print(f"{name:28} {arrived:9,} arrived, {lost:7.2%} lost, {seconds * 1e3:8.1f} ms")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print_records(int(sys.argv[1]))
    else:
        main()
