"""The channel's promises, with a Triton kernel as the producer. Skipped without a GPU."""

import itertools
import time
import unittest

import numpy as np

import hoststream

try:
    import ml_dtypes
    import torch
    import triton
    import triton.language as tl

    from hoststream.triton import CANCELLED, layout, paused, push, push_relaxed, stop_requested
except ImportError as error:
    raise unittest.SkipTest(str(error)) from error
if not torch.cuda.is_available():
    raise unittest.SkipTest("needs a GPU")

Item = np.dtype([("program", "u4"), ("number", "u4"), ("check", "u8")])
ITEM = layout(Item)
BFLOAT16 = layout(ml_dtypes.bfloat16)
MODES = ["zerocopy", "batch"]


@triton.jit
def flood(handle, answers, rounds, one_in, BLOCK: tl.constexpr):
    """Counts its answers by kind. With no rounds, it goes on until it is stopped.

    Two of three turns are relaxed.
    """
    program = tl.program_id(0)
    turn = 0
    going = True
    while going:
        number = turn * BLOCK + tl.arange(0, BLOCK)
        mask = (number + program) % one_in == 0
        check = number.to(tl.uint64) * 0x10001 + program
        if turn % 3 == 0:
            results = push(handle, ITEM, (program, number, check), mask)
        else:
            results = push_relaxed(handle, ITEM, (program, number, check), mask)
        tl.atomic_add(answers + results, 1, mask)
        turn += 1
        going = turn < rounds if rounds > 0 else not stop_requested(handle)
        going = going and tl.max(results, 0) != CANCELLED


@triton.jit
def tell_why_it_leaves(handle, LAYOUT: tl.constexpr):
    going = True
    while going:
        going = not stop_requested(handle)
    push(handle, LAYOUT, (paused(handle),))


@triton.jit
def push_one_field(handle, values, LAYOUT: tl.constexpr):
    index = tl.arange(0, 64)
    push(handle, LAYOUT, (tl.load(values + index),), index % 3 != 0)


@triton.jit
def push_one_by_one(handle, values, LAYOUT: tl.constexpr):
    index = tl.arange(0, 64)
    loaded = tl.load(values + index)
    for turn in range(64):
        push_relaxed(handle, LAYOUT, (loaded,), index == turn)


@triton.jit
def push_mixed(handle, LAYOUT: tl.constexpr):
    index = tl.arange(0, 128)
    push(handle, LAYOUT, (index % 2 == 0, -index, index * 0.5, 1.5, index * 1e10, -7))
    push_relaxed(handle, LAYOUT, (True, 1, 2, 3, 4, 5))


@triton.jit
def write_then_push(handle, pinned, rounds):
    index = tl.arange(0, 512)
    for turn in range(rounds):
        row = tl.program_id(0) * rounds + turn
        tl.store(pinned + row * 512 + index, row + 1)
        push(handle, ITEM, (0, row, 0))


@triton.jit
def push_doubled(handle, values):
    push(handle, BFLOAT16, (tl.load(values + tl.arange(0, 64)) * 2,))


@triton.jit
def push_a_scalar(handle):
    push(handle, ITEM, (tl.program_id(0), 0, 0))


def launch(channel, programs, rounds, one_in=1, block=256, warps=4):
    answers = torch.zeros(3, dtype=torch.int32, device="cuda")
    flood[(programs,)](channel.writer(), answers, rounds, one_in, BLOCK=block, num_warps=warps)
    channel.close(torch.cuda.current_stream())
    return answers


def everything(channel):
    return np.concatenate([np.empty(0, channel.dtype), *channel])


