"""A channel as an Arrow stream, read by the real libraries."""

import datetime
import gc
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pytest
from support import (
    PATIENCE,
    channel,
    hits,
    in_thread,
    library_threads,
    produce,
    run_python,
    wait_until,
)

import hoststream

READERS = {
    "pyarrow": pa.table,
    "polars": lambda source: polars.DataFrame(source).to_arrow(),
    "duckdb": lambda source: pa.table(duckdb.sql("FROM source").arrow()),
}
reading = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@pytest.fixture(autouse=True)
def collect_channels():
    """No reader may keep its channel alive, even after an error."""
    yield
    wait_until(lambda: gc.collect() >= 0 and library_threads() == 0)


def table_of(records, dtype):
    with channel(dtype) as out:
        out.push(records)
        out.close()
        return pa.table(out)


@reading
def test_all_records_are_read_through_a_small_ring(read):
    with channel(capacity_bytes=4096) as out:
        produce(out, hits(300_000))
        table = read(out)
    assert np.array_equal(table["id"], np.arange(300_000))
    assert np.array_equal(table["score"], np.arange(300_000) % 1000)


@reading
def test_an_empty_channel_gives_an_empty_table_with_its_columns(read):
    with channel() as out:
        out.close()
        table = read(out)
    assert (table.num_rows, table.column_names) == (0, ["id", "score"])


def test_batches_are_gathered_and_come_while_the_producer_runs():
    with channel("i4") as out:
        reader = pa.RecordBatchReader.from_stream(out)
        for number in range(100):
            out.push(number)
        assert reader.read_next_batch()["value"].to_pylist() == list(range(100))
        out.push(np.arange(1_000_000, dtype="i4"))
        out.close()
        sizes = [len(batch) for batch in reader]
    assert sum(sizes) == 1_000_000 and len(sizes) <= 10


@reading
@pytest.mark.parametrize("ending", ["cancel", "too long", "unread feed"])
def test_a_failure_or_a_cancel_is_an_error_and_never_a_short_table(read, ending):
    out = channel(bytes)
    out.push([b"fine"])
    if ending == "too long":
        out.push([b"x" * 100_000])
    if ending == "unread feed":
        feed = hoststream.Feed("i4", out)
        feed.write(1)
    out.cancel() if ending == "cancel" else out.close()
    said = {"cancel": "cancelled", "too long": "100000 bytes", "unread feed": "unread"}[ending]
    with pytest.raises(BaseException, match=said):
        read(out)


@reading
def test_a_second_reading_is_an_error(read):
    with channel() as out:
        out.push(hits(10))
        out.close()
        assert read(out).num_rows == 10
        with pytest.raises(BaseException, match="only once"):
            read(out)


def test_a_second_scan_of_one_stream_is_an_error():
    with channel() as out:
        out.push(hits(10))
        out.close()
        frame = polars.scan_arrow_c_stream(out)
        assert frame.collect().height == 10
        with pytest.raises(BaseException, match="only once"):
            frame.collect()


def test_cancel_ends_a_reader_that_waits():
    out = channel()
    waiting = in_thread(pa.table, out)
    out.cancel()
    with pytest.raises(pa.ArrowException, match="cancelled"):
        waiting.result(PATIENCE)


@pytest.mark.parametrize("align", [True, False])
def test_each_kind_of_field_has_its_arrow_type(align):
    point = np.dtype([("x", "f8"), ("tags", "u1", 2)], align=align)
    fields = {
        "flag": ("?", pa.bool_(), True),
        "half": ("f2", pa.float16(), 1.5),
        "big": ("u8", pa.uint64(), 2**64 - 1),
        "at": ("M8[us]", pa.timestamp("us"), datetime.datetime(2026, 1, 2, 3, 4, 5, 6)),
        "day": ("M8[D]", pa.date32(), datetime.date(2026, 1, 2)),
        "took": ("m8[ms]", pa.duration("ms"), datetime.timedelta(milliseconds=7)),
        "name": ("S8", pa.string(), "zoë"),
        "wide": ("U3", pa.string(), "字"),
        "raw": ("V3", pa.binary(3), b"\0\xff\0"),
        "grid": (("i2", (2, 3)), pa.list_(pa.list_(pa.int16(), 3), 2), [[1, 2, 3], [4, 5, 6]]),
    }
    dtype = np.dtype(
        [*((name, each[0]) for name, each in fields.items()), ("path", point, 2)], align
    )
    records = np.zeros(3, dtype)
    for name, (_, _, value) in fields.items():
        records[name][1] = value.encode() if name == "name" else value
    records["path"][1] = [(0.5, [1, 2]), (1.5, [3, 4])]
    records["at"][2] = "NaT"
    table = table_of(records, dtype)
    table.validate(full=True)
    for name, (_, kind, value) in fields.items():
        assert (table.schema.field(name).type, table[name][1].as_py()) == (kind, value)
    assert table["path"][1].as_py() == [{"x": 0.5, "tags": [1, 2]}, {"x": 1.5, "tags": [3, 4]}]
    assert table["at"][2].as_py() is None


