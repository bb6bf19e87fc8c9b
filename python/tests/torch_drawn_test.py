"""A compiled program computes what it would without sends, and sends what the eager one does.

HOSTSTREAM_SEEDS, such as "0:500", chooses the programs. Skipped without PyTorch.
"""

import importlib.util
import itertools
import os
import sys
import types
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import hoststream

if importlib.util.find_spec("torch") is None:
    raise unittest.SkipTest("needs PyTorch")

import torch
from drawn_programs import draw
from torch.utils.checkpoint import checkpoint

from hoststream.torch import hook, send

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SEEDS = range(*map(int, os.environ.get("HOSTSTREAM_SEEDS", "0:24").split(":")))
GRAPHS = (
    {"mode": "reduce-overhead"} if DEVICE == "cuda" else {"dynamic": True, "backend": "aot_eager"}
)
COMPILERS = [None, {"backend": "eager"}, {"backend": "aot_eager"}, {}, GRAPHS]
# Without a GPU, a CUDA build of PyTorch crashes once the first thread that has compiled is gone.
WORKER = ThreadPoolExecutor(1)
SIDE = torch.cuda.Stream() if DEVICE == "cuda" else None
MODULES = itertools.count()
FLAGS = [1, 0, 2, 0], [0, 1, 1, 0], [1, 1, 3, 0]


def plain_loop(goes_on, step, state):
    while goes_on(*state):
        state = step(*state)
    return state


@torch.compiler.disable
def on_a_side_stream(sender, tensor, name):
    """The tensor is dropped at once, and its stream does not wait for the copy."""
    if DEVICE == "cpu":
        return sender(tensor, name)
    tensor = tensor.clone()  # A graph's outputs are safe only on the graph's stream.
    SIDE.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(SIDE):
        torch.cuda._sleep(5_000_000)
        sender(tensor, name)


# Control flow as Python has it, which is what the sends must follow.
PLAIN = {
    "cond": lambda flag, one, other, operands: (one if flag else other)(*operands),
    "while_loop": plain_loop,
    "region": lambda function: function,
    "checkpoint": lambda function, *arguments, **_options: function(*arguments),
    "aside": lambda sender, tensor, name: sender(tensor, name),
}
PYTORCH = {
    "cond": torch.cond,
    "while_loop": torch.while_loop,
    "region": torch.compiler.nested_compile_region,
    "checkpoint": checkpoint,
    "aside": on_a_side_stream,
}


def results(seed, flow, compiler, sender, watch):
    """Runs a program three times, and gives its outputs and gradients."""
    torch.manual_seed(seed)
    layer = torch.nn.ModuleList(torch.nn.Linear(4, 4, device=DEVICE) for _ in range(2))
    watch(layer)
    made = vars(sys.modules.setdefault(name := f"drawn{next(MODULES)}", types.ModuleType(name)))
    made.update(
        flow, torch=torch, device=DEVICE, layer=layer, graph_break=torch._dynamo.graph_break
    )
    made.update(send=sender, side=partial(flow["aside"], sender))
    exec(draw(seed), made)
    torch.compiler.reset()
    run = made["run"] if compiler is None else torch.compile(made["run"], **compiler)
    trains, found = seed % 3 != 0, []
    for flags in FLAGS:
        x, w = (torch.randn(4, 4, device=DEVICE).div(2).requires_grad_(trains) for _ in range(2))
        sender(x, "the start of a run")
        with torch.set_grad_enabled(trains):
            output = run(x, w, torch.tensor(flags, device=DEVICE))
        if trains:
            output.sum().backward()
        found.append([None if t is None else t.detach().clone() for t in (output, x.grad, w.grad)])
    return found


def are_close(one, other, tolerance):
    try:
        torch.testing.assert_close(one, other, **tolerance)
    except AssertionError:
        return False
    return True


def plain_code(seed):
    """Its results, and its sends."""

    def record(tensor, name):
        sent.append((name, tensor.detach().clone()))

    def watch(layer):
        for index, module in enumerate(layer):
            module.register_forward_hook(lambda _m, _x, y, name=str(index): record(y, name))

    sent = []
    found = results(seed, PLAIN, None, record, watch)
    return found, [(name, tensor.double().cpu()) for name, tensor in sent]


def without_repeats(arrived, due):
    """Leaves out what a checkpointed block has sent when it ran again."""
    kept = []
    for name, array in arrived:
        is_next = len(kept) < len(due) and due[len(kept)][0] == name
        if is_next or not (name.startswith("again") or name == "1"):
            kept.append((name, array))
    return kept


class Drawn(unittest.TestCase):
    maxDiff = None

    def check(self, seed, compiler):
        """Returns False if PyTorch fails at the program without sends, or cannot keep them."""
        try:
            expected = results(seed, PYTORCH, compiler, lambda tensor, name: None, len)
        except Exception as error:
            print(f"PyTorch cannot run program {seed}: {error!r:.200}")
            return False
        arrived = []
        with hoststream.Tap(backend=DEVICE, capacity_bytes=1 << 20) as tap:
            tap.subscribe(lambda name, array: arrived.append((name, array)))
            hooks = partial(hook, tap)
            try:
                found = results(
                    seed, PYTORCH, compiler, partial(send, tap), lambda m: hooks(m, "*")
                )
            except hoststream.UsageError as error:
                self.assertIn("a branch or a loop in a checkpoint", str(error))
                return False
        # A compiler may leave out a rounding to bfloat16 where no send needs it.
        tolerance = dict.fromkeys(["atol", "rtol"], 0.1 if "autocast" in draw(seed) else 1e-3)
        right, due = plain_code(seed)
        if not are_close(found, expected, tolerance) and not are_close(expected, right, tolerance):
            print(f"PyTorch computes program {seed} wrongly")
            return False
        torch.testing.assert_close(found, expected, **tolerance)
        for aside in False, True:  # Only the sends of one stream have an order.
            wanted, got = (
                [item for item in items if item[0].endswith("aside") == aside]
                for items in (due, arrived)
            )
            got = without_repeats(got, wanted)
            self.assertEqual([name for name, _ in got], [name for name, _ in wanted])
            for (name, array), (_, tensor) in zip(got, wanted, strict=True):
                values = torch.from_numpy(array.astype("f8"))
                torch.testing.assert_close(values, tensor, **tolerance, msg=name)
        return True

    def test_programs(self):
        # PyTorch's CUDA graphs work only on the thread that has imported them.
        importlib.import_module("torch._inductor.cudagraph_trees")
        passed = []
        for seed in SEEDS:
            compiler = COMPILERS[seed % len(COMPILERS)]
            with self.subTest(seed=seed, compiler=compiler):
                check = partial(self.check, seed, compiler)
                on_worker = seed % 4 == 0 and compiler is not GRAPHS
                if WORKER.submit(check).result() if on_worker else check():
                    passed.append(compiler)
        print(f"{len(passed)} of {len(SEEDS)} programs passed")
        self.assertGreater(len(passed), len(SEEDS) / 2)
        if len(SEEDS) >= 4 * len(COMPILERS):
            self.assertEqual([each for each in COMPILERS if each not in passed], [])


if __name__ == "__main__":
    unittest.main(warnings="ignore")
