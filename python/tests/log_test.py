"""Logs on the CPU backend, with kernels that are compiled for the host."""

import ctypes
import gc
import logging
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import wait_until

import hoststream


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    library = tmp_path_factory.mktemp("kernels") / "kernels.so"
    source = Path(__file__).with_name("logging_kernels.cpp")
    flags = [*hoststream.cuda_options(), "-shared", "-fPIC"]
    subprocess.run(["g++", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def handle(log):
    return ctypes.c_uint64(int(log.logger()))


def test_a_function_gets_each_entry(kernels):
    got = []
    with hoststream.Log(got.append, backend="cpu") as log:
        kernels.say(handle(log), "größe \udcff\n".encode(errors="surrogateescape"))
    (entry,) = got
    assert abs(entry.time - time.time()) < 60
    assert entry == hoststream.LogEntry(
        logging.INFO, "solve.cu", 42, (0, 0, 0), (4, 0, 0), entry.time, "größe \\xff\n"
    )


def test_logging_gets_the_place_the_level_and_text_that_is_never_a_format(kernels, caplog):
    logger = logging.getLogger("kernel")
    with hoststream.Log(logger, backend="cpu") as log:
        kernels.say(handle(log), b"below the logger's level")
        log.drain()
        with caplog.at_level(logging.INFO):
            kernels.say(handle(log), b"100%s %(name)s\n")
            kernels.check(handle(log), 7, 5)
            log.drain()
    assert caplog.record_tuples == [
        ("kernel", logging.INFO, "100%s %(name)s"),
        ("kernel", logging.ERROR, "check failed: i < n: i is 7"),
    ]
    first = caplog.records[0]
    assert (first.filename, first.lineno) == ("solve.cu", 42)
    assert (first.block, first.gpu_thread) == ((0, 0, 0), (4, 0, 0))
    assert log.failed_checks() == 1


def test_an_exception_in_the_block_loses_no_entry(kernels):
    got = []
    slowly = lambda entry: (time.sleep(0.002), got.append(entry))  # noqa: E731
    with pytest.raises(KeyError), hoststream.Log(slowly, backend="cpu") as log:  # noqa: PT012
        for _ in range(50):
            kernels.say(handle(log), b"line")
        raise KeyError
    assert len(got) == 50


def test_the_first_failed_check_can_be_raised(kernels, capfd):
    log = hoststream.Log(lambda _: None, backend="cpu", stop_at_failed_check=True)
    with pytest.raises(hoststream.UsageError, match=r"solve\.cu:46 .* i < n"), log:
        kernels.check(handle(log), 7, 5)
    assert capfd.readouterr().err == ""


def test_a_callbacks_exception_is_raised_once(kernels, capfd):
    log = hoststream.Log(lambda _: 1 / 0, backend="cpu")
    kernels.say(handle(log), b"line")
    with pytest.raises(ZeroDivisionError), log:
        log.drain()
    assert capfd.readouterr().err == ""


def test_the_exit_delivers_what_a_forgotten_log_was_sent(kernels):
    script = f"""if True:
        import ctypes, hoststream, time
        def say(log, text):
            ctypes.CDLL({kernels._name!r}).say(ctypes.c_uint64(int(log.logger())), text)
        log = hoststream.Log(lambda e: (time.sleep(0.01), print(e.text)), backend="cpu")
        for i in range(20):
            say(log, b"%d" % i)
        say(hoststream.Log(backend="cpu"), b"to stderr")
        del log
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.stdout.split() == [str(i) for i in range(20)]
    assert done.stderr.endswith(" solve.cu:42 block 0 thread 4: to stderr\n")


def test_a_log_that_only_a_kernel_refers_to_stays_open(kernels):
    got = []
    logger = handle(hoststream.Log(got.append, backend="cpu"))
    gc.collect()
    kernels.say(logger, b"late")
    wait_until(lambda: got)
    for log in hoststream._log._in_use:
        log.__exit__(None, None, None)  # Other tests count the library's threads.


def test_a_wrong_destination_is_refused():
    with pytest.raises(TypeError, match=r"allowed: a logging\.Logger or a function"):
        hoststream.Log("kernel.log", backend="cpu")
