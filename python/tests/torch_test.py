"""hoststream.torch, on a GPU or else on the CPU backend. Skipped without PyTorch."""

import asyncio
import copy
import ctypes
import dataclasses
import gc
import importlib.util
import pickle
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np

import hoststream

if importlib.util.find_spec("torch") is None:
    raise unittest.SkipTest("needs PyTorch")

import torch
from torch._dynamo.utils import counters
from torch._higher_order_ops.scan import scan
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

from hoststream.torch import hook, send

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MiB = 1 << 20
# Without a GPU, a CUDA build of PyTorch crashes once the first thread that has compiled is gone.
WORKER = ThreadPoolExecutor(1)
needs_gpu = unittest.skipUnless(DEVICE == "cuda", "needs a GPU")


def bits(tensor):
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


class Cache:
    pass


class Pair(torch.nn.Module):
    def forward(self, x):
        return {"sum": x + 1, "nothing": None, "rank": x.dim(), "cache": Cache(), "product": x * 2}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        block = lambda: torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())  # noqa: E731
        self.blocks = torch.nn.ModuleList(block() for _ in range(3))
        self.head = Pair()

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)["sum"]


class Case(unittest.TestCase):
    def setUp(self):
        torch.compiler.reset()
        counters.clear()
        self.got = []
        self.tap = hoststream.Tap(backend=DEVICE, capacity_bytes=8 * MiB)
        self.addCleanup(self.tap.cancel)
        self.tap.subscribe(lambda name, array: self.got.append((name, array)))

    def taken(self):
        self.tap.drain()
        taken, self.got[:] = self.got[:], []
        return taken

    def assert_arrived(self, expected):
        self.assertEqual(
            [
                (name, array.shape, array.dtype.name, array.tobytes())
                for name, array in self.taken()
            ],
            [(name, tuple(t.shape), str(t.dtype)[6:], bits(t)) for name, t in expected],
        )


