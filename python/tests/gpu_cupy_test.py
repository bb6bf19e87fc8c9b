"""The package with CuPy kernels. It needs no pytest, and is skipped without a GPU."""

import asyncio
import contextlib
import importlib.util
import logging
import subprocess
import sys
import threading
import time
import types
import unittest

import numpy as np

import hoststream

try:
    import cupy

    HAS_GPU = cupy.cuda.runtime.getDeviceCount() > 0
except (ImportError, RuntimeError):
    HAS_GPU = False

HIT = np.dtype([("id", "u8"), ("score", "f4")], align=True)
PACKED = np.dtype([("tag", "u1"), ("id", "u8"), ("pair", "i2", 2)])
SOURCE = (
    "#include <cuda_fp16.h>\n#include <hoststream/logger.cuh>\n"
    "#include <hoststream/reader.cuh>\n#include <hoststream/writer.cuh>\n"
    + hoststream.cuda_struct("Hit", HIT)
    + hoststream.cuda_struct("Packed", PACKED)
    + """
using u64 = unsigned long long;

extern "C" __global__ void report(hoststream::Logger logger, int* nowhere) {
  const __half half = __float2half(0.5f);
  if (threadIdx.x == 3) HOSTSTREAM_PRINTF(logger, "%s is %.2f\\n", "a half", half);
  __syncthreads();
  HOSTSTREAM_CHECK(logger, threadIdx.x != 7, "in thread %u", threadIdx.x);
  if (threadIdx.x == 7 && nowhere != nullptr) *nowhere = 1;
}

extern "C" __global__ void count_up(u64 handle, u64 count) {
  hoststream::Writer<Hit> out(handle);
  u64 id = blockIdx.x * blockDim.x + threadIdx.x;
  for (; id < count && !out.stop_requested(); id += gridDim.x * blockDim.x) {
    out.push({id, (id & 1023) * 0.5f});
  }
}
extern "C" __global__ void packed(u64 handle) {
  hoststream::Writer<Packed>(handle).push({7, threadIdx.x, {-1, 2}});
}
extern "C" __global__ void prefixes(u64 handle) {
  hoststream::Writer<hoststream::Message>(handle).push({"abcdefgh", threadIdx.x});
}
extern "C" __global__ void relay(u64 reader, u64 writer) {
  hoststream::Reader<u64> in(reader);
  hoststream::Writer<Hit> out(writer);
  for (u64 id; in.read(id);) out.push_relaxed({id, (id & 1023) * 0.5f});
}
extern "C" __global__ void fault(u64 handle) {
  hoststream::Writer<Hit>(handle).push({1, 0});
  __trap();
}
"""
)
ENDLESS = 2**62


def compile_kernels():
    module = cupy.RawModule(code=SOURCE, options=hoststream.cuda_options())
    names = ("count_up", "packed", "prefixes", "relay", "fault", "report")
    return {name: module.get_function(name) for name in names}


def train_a_model():
    """Each step yields after calls that would wait for a kernel that never leaves."""
    import torch

    stream = torch.cuda.Stream()
    yield
    model, rows = torch.nn.Linear(256, 256).cuda(), torch.randn(64, 256, device="cuda")
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(20):
        optimizer.zero_grad()
        model(rows).square().mean().backward()
        optimizer.step()
        yield
    torch.cuda.empty_cache()
    yield
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph, stream=stream):
        rows.mul_(2)
    graph.replay()
    torch.cuda.synchronize()
    yield


def answer_beside_pytorch(relay, mode):
    batches, asked = [], 0
    with hoststream.Channel(HIT, mode=mode) as hits, hoststream.Feed("u8", hits) as ids:

        def launch(stream):
            arguments = ids.reader(), hits.writer()
            relay((1,), (1,), arguments, stream=cupy.cuda.ExternalStream(stream))

        hits.subscribe(batches.append)
        hoststream.Resident(hits, launch)
        for _ in train_a_model():
            ids.write(np.arange(asked, asked + 100, dtype="u8"))
            asked += 100
            while hits.stats().delivered < asked:
                time.sleep(0.001)
    print(asked, np.array_equal(np.concatenate(batches)["id"], np.arange(asked)))


