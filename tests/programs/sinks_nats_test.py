"""Publishing to JetStream: layout, restarts and failures."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import unittest
from contextlib import contextmanager, suppress
from pathlib import Path

from sinks_nats_relay import Relay
from sinks_nats_support import NatsTest
from sinks_support import SAMPLE, documented_reader, eventually, np, started
from support import BIN, main, run

ROWS = "timestamp,value\n1,1\n2,2\n"


def sockets_of(process):
    found = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(os.readlink(descriptor))
    return {name for name in found if name.startswith("socket:")}


class Publishing(NatsTest):
    def test_each_partition_has_a_subject_in_a_new_stream(self):
        server = self.server()
        for mode in ["zerocopy", "batch"]:
            flags = [f"--mode={mode}", "--count=200000", "--partitions=3", "--json"]
            result = run("stream_demo", *flags, f"--output={server.url}/gpu.{mode}")
            self.expect(result, 0)
            subjects = {message.subject for message in server.messages(f"gpu_{mode}")}
            self.assertEqual(subjects, {f"gpu.{mode}.{p}" for p in range(3)})
            [(producer, values)] = self.read(server, f"gpu_{mode}").items()
            summary = json.loads(result.stdout)
            self.assertEqual(summary["output"], f"{server.url}/gpu.{mode} as {producer}")
            self.assertEqual((summary["stored"], len(values)), (200000, 200000))
            self.check_values(values)

    def test_the_documented_reader_works(self):
        server = self.server()
        self.expect(run("stream_demo", "--count=1", f"--output={server.url}/values"), 0)
        reader = [sys.executable, "-uc", documented_reader("nats.md"), server.url, "values"]
        with subprocess.Popen(reader, stdout=subprocess.PIPE, text=True) as process:
            try:
                self.assertIn("values.0 0 [(0, 0, ", process.stdout.readline())
            finally:
                process.kill()

    def test_the_library(self):
        limited = '{user: limited, password: word, permissions: {publish: "everything-else.*"}}'
        private = '{user: private, password: word, permissions: {subscribe: "my.replies.>"}}'
        users = f"[{limited}, {private}, {{user: anyone, password: word}}]"
        server = self.server(f"authorization {{users: {users}}}\nno_auth_user: anyone")
        server.add_stream("everything-else")
        server.add_stream("queue", retention="workqueue")
        tries = []

        async def answer_moodily(js):
            """As a cluster may: the first message meets silence, and then three kinds of 'wait'."""
            replies = [None, {"error": {"code": 409, "err_code": 10158}}, {"error": {"code": 429}}]
            replies += [{"seq": 0, "duplicate": True}]
            replies += [{"error": {"code": 400, "description": "content"}}]

            async def answer(message):
                first = int(message.headers["Hoststream-Sequence"])
                reply = {"seq": first + 1}
                if first == 0:
                    reply = replies[len(tries)]
                    tries.append(message.headers["Nats-Msg-Id"])
                if reply:
                    await server.client.publish(message.reply, json.dumps(reply).encode())

            await server.client.subscribe("moody.0", cb=answer)
            await server.client.flush()
            await asyncio.to_thread(
                self.run_cases,
                "--test-suite=nats",
                HOSTSTREAM_TEST_SERVER=server.url,
                HOSTSTREAM_TEST_SERVER_PID=str(server.process.pid),
            )

        server.call(answer_moodily)
        self.assertEqual(tries, [tries[0]] * 5)
        first, second = self.read(server, "everything").values()
        self.check_everything(first)
        self.check_everything(second)
        [numbers] = self.read(server, "window").values()
        np.testing.assert_array_equal(numbers, np.arange(100001))

    def test_messages_fit_the_limits_of_the_server_and_of_the_stream(self):
        server = self.server("max_payload: 2000")
        server.add_stream("narrow", max_msg_size=900)
        for stream, limit in [("wide", 2000), ("narrow", 900)]:
            self.expect(run("stream_demo", "--count=5000", f"--output={server.url}/{stream}"), 0)
            longest = max(len(message.data) for message in server.messages(stream))
            self.assertTrue(limit - 500 < longest < limit, longest)
            [values] = self.read(server, stream).values()
            self.assertEqual(len(values), 5000)
        server.add_stream("tiny", max_msg_size=100)
        self.expect(run("stream_demo", f"--output={server.url}/tiny"), 1, "may have 100 bytes")

    def test_stream_anomaly_publishes_what_it_would_print(self):
        server = self.server()
        self.expect(run("stream_anomaly", SAMPLE, f"--output={server.url}/scores"), 0)
        [rows] = self.read(server, "scores").values()
        self.check_rows(rows, run("stream_anomaly", SAMPLE).stdout)

    @unittest.skipUnless((BIN / "sink_bench").exists(), "it is not built with sanitizers")
    def test_the_benchmark_runs_and_tidies_up(self):
        server = self.server("jetstream {domain: hub}")
        output = f"--output={server.url}/bench?domain=hub&inbox_prefix=mine"
        result = run("sink_bench", output, "--bytes=2MiB", "--repeats=1")
        self.expect(result, 0)
        self.assertRegex(result.stdout, r"sink_vs_alone +\d")
        self.assertEqual(server.state("bench").messages, 0)
        server.add_stream("a_first", subjects=["other.*"])
        server.call(lambda js: js.publish("other.0", b"elsewhere"))
        self.expect(run("sink_bench", output, "--bytes=2MiB", "--repeats=1"), 0)
        server.call(lambda js: js.publish("bench.1", b"the user's"))
        self.expect(run("sink_bench", output, "--bytes=2MiB"), 1, "the stream bench holds messages")
        self.assertEqual([server.state(name).messages for name in ("bench", "a_first")], [1, 1])


class Outages(NatsTest):
    def test_two_producers_lose_and_double_nothing_across_restarts(self):
        server = self.server()
        server.add_stream("fleet")
        flags = ["--workload=search", "--input=-", "--pattern=x", "--partitions=2", "--json"]
        flags.append(f"--output={server.url}/fleet")
        burst, stops = 1500000, [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL]
        with started("stream_demo", *flags) as one, started("stream_demo", *flags) as two:
            for number, stop in enumerate(stops):
                # Each burst is 12 MB of offsets, and the server stops near the start of the two.
                self.send(one, "x" * burst)
                self.send(two, "x" * burst)
                due = (2 * number * 8 * burst) + (1 << 20)
                eventually(lambda due=due: server.state("fleet").bytes > due)
                server.process.send_signal(stop)
                server.process.wait()
                server.start()
            for process in [one, two]:
                out, errors = process.communicate("x", timeout=200)
                self.assertEqual(process.returncode, 0, errors)
                self.assertEqual(json.loads(out)["stored"], len(stops) * burst + 1)
        first, second = self.read(server, "fleet").values()
        for offsets in [first, second]:
            np.testing.assert_array_equal(np.sort(offsets), np.arange(len(stops) * burst + 1))

    def test_a_message_whose_acknowledgement_was_lost_is_stored_once(self):
        server = self.server()
        with self.scoring(server, "--output-timeout=8") as process:
            # The first try waits in the socket, and is stored when nobody listens for the answer.
            server.freeze()
            first = sockets_of(process)
            self.send(process, "3,3\n")
            eventually(lambda: sockets_of(process) - first)
            server.thaw()
            process.communicate(timeout=60)
            self.assertEqual(process.returncode, 0)
        [rows] = self.read(server, "scores").values()
        self.assertEqual(rows["value"].tolist(), [1, 2, 3])

    def suspend_during_an_outage(self, server, process, seconds):
        server.freeze()
        first = sockets_of(process)
        self.send(process, "3,3\n")
        eventually(lambda: sockets_of(process) - first)  # The first try has gone unanswered.
        process.send_signal(signal.SIGSTOP)
        server.kill()
        server.start()
        time.sleep(seconds)
        process.send_signal(signal.SIGCONT)
        return process.communicate(timeout=60)[1]

    def test_a_suspension_does_not_count_towards_the_timeout(self):
        server = self.server()
        with self.scoring(server, "--output-timeout=4") as process:
            said = self.suspend_during_an_outage(server, process, 4)
            self.assertEqual(process.returncode, 0, said)
        [rows] = self.read(server, "scores").values()
        self.assertEqual(rows["value"].tolist(), [1, 2, 3])

    def test_nothing_is_sent_again_after_a_suspension_that_the_duplicate_window_may_not_cover(self):
        server = self.server()
        server.add_stream("scores", duplicate_window=10)
        with self.scoring(server) as process:
            said = self.suspend_during_an_outage(server, process, 5)
            self.assertEqual(process.returncode, 1)
        self.assertIn("could now be stored twice", said)

    def test_a_server_that_stays_down_fails_the_run_after_the_timeout(self):
        server = self.server()
        with self.scoring(server, "--output-timeout=2") as process:
            server.kill()
            start = time.monotonic()
            self.send(process, "3,3\n")
            self.assertEqual(process.wait(timeout=60), 1)
            self.assertGreater(time.monotonic() - start, 2)
            self.assertRegex(
                process.stderr.read(),
                f"cannot publish to {server.url}/scores as .*: no acknowledgement came for 2 s; "
                "no server answers there. [0-2] records were acknowledged, and [1-3] more were not",
            )

    def test_a_search_on_a_quiet_pipe_hears_of_it_too(self):
        server = self.server()
        server.add_stream("found")
        flags = ["--workload=search", "--input=-", "--pattern=x", "--output-timeout=1"]
        with started("stream_demo", *flags, f"--output={server.url}/found") as process:
            self.send(process, "x")
            eventually(lambda: server.state("found").messages == 1)
            server.kill()
            self.send(process, "x")
            self.assertEqual(process.wait(timeout=60), 1)
            self.assertIn("no acknowledgement came for 1 s", process.stderr.read())

    def test_the_timeout_holds_for_an_outage_that_began_with_nothing_in_flight(self):
        server = self.server()
        server.add_stream("found")
        with (
            Relay(server) as relay,
            self.searching(f"{relay.url}/found", "--output-timeout=1") as process,
        ):
            relay.fickle = True
            self.send(process, "x")
            eventually(lambda: b"NATS/1.0 503" in relay.heard)
            server.kill()
            self.send(process, "x")
            self.assertEqual(process.wait(timeout=60), 1)
            self.assertRegex(process.stderr.read(), "no acknowledgement came for 1 s.* 1 more")

    def test_retries_end_within_the_duplicate_window(self):
        server = self.server()
        server.add_stream("scores", duplicate_window=3)
        with self.scoring(server) as process:
            server.kill()
            _, errors = process.communicate("3,3\n", timeout=60)
            self.assertIn("for 1.5 s, half the stream's duplicate window", errors)

    def test_a_stream_that_has_lost_acknowledged_messages_is_noticed(self):
        server = self.server()
        with self.scoring(server) as process:
            for count in [3, 4]:  # By then, the first acknowledgements have been read.
                self.send(process, f"{count},1\n")
                eventually(lambda count=count: self.rows_in(server) == count)
            server.kill()
            shutil.rmtree(server.folder / "store")
            server.start()
            server.add_stream("scores")
            _, errors = process.communicate("5,5\n", timeout=60)
            self.assertIn("the stream has lost messages that it had acknowledged", errors)
            self.assertEqual(process.returncode, 1)

    def test_a_full_stream_fails_the_run_with_its_reason(self):
        server = self.server()
        server.add_stream("small", max_bytes=1 << 20, discard="new")
        flags = ["--duration=inf", "--output-timeout=1", f"--output={server.url}/small"]
        self.expect(run("stream_demo", *flags), 1, "the server says: maximum bytes exceeded")

    def test_a_bad_start_fails_at_once(self):
        def refused(server, subject, said):
            self.expect(run("stream_demo", f"--output={server.url}/{subject}"), 1, said)

        refused(self.server(jetstream=False), "x", "has no JetStream; start it with -js")
        server = self.server()
        server.add_stream("bare", subjects=["bare"])
        refused(server, "bare", "no stream takes bare.*, and one named bare cannot be created")
        server.add_stream("mute", no_ack=True)
        refused(server, "mute", "is set to acknowledge nothing")
        server.kill()
        refused(server, "x", f"cannot publish to {server.url}/x: no server answers there")

    def test_any_of_several_servers_will_do(self):
        dead, alive = self.server(), self.server()
        dead.kill()
        self.expect(run("stream_demo", "--count=9", f"--output={dead.url},{alive.host}/x"), 0)
        self.assertEqual([len(values) for values in self.read(alive, "x").values()], [9])

    @contextmanager
    def scoring(self, server, *flags):
        """stream_anomaly on an open pipe, once the server has stored two rows."""
        if "scores" not in [info.config.name for info in server.call(lambda js: js.streams_info())]:
            server.add_stream("scores")
        with started("stream_anomaly", *flags, f"--output={server.url}/scores") as process:
            self.send(process, ROWS)
            eventually(lambda: self.rows_in(server) == 2)
            yield process

    def rows_in(self, server):
        return sum(len(rows) for rows in self.read(server, "scores").values())


if __name__ == "__main__":
    main()