class Eager(Case):
    def test_tensors_of_any_dtype_and_strides_keep_their_bits(self):
        base = torch.rand(400, 700, device=DEVICE) * 100
        names = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 uint8 bool"
        sent = []
        for name in [*names.split(), "complex64"]:
            whole = base.to(getattr(torch, name))
            for view in (
                whole,
                whole.T,
                whole[3:9, 5::2],
                whole[7, 7],
                whole[:0],
                whole[1].expand(3, -1),
            ):
                self.tap.send(view, name)
                sent.append((name, view))
        self.assert_arrived(sent)

    def test_what_has_no_plain_elements_is_refused(self):
        values = torch.ones(2, 2, dtype=torch.complex64, device=DEVICE)
        with self.assertRaisesRegex(ValueError, "resolve_conj"):
            self.tap.send(values.conj(), stream=0)
        with self.assertRaisesRegex(TypeError, "sparse"):
            self.tap.send(values.to_sparse())
        with self.assertRaisesRegex(TypeError, "no dtype for float4"):
            self.tap.send(values.view(torch.uint8).view(torch.float4_e2m1fn_x2))
        with self.assertRaisesRegex(ValueError, "is on 'meta'"):
            self.tap.send(values.to("meta"))
        for tensor, error, text in [
            ({1.5}, TypeError, "of type set"),
            (values.to("meta"), ValueError, "is on 'meta'"),
            (torch.nested.as_nested_tensor([values], layout=torch.jagged), TypeError, "nested"),
        ]:
            with self.assertRaisesRegex(error, text):
                send(self.tap, tensor)
        with self.assertRaisesRegex(TypeError, "MaskedTensor only wraps"):
            self.tap.send(torch.masked.masked_tensor(values.real, values.real > 0))
        send(self.tap, values.conj())
        self.tap.send(values.conj().imag)
        self.assert_arrived([("", values.conj().resolve_conj()), ("", -values.imag)])

    def test_hooks_send_the_named_outputs_until_they_are_removed(self):
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        with hook(self.tap, model, "blocks.*", "blocks.0", "head"):
            model(x).sum().backward()
        model(x)
        expected = [(f"blocks.{i}", x := block(x)) for i, block in enumerate(model.blocks)]
        self.assert_arrived([*expected, ("head['sum']", x + 1), ("head['product']", x * 2)])
        with self.assertRaisesRegex(ValueError, "no submodule 'block.0'; its first are 'blocks'"):
            hook(self.tap, model, "head", "block.0")
        with self.assertRaisesRegex(ValueError, r"never runs; use 'blocks\.\*'"):
            hook(self.tap, model, "blocks")

    def test_hooks_end_with_their_tap_and_do_not_pass_to_a_copy(self):
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        with hoststream.Tap(backend=DEVICE, capacity_bytes=4096) as tap:
            hook(tap, model, "blocks.0")
            for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
                each(x)
            tap.close()
            self.assertEqual(len(list(tap)), 1)
        self.assertEqual(model(x).shape, x.shape)

    def test_a_shallow_copy_of_a_hooked_module_uses_its_own_weights(self):
        model = torch.nn.Linear(2, 2, bias=False, device=DEVICE)
        with hook(self.tap, model, ""):
            for other in copy.copy(model), model._replicate_for_data_parallel():
                other._parameters = {"weight": torch.eye(2, device=DEVICE), "bias": None}
                self.assertEqual(other(torch.ones(2, device=DEVICE)).tolist(), [1, 1])

    def test_a_hook_sends_a_dataclass_and_pads_a_nested_tensor(self):
        rows = [torch.ones(length, device=DEVICE) for length in (1, 2)]
        model = torch.nn.Identity()
        hook(self.tap, model, "")
        model(dataclasses.make_dataclass("Out", "ab")(rows[0], torch.nested.nested_tensor(rows)))
        self.assert_arrived([("['a']", rows[0]), ("['b']", torch.tensor([[1.0, 0], [1, 1]]))])

    def test_a_hook_finds_tensors_at_any_depth_of_an_output(self):
        x, model = torch.ones(2, device=DEVICE), torch.nn.Identity()
        hook(self.tap, model, "")
        inner = dataclasses.make_dataclass("Inner", ["load"])
        model((x, inner([x * 2]), type("Outputs", (dict,), {})(last=x * 3)))
        self.assert_arrived([("[0]", x), ("[1].load[0]", x * 2), ("[2]['last']", x * 3)])

    def test_two_stars_match_any_depth(self):
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        for pattern, names in [
            ("**.1", "blocks.0.1 blocks.1.1 blocks.1 blocks.2.1"),
            ("blocks.2.**", "blocks.2.0 blocks.2.1"),
            ("**.2.**.0", "blocks.2.0"),
        ]:
            with hook(self.tap, model, pattern):
                model(x)
            self.assertEqual([name for name, _ in self.taken()], names.split())

    def test_a_module_with_two_names_or_that_is_never_called_is_named(self):
        shared, attention = torch.nn.Tanh(), torch.nn.MultiheadAttention(8, 2)
        model = torch.nn.Sequential(shared, shared, attention)
        with self.assertRaisesRegex(ValueError, "'0' and '1' are one module"):
            hook(self.tap, model, "1")
        with self.assertRaisesRegex(ValueError, "'2.out_proj' never runs.*use '2'"):
            hook(self.tap, model, "2.out_proj")
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        warns = self.assertWarnsRegex(RuntimeWarning, "never called the hooked 'head'\\.")
        with warns, hook(self.tap, model, "blocks.0", "head"):
            model.head.forward(model.blocks[0](x))

    def test_a_slice_of_a_tensor_that_wraps_others_is_refused(self):
        values = torch.arange(8.0, device=DEVICE)
        for way in self.tap.send, partial(send, self.tap):
            with self.assertRaisesRegex(TypeError, "TwoTensor only wraps"):
                way(TwoTensor(values, values.clone())[2:])

    def test_removing_hooks_leaves_the_model_as_it_was(self):
        model = Model()
        model.head.forward = partial(Pair.forward, model.head)
        before = [dict(vars(module)) for module in model.modules()]
        first, second = (hook(self.tap, model, "**") for _ in range(2))
        model.to(DEVICE)(torch.rand(4, 8, device=DEVICE))
        first.close(), second.close()
        self.assertEqual([vars(module) for module in model.modules()], before)

    def test_importing_and_hooking_change_no_setting_but_the_launcher_of_a_gpu(self):
        script = """if True:
            import torch, torch._dynamo.config as dynamo, torch._inductor.config as inductor
            settings = lambda: dynamo.get_config_copy() | inductor.get_config_copy()
            before = settings()
            import hoststream.torch
            hoststream.torch.hook(hoststream.Tap(backend="cpu"), torch.nn.ReLU(), "")
            print(*[name for name, value in settings().items() if value != before[name]])
        """
        changed = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
        launcher = {"use_static_cuda_launcher", "use_static_triton_launcher"}
        self.assertLessEqual(changed, launcher if DEVICE == "cuda" else set())

    def test_under_vmap_the_batch_arrives_as_one_array(self):
        x = torch.rand(3, 5, device=DEVICE)
        torch.vmap(lambda column: send(self.tap, column * 2) or column, in_dims=1)(x)
        with self.assertRaisesRegex(TypeError, "Use hoststream.torch.send"):
            torch.vmap(self.tap.send)(x)
        self.assert_arrived([("", x.T * 2)])