def child(scenario):
    """What would spoil or end the tests' own process."""
    kernels = compile_kernels()
    if scenario in ("zerocopy", "batch"):
        answer_beside_pytorch(kernels["relay"], scenario)
        return
    if scenario == "exit":
        global running
        running = hoststream.Channel(HIT)
        kernels["count_up"]((64,), (256,), (running.writer(), ENDLESS))
        print(len(running.receive()) > 0)
        return
    if scenario == "log":
        # The kernel faults, and the process ends without another call of the log.
        log = hoststream.Log(lambda entry: print(entry.text.strip(), flush=True))
        kernels["report"]((1,), (64,), (log.logger(), np.uint64(8)))
        with contextlib.suppress(RuntimeError):
            cupy.cuda.runtime.deviceSynchronize()
        return
    received = 0
    try:
        with hoststream.Channel(HIT) as hits:
            kernels["fault"]((1,), (1,), (hits.writer(),))
            hits.close(0)
            for batch in hits:
                received += len(batch)
    except hoststream.Error as error:
        print(received, error.cuda_error != 0, hits.stats().exact)


@unittest.skipUnless(HAS_GPU, "it needs CuPy and a GPU")
class CupyTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kernels = compile_kernels()
        cls.stream = cupy.cuda.Stream(non_blocking=True)

    def launch(self, name, blocks, threads, *arguments, stream=None):
        self.kernels[name]((blocks,), (threads,), arguments, stream=stream or self.stream)

    def assert_counts_up(self, batches, count):
        records = np.concatenate(batches)
        self.assertTrue(np.array_equal(np.sort(records["id"]), np.arange(count)))
        self.assertTrue(np.array_equal(records["score"], (records["id"] & 1023) * 0.5))

    def assert_kernel_ends(self):
        deadline = time.monotonic() + 20
        while not self.stream.done:
            self.assertLess(time.monotonic(), deadline, "the kernel goes on")
            time.sleep(0.001)

    def run_child(self, scenario):
        command = [sys.executable, __file__, "--child", scenario]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.split()

    def pull_on_a_thread(self, source, pause):
        """Returns the growing list of batches, once the loop has begun and is about to pause."""
        got, has_begun = [], threading.Event()

        def pull():
            for batch in source:
                got.append(batch)
                if not has_begun.is_set():
                    has_begun.set()
                    time.sleep(pause)

        (thread := threading.Thread(target=pull)).start()
        self.assertTrue(has_begun.wait(20))
        return got, thread

    def test_another_threads_loop_gets_all_however_slow_it_is(self):
        for mode, pause in ("zerocopy", 0.2), ("batch", 0.2), ("zerocopy", 6):
            with self.subTest(mode=mode, pause=pause):
                with hoststream.Channel(HIT, mode=mode, on_stall=id) as hits:
                    self.launch("count_up", 64, 256, hits.writer(), 3_000_000)
                    hits.close(self.stream)
                    got, thread = self.pull_on_a_thread(hits, pause)
                thread.join(20)
                self.assert_counts_up(got, 3_000_000)

    def test_an_exception_leaves_a_slow_loop_the_sends_that_wait_for_room(self):
        options = {"capacity_bytes": 1 << 20, "stall_timeout": 0.2, "on_stall": id}
        arrays = [cupy.full(1 << 15, value) for value in range(40)]
        with contextlib.suppress(KeyError), hoststream.Tap(**options) as tap:
            for array in arrays:
                tap.send(array)
            got, _ = self.pull_on_a_thread(tap, 1)
            raise KeyError
        self.assertEqual([int(array[-1]) for _, array in got], list(range(40)))

    def test_every_record_arrives_in_each_mode(self):
        for mode in ("zerocopy", "batch"):
            with self.subTest(mode), hoststream.Channel(HIT, mode=mode, partitions=2) as hits:
                self.launch("count_up", 64, 256, hits.writer(), 2_000_000)
                hits.close(self.stream)
                self.assert_counts_up([view.copy() for view in hits.views()], 2_000_000)

    def test_a_kernels_log_reaches_logging(self):
        with self.assertLogs("kernel") as seen, hoststream.Log(logging.getLogger("kernel")) as log:
            self.kernels["report"]((1,), (64,), (log.logger(), np.uint64(0)))
        failure = "ERROR:kernel:check failed: threadIdx.x != 7: in thread 7"
        self.assertEqual(seen.output, ["INFO:kernel:a half is 0.50", failure])
        self.assertEqual(log.failed_checks(), 1)

    def test_a_log_waits_for_the_stream_that_was_current_at_the_launch(self):
        got, busy = [], cupy.ones(1 << 28, "f4")
        with hoststream.Log(got.append) as log, cupy.cuda.Stream(non_blocking=True):
            for _ in range(50):
                busy += 1
            self.kernels["report"]((1,), (64,), (log.logger(), np.uint64(0)))
        self.assertEqual(len(got), 2)

    def test_a_logs_entries_outlive_a_fault(self):
        printed = " ".join(self.run_child("log"))
        self.assertEqual(printed, "a half is 0.50 check failed: threadIdx.x != 7: in thread 7")

    def test_a_close_without_a_stream_covers_every_stream(self):
        busy = cupy.ones(1 << 28, "f4")
        with hoststream.Channel(HIT) as hits, self.stream:
            for _ in range(50):
                busy += 1
            self.launch("count_up", 64, 256, hits.writer(), 100_000)
            hits.close()
            self.assert_counts_up(list(hits), 100_000)

    def test_a_stream_may_be_a_handle_or_the_default(self):
        null = cupy.cuda.Stream.null
        for stream, named in ((self.stream, self.stream.ptr), (null, 0), (null, null)):
            with self.subTest(named), hoststream.Channel(HIT) as hits:
                self.launch("count_up", 64, 256, hits.writer(), 1_000_000, stream=stream)
                hits.close(named)
                self.assert_counts_up(list(hits), 1_000_000)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "it needs PyTorch")
    def test_a_stream_may_be_pytorchs(self):
        import torch

        stream = torch.cuda.Stream()
        with hoststream.Channel(HIT) as hits:
            same = cupy.cuda.ExternalStream(stream.cuda_stream)
            self.launch("count_up", 64, 256, hits.writer(), 1_000_000, stream=same)
            hits.close(stream)
            self.assert_counts_up(list(hits), 1_000_000)

    def test_async_for_brings_every_record(self):
        async def collect():
            return [batch async for batch in hits]

        with hoststream.Channel(HIT) as hits:
            self.launch("count_up", 64, 256, hits.writer(), 1_000_000)
            hits.close(self.stream)
            self.assert_counts_up(asyncio.run(collect()), 1_000_000)

    def test_drain_follows_each_step(self):
        with hoststream.Channel(HIT) as hits:
            hits.subscribe(len)
            for step in range(1, 6):
                self.launch("count_up", 64, 256, hits.writer(), 500_000)
                hits.drain(self.stream)
                self.assertEqual(hits.stats().delivered, step * 500_000)
            hits.close(self.stream)

    def test_a_callback_stops_an_endless_kernel(self):
        with hoststream.Channel(HIT) as hits:
            hits.subscribe(lambda _: hits.request_stop())
            self.launch("count_up", 64, 256, hits.writer(), ENDLESS)
            stats = hits.finish(self.stream, timeout=20)
        self.assertTrue(stats.delivered > 0 and stats.discarded == 0 and stats.exact)

    def test_leaving_the_block_early_frees_an_endless_kernel(self):
        with hoststream.Channel(HIT) as hits:
            self.launch("count_up", 64, 256, hits.writer(), ENDLESS)
            hits.close(self.stream)
            self.assertGreater(len(hits.receive(20)), 0)
            self.assertFalse(self.stream.done)
        self.assert_kernel_ends()

    def test_a_wrong_record_size_is_caught(self):
        words = "records of 8 bytes.* records of 16 bytes"
        with self.assertRaisesRegex(hoststream.UsageError, words), hoststream.Channel("u8") as hits:
            self.launch("count_up", 1, 32, hits.writer(), 100)
            hits.close(self.stream)
            list(hits)

    def test_packed_records_and_messages_arrive_whole(self):
        with hoststream.Channel(PACKED) as out, hoststream.Channel(bytes) as log:
            self.launch("packed", 1, 100, out.writer())
            self.launch("prefixes", 1, 9, log.writer())
            out.close(self.stream)
            log.close(self.stream)
            records = np.sort(np.concatenate(list(out)), order="id")
            messages = sorted(message for batch in log for message in batch)
        expected = np.array([(7, n, (-1, 2)) for n in range(100)], PACKED)
        self.assertTrue(np.array_equal(records, expected))
        self.assertEqual(messages, [b"abcdefgh"[:n] for n in range(9)])

    def test_a_feed_reaches_a_resident_kernel(self):
        batches = []
        with (
            hoststream.Channel(HIT) as hits,
            hoststream.Feed("u8", hits, capacity_bytes=4096) as ids,
        ):
            hits.subscribe(batches.append)
            self.launch("relay", 1, 1, ids.reader(), hits.writer())
            ids.watch(self.stream)
            self.assertTrue(ids.write(np.arange(20_000, dtype="u8"), timeout=20))
            self.assertEqual(ids.finish(self.stream, timeout=20).read, 20_000)
        self.assert_counts_up(batches, 20_000)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "it needs PyTorch")
    def test_pytorch_starts_cold_and_trains_beside_a_resident(self):
        for mode in ("zerocopy", "batch"):
            with self.subTest(mode):
                self.assertEqual(self.run_child(mode), ["2300", "True"])

    def test_an_exception_in_a_residents_launch_is_raised_at_once(self):
        with hoststream.Channel(HIT) as hits:
            self.assertRaises(ZeroDivisionError, hoststream.Resident, hits, lambda stream: 1 / 0)
            self.assertTrue(hits.stats().failed)

    def test_the_host_cannot_play_a_kernels_part(self):
        with hoststream.Channel(HIT) as hits, self.assertRaisesRegex(hoststream.UsageError, "CPU"):
            hits.push((1, 0))

    def test_a_fault_is_raised_after_the_records_before_it(self):
        self.assertEqual(self.run_child("fault"), ["1", "True", "False"])

    def test_the_interpreter_exits_under_an_endless_kernel(self):
        self.assertEqual(self.run_child("exit"), ["True"])