def test_plain_records_arrays_and_messages_have_one_column():
    assert table_of([[1, 2], [3, 4]], ("i4", 2)).to_pydict() == {"value": [[1, 2], [3, 4]]}
    assert table_of([b"", b"\0\xff"], bytes).to_pydict() == {"message": [b"", b"\0\xff"]}


@pytest.mark.parametrize(
    "kind", ["c8", "g", "M8[h]", "m8[ps]", "m8[Y]", "M8[10ms]", "M8[7D]", "m8[D]"]
)
def test_a_field_without_an_arrow_type_is_refused_by_name_before_anything_is_read(kind):
    with channel([("id", "i4"), ("inner", [("odd", kind)])]) as out:
        with pytest.raises(TypeError, match="no type for the field 'inner.odd'"):
            pa.table(out)
        with pytest.raises(TimeoutError):
            out.receive(0)


def test_text_that_is_not_unicode_is_an_error_that_names_its_field():
    with pytest.raises(pa.ArrowException, match="field 'name'"):
        table_of([(b"\xff",)], [("name", "S2")])


def test_a_date_that_arrow_cannot_hold_is_an_error():
    assert hoststream.to_arrow(np.array(["NaT"], "M8[D]"))["value"].null_count == 1
    with pytest.raises(ValueError, match="field 'value'.*millions of years"):
        hoststream.to_arrow(np.array([2**32 + 5], "M8[D]"))


def test_a_reader_that_has_failed_fails_again():
    out = channel()
    reader = pa.RecordBatchReader.from_stream(out)
    out.cancel()
    for _ in range(2):
        with pytest.raises(pa.ArrowException, match="cancelled"):
            reader.read_all()


def test_a_converted_view_does_not_change_with_the_ring():
    values = np.arange(4)
    batch = hoststream.to_arrow(values)
    values[:] = 0
    assert batch["value"].to_pylist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "total",
    [
        "sum(len(batch) for batch in pyarrow.RecordBatchReader.from_stream(out))",
        "duckdb.sql('SELECT count(value) FROM out').fetchall()[0][0]",
        "polars.scan_arrow_c_stream(out).select(polars.col('value').count()).collect(engine='streaming').item()",
    ],
    ids=["pyarrow", "duckdb", "polars"],
)
def test_a_long_stream_is_read_in_constant_memory(total):
    script = f"""
        import resource, duckdb, numpy, polars, pyarrow

        def peak_after(mebibytes):
            out = hoststream.Channel("V4096", backend="cpu")
            def push():
                for _ in range(mebibytes):
                    out.push(numpy.zeros(256, "V4096"))
                out.close()
            threading.Thread(target=push, daemon=True).start()
            assert {total} == 256 * mebibytes
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10

        short = peak_after(200)
        print(peak_after(2000) - short)
    """
    assert int(run_python(script).split()[-1]) < 500  # DuckDB may print its progress first.


def test_without_pyarrow_the_error_names_the_extra():
    script = """
        sys.modules["pyarrow"] = None
        try:
            hoststream.to_arrow([])
        except ImportError as error:
            print(error)
    """
    assert "hoststream[arrow]" in run_python(script)


def test_the_ticks_example_writes_the_bars_of_duckdb_to_parquet(tmp_path):
    example = Path(__file__).resolve().parents[1] / "examples/ticks.py"
    flags = ["--backend=cpu", "--seconds=2", "--each=2"]
    command = [sys.executable, example, tmp_path / "bars.parquet", *flags]
    assert "verified: yes" in subprocess.check_output(command, text=True, timeout=PATIENCE)