class Compiled(Case):
    def test_sends_are_neither_dropped_nor_reordered_nor_a_reason_to_recompile(self):
        def step(x):
            unused = x * 3
            later = x + 1
            send(self.tap, later, "first")
            send(self.tap, unused.T, "second")
            later.mul_(2)
            send(self.tap, later, "third")
            return x - 1

        for mode in None, "reduce-overhead":
            torch.compiler.reset()
            compiled = torch.compile(step, fullgraph=True, mode=mode)
            for turn in range(6):
                x = torch.arange(12.0, device=DEVICE).reshape(3, 4) + turn
                with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
                    compiled(x)
                self.assert_arrived([("first", x + 1), ("second", (x * 3).T), ("third", x * 2 + 2)])
        if DEVICE == "cuda":
            self.assertEqual(counters["inductor"]["cudagraph_skips"], 0)

    def test_a_function_that_only_sends_is_kept_with_dynamic_shapes(self):
        compiled = torch.compile(lambda x: send(self.tap, x * 2), fullgraph=True, dynamic=True)
        inputs = [torch.rand(length, device=DEVICE) for length in (5, 9, 70_000)]
        for x in inputs:
            compiled(x)
        self.assert_arrived([("", x * 2) for x in inputs])
        self.assertEqual(counters["stats"]["unique_graphs"], 1)

    def test_the_taps_own_methods_need_no_graph_break(self):
        def step(x):
            self.tap.send(y := x * 2, "before")
            self.tap.send(y.add_(1), "after")
            self.tap.summarize({"y": y}, "summary")

        compiled = torch.compile(step, fullgraph=True)
        for value in 0, 1:
            compiled(torch.full((2,), value, device=DEVICE))
        self.tap.drain()
        got = [
            (name, item["y"].max if name == "summary" else item.tolist())
            for name, item in self.taken()
        ]
        self.assertEqual(got[:3], [("before", [0, 0]), ("after", [1, 1]), ("summary", 1)])
        self.assertEqual(got[3:], [("before", [2, 2]), ("after", [3, 3]), ("summary", 3)])

    def test_a_compiled_function_sends_to_the_tap_that_it_is_given(self):
        compiled = torch.compile(
            lambda tap, x: send(tap, x + 1), fullgraph=True, mode="reduce-overhead"
        )
        x = torch.zeros(3, device=DEVICE)
        for _ in range(12):  # More often than PyTorch would recompile.
            with hoststream.Tap(backend=DEVICE, capacity_bytes=4096) as tap:
                for _ in range(3):
                    compiled(tap, x)
                    self.assertEqual(tap.receive(30)[1].tolist(), [1, 1, 1])

    def test_a_hooked_model_trains_as_it_would_without_hooks(self):
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        expected = torch.autograd.grad(model(x).sum(), list(model.parameters()))
        hook(self.tap, model, "blocks.*")
        compiled = torch.compile(model, fullgraph=True)
        for _ in range(3):
            found = torch.autograd.grad(compiled(x).sum(), list(model.parameters()))
            torch.testing.assert_close(found, expected)
            taken = self.taken()
            self.assertEqual([name for name, _ in taken], ["blocks.0", "blocks.1", "blocks.2"])
            np.testing.assert_allclose(
                taken[0][1], model.blocks[0].forward(x).detach().cpu(), atol=1e-5
            )

    def test_code_that_was_compiled_without_hooks_does_not_serve_a_hooked_model(self):
        x = torch.rand(4, 8, device=DEVICE)
        for has_own_forward in False, True:
            model = Model().to(DEVICE)
            if has_own_forward:
                model.head.forward = partial(Pair.forward, model.head)
            compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
            compiled(x)
            with hook(self.tap, model, "head"):
                compiled(x)
            compiled(x)
            self.assertEqual(len(self.taken()), 2)

    def test_hooks_on_and_in_regions_that_share_their_code_change_nothing(self):
        class Block(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = torch.nn.Linear(3, 3)

            @torch.compiler.nested_compile_region
            def forward(self, x):
                return self.inner(x).sin()

        model = torch.nn.Sequential(Block(), Block(), Block()).to(DEVICE)
        x = torch.rand(3, device=DEVICE)
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        expected = compiled(x)
        for pattern, names in (
            ("1.inner", ["1.inner"]),
            ("*", ["0", "1", "2"]),
            ("*.inner", ["0.inner", "1.inner", "2.inner"]),
        ):
            with hook(self.tap, model, pattern):
                self.assertEqual(bits(compiled(x)), bits(expected))
            self.assertEqual([name for name, _ in self.taken()], names)

    def test_a_tensor_that_a_branch_only_sends_gets_no_gradient_from_it(self):
        def function(x, w):
            steep = (w * 0).sqrt()  # A gradient of zero would come out as NaN.
            return torch.cond(
                x.sum() > 0, lambda x: send(self.tap, steep * 2) or x * w, torch.sin, (x,)
            )

        for run in function, torch.compile(function, backend="aot_eager", fullgraph=True):
            x, w = (torch.ones(3, device=DEVICE, requires_grad=True) for _ in range(2))
            run(x, w).sum().backward()
            self.assertEqual(w.grad.tolist(), [1, 1, 1])
            self.assertEqual(len(self.taken()), 1)

    def test_compiled_autograd_keeps_the_sends_of_a_compiled_backward_pass(self):
        def function(x):
            y = x * 2
            y.register_hook(lambda gradient: send(self.tap, gradient))
            return (y * 3).sum()

        for backend in "aot_eager", "inductor":
            x = torch.ones(2, device=DEVICE, requires_grad=True)
            loss = torch.compile(function, backend=backend)(x)
            with torch._dynamo.compiled_autograd._enable(partial(torch.compile, backend=backend)):
                loss.backward()
            self.assertEqual(x.grad.tolist(), [6, 6])
            self.assertEqual([array.tolist() for _, array in self.taken()], [[3, 3]])

    def test_hooks_that_end_before_the_backward_pass_of_a_checkpoint_change_nothing(self):
        layers = [torch.nn.Linear(4, 4, bias=False), torch.nn.Tanh(), torch.nn.Linear(4, 4)]
        model, x = torch.nn.Sequential(*layers).to(DEVICE), torch.rand(4, 4, device=DEVICE)
        expected = torch.autograd.grad(model(x).sum(), model.parameters())
        with hook(self.tap, model, "0"):
            y = checkpoint(torch.compile(model, backend="aot_eager"), x, use_reentrant=False)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), model.parameters()), expected)
        self.assertEqual(len(self.taken()), 1)
        del y
        gc.collect()
        self.assertFalse(model[0]._forward_hooks)

    def test_an_exported_model_sends_while_its_hooks_last(self):
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        for strict in False, True:
            with hook(self.tap, model, "blocks.1"):
                torch.export.export(model, (x,), strict=strict).module()(x)
            self.assertEqual([name for name, _ in self.taken()], ["blocks.1"])

    def test_hooking_leaves_other_compiled_code_alone_on_any_thread_or_task(self):
        async def request():
            with hook(self.tap, model, ""):
                model(x)

        x, model = torch.ones(2, device=DEVICE), torch.nn.ReLU()
        other = torch.compile(lambda x: x.sin(), backend="aot_eager")
        for _ in range(3):
            other(x)
            asyncio.run(request())
            WORKER.submit(asyncio.run, request()).result()
        self.assertEqual(counters["stats"]["unique_graphs"], 1)

    def test_sends_keep_their_order_across_the_parts_of_a_graph(self):
        """`reduce-overhead` cuts a graph where it leaves the GPU. Without one, we make the cut."""

        def step(x):
            send(self.tap, x + 1, "before")
            y = (x.cpu() @ x.cpu()).to(DEVICE)
            send(self.tap, y, "after")
            send(self.tap, x + 2, "last")
            return y + 1

        def cut(_scheduler, node, *_rest, **_options):
            return "a product" if type(node.node).__name__ == "ExternKernelOut" else None

        if DEVICE == "cpu":
            for patch in (
                mock.patch("torch._inductor.scheduler.Scheduler.should_partition", cut),
                mock.patch(
                    "torch._inductor.utils._unstable_customized_partition_wrapper.wrapper",
                    lambda part, _about: part,
                ),
            ):
                self.addCleanup(patch.stop)
                patch.start()
        compiled = torch.compile(step, mode="reduce-overhead" if DEVICE == "cuda" else None)
        x = torch.ones(4, 4, device=DEVICE)
        for _ in range(4):
            torch.testing.assert_close(compiled(x), x * 5)
        self.tap.drain()
        self.assert_arrived([("before", x * 2), ("after", x * 4), ("last", x * 3)] * 4)

    def test_a_model_that_is_hooked_here_is_compiled_and_run_on_a_worker(self):
        model, x = Model().to(DEVICE).requires_grad_(False), torch.rand(4, 8, device=DEVICE)
        hook(self.tap, model, "blocks.0")
        compiled = torch.compile(model)
        for _ in range(4):
            WORKER.submit(compiled, x).result()
        self.assertEqual(len(self.taken()), 4)

    def test_one_graph_serves_any_number_of_taps_in_a_global(self):
        global current_tap
        step = torch.compile(
            lambda x: send(current_tap, x + 1), backend="aot_eager", fullgraph=True
        )
        for _ in range(12):
            with hoststream.Tap(backend=DEVICE, capacity_bytes=4096) as current_tap:
                step(torch.zeros(1, device=DEVICE))
                self.assertEqual(current_tap.receive(30)[1], 1)
        self.assertEqual(counters["stats"]["unique_graphs"], 1)

    def test_where_pytorch_cannot_keep_a_send_the_error_is_ours_and_nothing_is_sent(self):
        def in_a_condition(x):
            return torch.while_loop(
                lambda x: send(self.tap, x) or x.sum() < 9, lambda x: (x * 2,), (x,)
            )

        def in_a_scan(x):
            return scan(
                lambda total, row: send(self.tap, row) or (total + row, row * 2), x[0] * 0, x
            )

        def in_a_branch(x):
            return torch.cond(x.sum() > 0, lambda x: send(self.tap, x) or x * 2, torch.sin, (x,))

        def in_a_checkpoint(x):
            return checkpoint(in_a_branch, x * weight, use_reentrant=False)

        weight = torch.ones(2, device=DEVICE, requires_grad=True)
        for function, place in (
            (in_a_checkpoint, "a branch or a loop in a checkpoint"),
            (in_a_condition, "the condition"),
            (in_a_scan, "scan"),
            (torch.vmap(in_a_branch), "a branch or a loop under torch.vmap"),
        ):
            with self.assertRaisesRegex(
                hoststream.UsageError, f"within {place}.* send it afterwards"
            ):
                torch.compile(function, backend="aot_eager")(torch.ones(2, 2, device=DEVICE))
        self.assertEqual(self.taken(), [])

    def test_blocks_and_taps_share_their_compiled_code(self):
        model = torch.nn.Sequential(*(Model().to(DEVICE) for _ in range(10)))
        for block in model:
            block.compile(fullgraph=True)
        x = torch.rand(4, 8, device=DEVICE)
        for _ in range(10):
            with hoststream.Tap(backend=DEVICE, capacity_bytes=MiB) as tap, torch.no_grad():
                hook(tap, model, "*")
                model(x)
                tap.close()
                self.assertEqual([name for name, _ in tap], list("0123456789"))
        # A module that is compiled on its own has one graph for `forward`, and one for its hook.
        self.assertEqual(counters["stats"]["unique_graphs"], 2)

    def test_a_checkpointed_block_sends_again_only_when_it_is_recomputed_eagerly(self):
        model, x = Model().to(DEVICE), torch.rand(4, 8, device=DEVICE)
        hook(self.tap, model, "blocks.0")

        def step(x):
            return checkpoint(model, x, use_reentrant=False).sum()

        for run, sends in (step, 2), (torch.compile(step, fullgraph=True), 1):
            run(x).backward()
            self.assertEqual(len(self.taken()), sends)