class Promises(unittest.TestCase):
    def check_whole_and_ordered(self, records):
        right = records["number"].astype("u8") * 0x10001 + records["program"]
        np.testing.assert_array_equal(records["check"], right)
        by_program = records[np.argsort(records["program"], kind="stable")]
        same = np.diff(by_program["program"]) == 0
        self.assertTrue((np.diff(by_program["number"].astype("i8"))[same] > 0).all())

    def check_counts(self, answers, stats):
        ok, dropped, _ = answers.tolist()
        self.assertEqual((ok, dropped), (stats.delivered + stats.discarded, stats.dropped))

    def test_records_come_once_whole_and_in_order_with_any_block_mask_and_capacity(self):
        # Blocks of fewer records than threads are held by several warps, and must push once.
        for block, warps in [(1, 1), (32, 8), (1024, 4)]:
            for mode in MODES:
                for records, one_in in [(1, 37), (64, 1), (1 << 16, 3), (32, 1024)]:
                    options = {"mode": mode, "capacity_bytes": 16 * records, "partitions": 3}
                    with self.subTest(block=block, **options):
                        with hoststream.Channel(Item, **options) as channel:
                            launch(channel, 20, 5, one_in, block, warps)
                            got = everything(channel)
                        self.check_whole_and_ordered(got)
                        sums = np.add.outer(np.arange(20), np.arange(5 * block))
                        self.assertEqual(len(got), (sums % one_in == 0).sum())

    def test_more_programs_than_fit_share_a_small_ring(self):
        with hoststream.Channel(Item, capacity_bytes=4096) as channel:
            launch(channel, 6000, 2, 4)
            got = everything(channel)
        self.check_whole_and_ordered(got)
        self.assertEqual(len(got), 6000 * 128)

    def test_records_come_while_the_kernel_runs_and_a_stop_loses_none(self):
        for mode in MODES:
            with hoststream.Channel(Item, mode=mode, capacity_bytes=1 << 16) as channel:
                answers = launch(channel, 50, 0)
                batches = []
                for batch in channel:
                    batches.append(batch)
                    channel.request_stop()
            got = np.concatenate(batches)
            self.check_whole_and_ordered(got)
            self.assertEqual(answers.tolist(), [len(got), 0, 0])

    def test_a_full_ring_drops_and_counts(self):
        for mode, one_in in itertools.product(MODES, [1, 256]):
            options = {"mode": mode, "capacity_bytes": 1 << 13, "overflow": "drop"}
            with hoststream.Channel(Item, **options) as channel:
                answers = launch(channel, 50, 20, one_in)
                torch.cuda.synchronize()
                self.check_whole_and_ordered(everything(channel))
                stats = channel.finish()
            self.assertGreater(stats.dropped, 0)
            self.check_counts(answers, stats)

    def test_a_cancel_frees_a_blocked_kernel_and_the_counts_add_up(self):
        for mode, one_in in itertools.product(MODES, [1, 256]):
            with hoststream.Channel(Item, mode=mode, capacity_bytes=1024) as channel:
                answers = launch(channel, 50, 10**6, one_in)
                next(iter(channel))
                channel.cancel()
                stats = channel.finish()
            self.assertGreater(answers[2].item(), 0)
            self.check_counts(answers, stats)

    def test_a_push_releases_what_the_program_wrote_before(self):
        pinned = torch.zeros((64 * 100, 512), dtype=torch.int32).pin_memory()
        rows = pinned.numpy()
        with hoststream.Channel(Item, wait="spin") as channel:
            write_then_push[(64,)](channel.writer(), pinned, 100)
            channel.close(torch.cuda.current_stream())
            seen = 0
            for batch in channel:
                numbers = batch["number"]
                seen += (rows[numbers] == numbers[:, None] + 1).all(axis=1).sum()
        self.assertEqual(seen, 6400)


class Autotuning(unittest.TestCase):
    def test_only_the_real_run_pushes(self):
        configs = [triton.Config({}, num_warps=warps) for warps in (1, 2)]
        values = torch.ones(64, dtype=torch.bfloat16, device="cuda")
        for compiles in False, True:
            tuned = triton.autotune(configs, key=[])(push_doubled)

            def launch(handle, tuned=tuned):
                tuned[(1,)](handle, values)

            with self.subTest(compiles), hoststream.Channel(ml_dtypes.bfloat16) as channel:
                handle = torch.tensor([channel.writer()], device="cuda")
                torch.compile(launch)(handle) if compiles else launch(channel.writer())
                channel.close()
                self.assertEqual(sum(map(len, channel)), 64)


