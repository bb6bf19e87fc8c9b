"""Trees and summaries of tensors, on a GPU or else on the CPU backend. Skipped without PyTorch."""

import collections
import dataclasses

import numpy as np
import pytest

import hoststream

torch = pytest.importorskip("torch")

from torch._dynamo.utils import counters  # noqa: E402

from hoststream.torch import send, summarize  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Result:
    values: object
    nothing: object = None


@pytest.fixture
def tap():
    torch.compiler.reset()
    counters.clear()
    with hoststream.Tap(backend=DEVICE, capacity_bytes=8 << 20) as made:
        made.got = got = []
        made.subscribe(lambda _name, tree: got.append(tree))
        yield made


def arrived(tap):
    tap.drain()
    return tap.got


def compiled(function, backend):
    return function if backend is None else torch.compile(function, backend=backend, fullgraph=True)


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_a_tree_arrives_whole_and_changes_no_gradient(tap, backend):
    def run(x):
        y = x * 2
        tree = {
            "y": [y.T, (y > 4,)],
            1: Pair(y[:0], "text"),
            "result": Result(y),
            "n": (3, 0.1, True),
        }
        send(tap, tree)
        summarize(tap, {"y": y.bfloat16(), "odd": 1 / (y - 2), "n": 2**40})
        send(tap, {"only": 5})
        return y.add_(1).square().sum()

    x = torch.arange(6.0, device=DEVICE).view(2, 3).requires_grad_()
    compiled(run, backend)(x).backward()
    y = 2 * np.arange(6.0).reshape(2, 3)
    tree, summaries, number = arrived(tap)
    result = {"values": y, "nothing": None}
    due = {"y": [y.T, (y > 4,)], 1: (y[:0], "text"), "result": result, "n": (3, 0.1, True)}
    np.testing.assert_equal(tree, due)
    assert [n.dtype for n in tree["n"]] == ["i8", "f8", "?"]
    assert summaries["y"] == hoststream.Summary(6, 0, 0, 0, 10, 5, np.sqrt(np.mean(y * y)))
    assert (summaries["odd"].infinities, summaries["n"], number) == (1, 2**40, {"only": 5})
    np.testing.assert_equal(x.grad.cpu().numpy(), 4 * (y + 1))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_numbers_that_change_compile_no_more_than_in_arithmetic(tap, backend):
    def graphs_of(function):
        counters.clear()
        for step in range(2, 9):
            function(torch.ones(2, device=DEVICE), step, 1 / step)
        return counters["stats"]["unique_graphs"]

    usual = graphs_of(compiled(lambda x, step, rate: x * step * rate, backend))
    assert graphs_of(compiled(lambda x, *numbers: send(tap, (x, *numbers)), backend)) <= usual
    assert [tree[1:] for tree in arrived(tap)] == [(step, 1 / step) for step in range(2, 9)]


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_hundreds_of_leaves_are_one_item(tap, backend):
    leaves = [torch.full((i % 7,), i, device=DEVICE) for i in range(300)]
    compiled(lambda: (send(tap, leaves), summarize(tap, leaves)), backend)()
    arrays, summaries = arrived(tap)
    assert [array.tolist() for array in arrays] == [leaf.tolist() for leaf in leaves]
    assert [(one.count, one.max) for one in summaries[1::7]] == [(1, i) for i in range(1, 300, 7)]


def test_trees_are_sent_from_a_branch_and_under_vmap(tap):
    def branch(name):
        return lambda x: (send(tap, {name: x, "sum": x.sum(), "n": 1}), x + 1)[1]

    x = torch.ones(2, 3, device=DEVICE, requires_grad=True)
    choose = compiled(
        lambda x: torch.cond(x.sum() > 0, branch("a"), branch("b"), (x,)), "aot_eager"
    )
    choose(x).sum().backward(), choose(-x)
    torch.vmap(branch("c"), 1)(x)
    ones = np.ones((2, 3))
    due = [{"a": ones, "sum": 6}, {"b": -ones, "sum": -6}, {"c": ones.T, "sum": [2, 2, 2]}]
    np.testing.assert_equal(arrived(tap), [{**tree, "n": 1} for tree in due])


@pytest.mark.parametrize(
    "name", ["float64", "float16", "float8_e4m3fn", "float8_e5m2", "int64", "bool"]
)
def test_a_summary_agrees_with_pytorch_in_float64(tap, name):
    torch.manual_seed(0)
    tensor = (torch.randn(300, 400, device=DEVICE) * 9).to(getattr(torch, name))[5:, 16:].T
    tap.summarize(tensor)
    [got], wide = arrived(tap), tensor.double()
    rms = wide.square().mean().sqrt().item()
    assert (got.count, got.min, got.max) == (wide.numel(), wide.min(), wide.max())
    assert (got.mean, got.rms) == pytest.approx((wide.mean().item(), rms), abs=1e-5 * rms)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_a_graph_sends_its_tree_again_with_the_numbers_of_the_capture(tap):
    count, graph = torch.zeros((), dtype=torch.int64, device=DEVICE), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        send(tap, {"count": count.add_(1), "fixed": 7})
        summarize(tap, [count.expand(100_000)] * 300)
        send(tap, [8])
    for _ in range(3):
        graph.replay()
    assert arrived(tap)[::3] == [{"count": count, "fixed": 7} for count in (1, 2, 3)]
    assert [summaries[-1].mean for summaries in tap.got[1::3]] == [1, 2, 3]
    assert tap.got[2::3] == [[8]] * 3