@needs_gpu
class OnAGpu(Case):
    def test_each_replay_of_a_graph_sends_what_it_has_computed(self):
        x, graph = torch.zeros(MiB // 2, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x += 1
            send(self.tap, x[:100] * 2, "small")
            send(self.tap, x, "large")
        for _ in range(20):
            graph.replay()
        found = [(name, array.min(), array.max()) for name, array in self.taken()]
        expected = [[("small", 2 * i, 2 * i), ("large", i, i)] for i in range(1, 21)]
        self.assertEqual(found, sum(expected, []))

    def test_a_block_that_is_left_without_a_close_waits_for_replays_on_any_stream(self):
        x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
        torch.cuda._sleep(1)
        with self.tap:
            with torch.cuda.graph(graph):
                torch.cuda._sleep(20_000_000)
                self.tap.send(x)
            with torch.cuda.stream(torch.cuda.Stream()):
                for _ in range(50):
                    graph.replay()
        self.assertEqual(len(self.got), 50)

    def test_a_send_that_would_wait_for_its_own_thread_is_refused(self):
        x = torch.ones(MiB // 8, device="cuda")
        with hoststream.Tap(capacity_bytes=MiB, stall_timeout=0.01, on_stall=repr) as tap:
            with self.assertRaisesRegex(hoststream.UsageError, "send cannot succeed"):
                for _ in range(5000):
                    tap.send(x)
            tap.cancel()

    def test_finish_without_a_stream_waits_for_the_current_one(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.ones(5, device="cuda")
            torch.cuda._sleep(200_000_000)
            self.tap.send(x)
            self.assertEqual(self.tap.finish().delivered, 1)

    def test_compiled_steps_that_run_far_ahead_of_a_slow_consumer_end(self):
        """They fill CUDA's queue of launches, so a launch blocks, and must not hold the GIL."""
        self.tap.subscribe(lambda name, array: time.sleep(0.001))
        step = torch.compile(lambda x: send(self.tap, x.sin() * 2), fullgraph=True)
        x = torch.zeros(MiB // 32, device="cuda")
        for _ in range(3000):
            step(x)
        self.assertEqual(self.tap.finish().delivered, 3000)

    def test_a_temporary_outlasts_its_send_on_another_stream(self):
        side, x = torch.cuda.Stream(), torch.ones(1000, device="cuda")
        temporary = x * 2
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
        self.tap.send(temporary, stream=side)
        del temporary
        x * 3  # It would get the same memory.
        self.tap.drain(side)
        self.assert_arrived([("", x * 2)])

    def test_a_tensor_that_is_dropped_outlasts_its_send_on_a_current_side_stream(self):
        side, x = torch.cuda.Stream(), torch.ones(1 << 16, device="cuda")
        for way in self.tap.send, partial(send, self.tap):
            temporary = x * 2
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(200_000_000)
                way(temporary)
            del temporary
            x * 3  # It would get the same memory.
            self.tap.drain(side)
            self.assert_arrived([("", x * 2)])

    def test_an_output_that_a_graph_keeps_for_its_backward_pass_is_sent_and_dropped(self):
        compiled = torch.compile(lambda x: (x * 2).tanh(), mode="reduce-overhead")
        x = torch.ones(64, device="cuda", requires_grad=True)
        for _ in range(4):  # It warms up, records, and then replays.
            x.grad = None
            output = compiled(x)
            send(self.tap, output)
            loss = output.sum()
            del output
            loss.backward()
        self.tap.drain()
        self.assert_arrived([("", (x.detach() * 2).tanh())] * 4)

    def test_a_tensor_with_another_librarys_memory_outlasts_its_send_on_a_side_stream(self):
        side, x = torch.cuda.Stream(), torch.ones(1 << 16, device="cuda")
        borrowed = torch.from_dlpack(x * 2)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
            send(self.tap, borrowed)
        del borrowed
        x * 3  # It would get the same memory.
        self.tap.drain(side)
        self.assert_arrived([("", x * 2)])

    def test_a_model_that_is_hooked_here_records_its_graphs_on_a_worker(self):
        """PyTorch's graphs work only on the first thread that meets them, so it takes a process."""
        script = """if True:
            import concurrent.futures, torch, hoststream.torch
            model, x = torch.nn.Linear(8, 8).cuda().requires_grad_(False), torch.ones(8).cuda()
            with hoststream.Tap() as tap, concurrent.futures.ThreadPoolExecutor(1) as worker:
                tap.subscribe(lambda name, array: print(array.size))
                hoststream.torch.hook(tap, model, "")
                compiled = torch.compile(model, mode="reduce-overhead")
                for _ in range(4):
                    worker.submit(compiled, x).result()
        """
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script]), b"8\n" * 4)

    def test_a_plain_stream_is_taken_and_a_tensor_on_the_cpu_is_not(self):
        x, stream = torch.ones(5, device="cuda"), torch.Stream("cuda")
        torch.cuda.synchronize()
        self.tap.send(x, stream=stream)
        self.tap.drain(stream)
        self.assert_arrived([("", x)])
        with self.assertRaisesRegex(ValueError, "the array is on 'cpu'"):
            send(self.tap, x.cpu())

    def test_calls_that_wait_return_although_the_ring_is_full_and_the_consumer_needs_the_gil(self):
        self.tap.subscribe(lambda name, array: time.sleep(0.001))
        x = torch.ones(MiB // 2, device="cuda")

        def free():
            torch.empty(256 * MiB, device="cuda")
            torch.cuda.empty_cache()

        def hold_the_gil():
            ctypes.PyDLL(None).usleep(300_000)

        for call in free, x.erfinv, hold_the_gil, torch.cuda.synchronize, x.cpu:
            for _ in range(30):
                self.tap.send(x)
            call()
            self.assertEqual([array.sum() for _, array in self.taken()], [x.numel()] * 30)


if __name__ == "__main__":
    unittest.main()