class Layouts(unittest.TestCase):
    def test_a_plain_dtype_of_any_width_is_one_field(self):
        for name in ["u1", "i2", "f2", "f4", "f8"]:
            values = np.arange(64).astype(name)
            with hoststream.Channel(np.dtype(name)) as channel:
                push_one_field[(1,)](channel.writer(), torch.tensor(values).cuda(), layout(name))
                channel.close(torch.cuda.current_stream())
                np.testing.assert_array_equal(everything(channel), values[np.arange(64) % 3 != 0])

    def test_a_relaxed_record_of_any_width_comes_from_any_place_in_the_block(self):
        for mode, name in itertools.product(MODES, ["u1", "f2", "i4", "f8"]):
            values = (np.arange(64) - 7).astype(name)
            with hoststream.Channel(np.dtype(name), mode=mode) as channel:
                push_one_by_one[(1,)](channel.writer(), torch.tensor(values).cuda(), layout(name))
                channel.close(torch.cuda.current_stream())
                np.testing.assert_array_equal(everything(channel), values)

    def test_nested_packed_and_scalar_fields_are_cast_and_placed(self):
        fields = [
            ("flag", "?"),
            ("small", "i2"),
            ("pair", "f4", 2),
            ("far", [("x", "f8"), ("y", "i1")]),
        ]
        index = np.arange(128)
        for align in [True, False]:
            dtype = np.dtype(fields, align=align)
            right = np.zeros(129, dtype)
            right[:128] = [
                (i % 2 == 0, -i, (i * 0.5, 1.5), (np.float32(i) * np.float32(1e10), -7))
                for i in index
            ]
            right[128] = (True, 1, (2, 3), (4, 5))
            with hoststream.Channel(dtype) as channel:
                push_mixed[(1,)](channel.writer(), layout(dtype))
                channel.close(torch.cuda.current_stream())
                np.testing.assert_array_equal(everything(channel), right)

    def test_only_a_residents_last_slice_is_not_paused(self):
        answers = []
        with hoststream.Channel(np.dtype("?")) as channel:

            def launch_on(stream):
                with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
                    tell_why_it_leaves[(1,)](channel.writer(), layout("?"))

            channel.subscribe(answers.extend)
            with hoststream.Resident(channel, launch_on):
                while len(answers) < 5:
                    time.sleep(0.001)
        self.assertEqual(answers, [True] * (len(answers) - 1) + [False])

    def test_bfloat16_keeps_its_value_under_torch_compile_with_the_handle_in_a_tensor(self):
        def step(handle, values):
            push_doubled[(1,)](handle, values + 1)

        values = torch.arange(64, device="cuda", dtype=torch.bfloat16) / 4
        with hoststream.Channel(ml_dtypes.bfloat16) as channel:
            handle = torch.tensor([channel.writer()], device="cuda")
            step(handle, values)
            torch.compile(step, fullgraph=True)(handle, values)
            channel.close(torch.cuda.current_stream())
            self.assertEqual(everything(channel).tolist(), (values * 2 + 2).tolist() * 2)

    def test_a_program_of_several_blocks_is_refused(self):
        if torch.cuda.get_device_capability() < (9, 0):
            self.skipTest("this GPU has no clusters")
        said = "num_ctas|PassManager"  # Triton 3.6 cannot even compile it.
        with self.assertRaisesRegex(Exception, said), hoststream.Channel(Item) as channel:
            push_a_scalar[(4,)](channel.writer(), num_ctas=2)
            channel.close(torch.cuda.current_stream())
            self.assertEqual(len(everything(channel)), 0)

    def test_the_wrong_layout_is_an_error_that_names_both_sizes(self):
        said = "records of 8 bytes.*records of 16 bytes"
        with self.assertRaisesRegex(Exception, said), hoststream.Channel(np.dtype("u8")) as channel:
            launch(channel, 2, 0)
            everything(channel)
        with self.assertRaisesRegex(TypeError, "complex64"):
            layout("c8")


if __name__ == "__main__":
    unittest.main()
