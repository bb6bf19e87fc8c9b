"""The Python names that are new in 1.1."""

import ast
from pathlib import Path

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
