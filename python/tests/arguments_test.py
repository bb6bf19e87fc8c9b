"""Bad input gets an error that names it, and the installed package is whole."""

import copy
import graphlib
import importlib.metadata
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import channel, hits, run_python

import hoststream
from hoststream._streams import handles_of


@pytest.mark.parametrize(
    ("option", "value", "kind"),
    [
        ("mode", "fast", ValueError),
        ("overflow", 1, ValueError),
        ("wait", "busy", ValueError),
        ("capacity_bytes", 1, ValueError),
        ("capacity_bytes", 2**64 + 4096, ValueError),
        ("capacity_bytes", 1e6, TypeError),
        ("partitions", 2**32 + 1, ValueError),
        ("partitions", 65, ValueError),
        ("device", -1, ValueError),
        ("batch_bytes", 1 << 30, ValueError),
        ("linger", float("nan"), ValueError),
        ("stall_timeout", "2", TypeError),
        ("consumer_cpus", [10**6], ValueError),
        ("on_stall", 3, TypeError),
    ],
)
def test_a_bad_option_is_named(option, value, kind):
    with pytest.raises(kind, match=option):
        channel(**{option: value})


@pytest.mark.parametrize(
    ("dtype", "words"),
    [
        (None, "None"),
        (object, "Python objects"),
        ([("a", [("b", "O")])], "Python objects"),
        (">u4", "big-endian"),
        ([("a", ">f4", 3)], "big-endian"),
        ("V4097", "4097 bytes"),
        (str, "0 bytes"),
    ],
)
def test_a_dtype_that_no_kernel_can_write_is_refused(dtype, words):
    with pytest.raises((TypeError, ValueError), match=words):
        channel(dtype)


@pytest.mark.parametrize(
    "dtype", ["u1", "V4096", ("f4", 3), [("a", "u1"), ("b", "u8")], [("a", [("b", "i2", (2, 3))])]]
)
def test_any_plain_dtype_makes_the_trip(dtype):
    raw = np.random.default_rng(1).bytes(np.dtype(dtype).itemsize * 100)
    sent = np.frombuffer(raw, dtype)
    with channel(dtype) as out:
        out.push(sent)
        out.close()
        received = np.concatenate(list(out))
    assert received.shape == sent.shape and received.tobytes() == raw


def test_strided_records_are_gathered():
    with channel() as out:
        out.push(hits(6)[::2])
        assert out.receive()["id"].tolist() == [0, 2, 4]


def test_a_message_is_not_text():
    with channel(bytes) as out, pytest.raises(TypeError, match="bytes"):
        out.push("text")


def test_bad_calls_are_refused():
    with channel(partitions=2) as out:
        assert len({out.writer(), out.writer(0), out.writer(1)}) == 3
        assert type(out.writer()) is int
        for partition in (-1, 2):
            with pytest.raises(ValueError, match="partition"):
                out.writer(partition)
        with pytest.raises(hoststream.UsageError, match="too late"):
            out.subscribe(len)
        with pytest.raises(ValueError, match="timeout"):
            out.receive(-1)
        with pytest.raises(hoststream.UsageError, match="stream"):
            out.drain(0)
        with pytest.raises(TypeError, match="copied"):
            copy.copy(out)


def test_streams_of_each_library_give_their_handle():
    torch = SimpleNamespace(cuda_stream=11)
    cupy = SimpleNamespace(ptr=2**40, wait_event=None)
    other = SimpleNamespace(__cuda_stream__=lambda: (0, 13))
    assert handles_of([torch, [cupy, other], np.uint64(14), 0]) == [11, 2**40, 13, 14, 0]
    for wrong in (None, 0.5, True, "0", SimpleNamespace(ptr=1)):
        with pytest.raises(TypeError, match="stream"):
            handles_of([wrong])


def test_without_a_gpu_there_is_no_fallback():
    script = """
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            hoststream.Channel("u4")
        except hoststream.Error as error:
            print(error)
    """
    assert run_python(script).startswith("hoststream: ")


def test_the_installed_package_is_whole():
    assert hoststream.__version__ == importlib.metadata.version("hoststream")
    for name in ("hoststream.h", "hoststream/writer.cuh", "../py.typed", "../_core.pyi"):
        assert Path(hoststream.include_dir(), name).is_file()
    assert run_python("print({'cupy', 'torch', 'triton'} & set(sys.modules))") == "set()"


def test_the_library_exports_the_c_api_alone():
    command = ["nm", "-D", "--defined-only", "--format=just-symbols", hoststream.library_path()]
    exported = subprocess.check_output(command, text=True).split()
    header = Path(hoststream.include_dir(), "hoststream.h").read_text()
    assert exported and all(f" {name}(" in header for name in exported)


def test_no_module_is_part_of_an_import_cycle():
    folder = Path(hoststream.__file__).parent
    pattern = r"from hoststream(?:\.(\w+) import| import ([\w, ]+))"
    imports = {
        path.stem: {
            name
            for one, several in re.findall(pattern, path.read_text())
            for name in (one or several).split(", ")
        }
        for path in folder.glob("*.py")
    }
    extension = Path(hoststream._core.__file__).read_bytes()
    imports["_core"] = set(map(bytes.decode, re.findall(rb"hoststream\.(_[a-z]+)\0", extension)))
    assert {"_results", "_converting"} <= imports["_core"]
    graphlib.TopologicalSorter(imports).prepare()


def test_a_coroutine_function_is_no_callback():
    async def never_run(batch):
        pass

    with channel() as out, pytest.raises(TypeError, match="async"):
        out.subscribe(never_run)
