"""Recordings and NATS from Python, and with them the C API's descriptions of records."""

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import HIT, PATIENCE, channel, hits, in_thread

import hoststream

NESTED = [("in", [("x", "f8"), ("pair", "u1", 2)], 2), ("grid", "i2", (2, 3)), ("at", "M8[ns]")]
DTYPES = [
    *map(np.dtype, ["f4", "?", "S5", "U2", "V3", "c16", "m8[D]"]),
    HIT,
    np.dtype(NESTED),
    np.dtype(NESTED, align=True),
    np.dtype([("it's", "i1"), ('a "b" \\', "i1"), ("', 'x", "i1")]),
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_recording_opens_with_the_channels_dtype(tmp_path, dtype):
    records = np.frombuffer(bytes([1, 0, 0, 0]) * 25 * dtype.itemsize, dtype)
    with channel(dtype) as out:
        hoststream.npy_sink(tmp_path / "a.npy", dtype).attach(out)
        out.push(records)
        out.close()
    loaded = np.load(tmp_path / "a.npy")
    assert loaded.dtype == dtype and np.array_equal(loaded, records)


def test_a_record_that_is_an_array_becomes_a_field(tmp_path):
    hoststream.npy_sink(tmp_path / "a.npy", ("i4", 2)).write([[1, 2], [3, 4]])
    assert np.load(tmp_path / "a.npy")["values"].tolist() == [[1, 2], [3, 4]]


def test_partitions_write_one_recording_side_by_side(tmp_path):
    with channel(partitions=4, capacity_bytes=4096) as out:
        sink = hoststream.npy_sink(tmp_path / "a.npy", HIT)
        sink.attach(out)
        for pushing in [in_thread(out.push, hits(20_000, p * 20_000), p) for p in range(4)]:
            pushing.result(PATIENCE)
        out.close()
    ids = np.load(tmp_path / "a.npy")["id"]
    assert sink.stored() == 80_000
    assert np.array_equal(ids[np.argsort(ids // 20_000, kind="stable")], np.arange(80_000))


def test_a_file_is_replaced_only_when_asked_and_not_while_it_is_written(tmp_path):
    path = tmp_path / "a.npy"
    sink = hoststream.npy_sink(path, "i4")
    with pytest.raises(hoststream.Error, match="it exists"):
        hoststream.npy_sink(path, "i4")
    with pytest.raises(hoststream.Error, match="another recording"):
        hoststream.npy_sink(path, "i4", overwrite=True)
    with sink:
        sink.write(1)
    with pytest.raises(hoststream.UsageError, match="closed"):
        sink.write(2)
    assert hoststream.npy_sink(path, "i4", overwrite=True).stored() == 0


@pytest.mark.parametrize(
    ("dtype", "said"),
    [
        (bytes, "not messages"),
        ([("größe", "i4")], "größe is not ASCII"),
        ([("a\nb", "i4")], "not printable"),
        ([("long", "g")], "'long' has the type '<f16'"),
        ({"names": ["a", "b"], "formats": ["i4", "i4"], "offsets": [0, 2]}, "'b' that overlaps"),
    ],
)
def test_a_dtype_that_cannot_be_stored_is_refused_and_leaves_no_file(tmp_path, dtype, said):
    with pytest.raises((TypeError, ValueError), match=said):
        hoststream.npy_sink(tmp_path / "a.npy", dtype)
    assert not list(tmp_path.iterdir())


def test_a_channel_of_another_dtype_or_a_late_one_is_refused(tmp_path):
    sink = hoststream.npy_sink(tmp_path / "a.npy", "f8")
    for dtype in "i8", bytes:
        with pytest.raises(TypeError, match="the sink takes float64"):
            sink.attach(channel(dtype))
    late = channel("f8")
    late.writer()
    with pytest.raises(hoststream.UsageError, match="too late"):
        sink.attach(late)


class Field(ctypes.Structure):
    """hoststream_field"""

    _fields_ = [
        ("name", ctypes.c_char_p),
        ("offset", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("scalar", ctypes.c_char_p),
        ("members", ctypes.c_void_p),
        ("member_count", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_size_t)),
        ("axes", ctypes.c_size_t),
    ]


def test_c_descriptions_that_do_not_add_up_are_refused(tmp_path):
    library = ctypes.CDLL(hoststream.library_path())
    library.hoststream_last_error.restype = ctypes.c_char_p
    endless = Field(b"again", 0, 4, member_count=1)
    endless.members = ctypes.addressof(endless)
    three = (ctypes.c_size_t * 1)(3)
    for field, said in [
        (endless, "levels"),
        (Field(bytes=4), "a scalar or members"),
        (Field(bytes=0, scalar=b"<f4"), "has 0 bytes"),
        (Field(bytes=8, scalar=b"<f4"), "of 8 bytes"),
        (Field(bytes=4, scalar=b">f4"), "little-endian"),
        (Field(bytes=8, scalar=b"<M8[s][ms]"), "no little-endian"),
        (Field(bytes=8, scalar=b"<f4", shape=three, axes=1), "does not divide"),
    ]:
        record, made = ctypes.byref(field), ctypes.byref(ctypes.c_void_p())
        assert library.hoststream_npy_sink(bytes(tmp_path / "a.npy"), record, 0, made) == -1
        assert said in library.hoststream_last_error().decode()


def with_a_server(folder, body):
    """The server's harness has a `support` of its own, so this runs in another process."""
    script = f"""
import json, pathlib, signal, numpy as np, hoststream
from sinks_nats_support import Server

server = Server(pathlib.Path("server").resolve(), "", jetstream=True)
server.start()
try:
{textwrap.indent(textwrap.dedent(body), "    ")}
finally:
    server.kill()
"""
    programs = Path(__file__).resolve().parents[2] / "tests/programs"
    variables = os.environ | {"HOSTSTREAM_BIN": "."}
    variables["PYTHONPATH"] = os.pathsep.join([str(programs), *sys.path[1:]])
    command = [sys.executable, "-B", "-c", script]
    subprocess.run(command, cwd=folder, env=variables, check=True, timeout=PATIENCE)


def test_ctrl_c_ends_a_write_or_a_flush_during_a_nats_outage_and_loses_nothing(tmp_path):
    body = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with hoststream.nats_sink(f"{server.url}/hits", "i8", window_bytes=80) as sink:
            server.freeze()
            for wait in lambda: sink.write(range(100)), sink.flush:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                try:
                    wait()
                    raise AssertionError("it did not wait")
                except KeyboardInterrupt:
                    pass
            server.thaw()
            sink.flush()
            assert sink.stored() == 10
    """
    with_a_server(tmp_path, body)


def test_a_nats_sink_stores_each_partitions_records(tmp_path):
    body = """
        hit = np.dtype([("id", "u8"), ('say "so"', "S4")])
        sink = hoststream.nats_sink(f"{server.url}/hits", hit, producer="test")
        with hoststream.Channel(hit, backend="cpu", partitions=2) as out:
            sink.attach(out)
            out.push([(1, b"a"), (2, b"b")], 1)
            out.close()
        assert sink.stored() == 2 and " as test-" in sink.name()

        async def first(js):
            return await js.get_msg(await js.find_stream_name_by_subject("hits.1"), 1)

        message = server.call(first)
        assert np.frombuffer(message.data, hit).tolist() == [(1, b"a"), (2, b"b")]
        described = [json.loads(text) for text in message.headers.values() if text[0] == "["]
        assert described == [[["id", "<u8"], ['say "so"', "|S4"]]], message.headers
    """
    with_a_server(tmp_path, body)
