"""The Python names of listeners, residents, taps, logs and Arrow."""

import ast
from pathlib import Path

import numpy as np
import pytest

import hoststream


def test_triton_has_push_relaxed_and_paused():
    """Importing the module takes Triton, so this reads its source."""
    body = ast.parse(Path(hoststream.__file__).with_name("triton.py").read_text()).body
    values = {
        ast.unparse(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)
    }
    assert {"push_relaxed", "paused"} <= set(ast.literal_eval(values["__all__"]))
    functions = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    arguments = functions["push_relaxed"]
    names = [argument.arg for argument in arguments.args]
    assert names[:4] == ["handle", "layout", "fields", "mask"]
    assert len(names) - len(arguments.defaults) <= 3
    assert ast.literal_eval(arguments.defaults[0]) is True


def test_a_resident_runs_until_its_feed_ends():
    seen, totals = [], []
    with hoststream.Channel("i8", backend="cpu") as sums, hoststream.Feed("i8", sums) as values:

        def launch(stream):
            while (batch := values.read(10)) is not None:
                seen.extend(batch)
            if not sums.paused():
                sums.push(sum(seen))

        sums.subscribe(totals.extend)
        with hoststream.Resident(channel=sums, launch=launch, slice=0.001):
            values.write(range(101))
    assert totals == [5050]


def test_cancel_all_cancels():
    channel = hoststream.Channel("i4", backend="cpu")
    hoststream.cancel_all()
    assert channel.finish().cancelled


def test_a_listener_hears_all():
    heard = []
    with hoststream.Channel("i4", backend="cpu") as channel:
        listener = channel.listen(
            callback=heard.extend, overflow="block", capacity_bytes=64, min_records=2, max_delay=1
        )
        assert isinstance(listener, hoststream.Listener)
        channel.push([1, 2, 3])
        channel.close()
        done = listener.finish(timeout=60)
        assert (
            done
            == listener.stats()
            == hoststream.ListenerStats(delivered=3, dropped=0, failed=False, cancelled=False)
        )
        listener.detach()
    assert heard == [1, 2, 3]
    stats = channel.partition_stats(partition=0)
    assert stats == hoststream.Stats(3, 0, 0, True, 0, blocked=1, peak_fill=1)
    assert stats.blocked == 0 < stats.peak_fill


def test_a_channel_is_an_arrow_stream():
    import pyarrow

    with hoststream.Channel("i4", backend="cpu") as channel:
        channel.push([1, 2])
        channel.close()
        assert pyarrow.table(channel).to_pydict() == {"value": [1, 2]}
    assert hoststream.to_arrow(batch=[b"a"]).to_pydict() == {"message": [b"a"]}


def test_sinks_store(tmp_path):
    sink = hoststream.npy_sink(path=tmp_path / "a.npy", dtype="i4", overwrite=False)
    assert isinstance(sink, hoststream.Sink) and sink.name() == str(tmp_path / "a.npy")
    with hoststream.Channel("i4", backend="cpu") as channel:
        sink.attach(channel=channel)
        channel.push(1)
        channel.close()
    sink.write(records=[2], partition=0)
    sink.flush()
    assert sink.stored() == 2 and np.load(tmp_path / "a.npy").tolist() == [1, 2]
    sink.close()
    with pytest.raises((ValueError, hoststream.Error)):
        hoststream.nats_sink(url="no address", dtype="i4", producer="p", window_bytes=4, timeout=1)


def test_a_tap_sends_named_arrays():
    got, ends = [], []
    with hoststream.Tap(
        backend="cpu",
        device=None,
        capacity_bytes=4096,
        overflow="block",
        stall_timeout=60,
        on_stall=print,
    ) as tap:
        tap.subscribe(callback=lambda *named: got.append(named), copy=True, on_end=ends.append)
        tap.send(array=np.eye(2, dtype="i2"), name="eye", stream=None)
        assert tap.max_size() == 4096 - 128
        tap.close()
    assert [(name, array.tolist()) for name, array in got] == [("eye", [[1, 0], [0, 1]])]
    assert [stats.delivered for stats in ends] == [1]


def test_a_log_opens_and_ends():
    with hoststream.Log(
        to=print,
        backend="cpu",
        device=None,
        capacity_bytes=1 << 20,
        stop_at_failed_check=True,
        stall_timeout=60,
        on_stall=print,
    ) as log:
        assert isinstance(log.logger(), np.uint64)
        log.drain(timeout=60)
        log.finish(timeout=60)
    assert log.failed_checks() == 0
    entry = hoststream.LogEntry(
        level=20, file="a.cu", line=1, block=(0, 0, 0), thread=(1, 0, 0), time=2.0, text="text"
    )
    assert (entry.level, entry.file, entry.line, entry.time) == (20, "a.cu", 1, 2.0)
    assert (entry.block, entry.thread, entry.text) == ((0, 0, 0), (1, 0, 0), "text")


def test_torch_has_send_and_hook():
    """Importing the module takes PyTorch, so this reads its source."""
    body = ast.parse(Path(hoststream.__file__).with_name("torch.py").read_text()).body
    functions = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    send, hook = functions["send"], functions["hook"]
    assert [argument.arg for argument in send.args][:3] == ["tap", "tensor", "name"]
    assert len(send.args) - len(send.defaults) <= 2
    assert [argument.arg for argument in hook.args] == ["tap", "model"] and hook.vararg