@unittest.skipUnless(HAS_GPU, "needs CuPy and a GPU")
class Taps(unittest.TestCase):
    def test_a_stride_need_not_be_a_multiple_of_the_item_size(self):
        raw = cupy.arange(30, dtype="u1")
        with hoststream.Tap() as tap:
            tap.send(cupy.ndarray((5,), "i4", raw.data, strides=(6,)))
            tap.close()
            ((_, got),) = tap
        np.testing.assert_array_equal(got, np.ndarray((5,), "i4", raw.get(), strides=(6,)))

    def test_a_dropping_tap_frees_the_arrays_that_it_drops(self):
        pool = cupy.get_default_memory_pool()
        before = pool.used_bytes()
        with hoststream.Tap(capacity_bytes=4 << 20, overflow="drop") as tap:
            for number in range(200):
                tap.send(cupy.full(1 << 20, number, "u1"))
                cupy.cuda.get_current_stream().synchronize()
            self.assertLessEqual(pool.used_bytes() - before, 8 << 20)
            tap.close()
            self.assertEqual([array[-1] for _, array in tap], [0, 1, 2])

    def test_arrays_follow_the_work_on_cupys_current_stream(self):
        expected = np.arange(1 << 20, dtype="f4").reshape(1024, 1024)
        with hoststream.Tap() as tap, cupy.cuda.Stream(non_blocking=True) as stream:
            values = cupy.arange(1 << 20, dtype="f4").reshape(1024, 1024)
            part = values[5:, ::-3]
            tap.send(values.T)
            tap.send(types.SimpleNamespace(__cuda_array_interface__=part.__cuda_array_interface__))
            values.fill(0)
            tap.close(stream)
            for (_, got), right in zip(tap, [expected.T, expected[5:, ::-3]], strict=True):
                np.testing.assert_array_equal(got, right)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(sys.argv[2])
    else:
        unittest.main()
