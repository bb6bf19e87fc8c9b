"""What the tests on the CPU backend share."""

import os
import re
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import hoststream

HIT = np.dtype([("id", "u8"), ("score", "f4")], align=True)
PATIENCE = 60
GAVE_UP = ".*hoststream: a channel has ended with records that a callback.*"


def channel(dtype=HIT, **options):
    return hoststream.Channel(dtype, backend="cpu", **options)


def feed(dtype=HIT, **options):
    return hoststream.Feed(dtype, backend="cpu", **options)


def hits(count, first=0):
    made = np.zeros(count, HIT)
    made["id"] = np.arange(first, first + count)
    made["score"] = made["id"] % 1000
    return made


def in_thread(function, *arguments):
    """A future for the call."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def produce(into, records):
    """Pushes on another thread, and closes."""

    def run():
        result = into.push(records)
        into.close()
        return result

    return in_thread(run)


def library_threads():
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{task}/comm") as file:
                names.append(file.read())
        except OSError:
            continue
    return sum(name.startswith("hoststream") for name in names)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.001)


def run_python(script, says=""):
    """Runs a script that must succeed, and returns its output. `says` must match all of stderr."""
    prelude = "import gc, os, signal, sys, threading, time, hoststream\n"
    command = [sys.executable, "-Wignore", "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0 and re.fullmatch(says, done.stderr, re.S), done.stderr
    return done.stdout.strip()
