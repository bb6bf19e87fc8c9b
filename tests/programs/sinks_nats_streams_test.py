"""Streams and accounts whose settings bear on delivery, and JetStream behind a leaf node."""

import json
import signal
import sqlite3
import subprocess
import sys
import unittest
from contextlib import closing

from sinks_nats_relay import Relay
from sinks_nats_support import VERSION, NatsTest, nats
from sinks_support import ROOT, eventually, np
from support import main, run


def demo(output, *flags):
    return run("stream_demo", "--count=3000", f"--output={output}", *flags)


class Deduplication(NatsTest):
    REFUSAL = "the stream merged has a duplicate_window of 0"

    def test_a_stream_that_remembers_no_ids_is_refused(self):
        """Servers before 2.14 have no such stream. Later ones leave the 0 out of their JSON."""
        server = self.server(jetstream=False)
        for window in [{}, {"duplicate_window": 0}]:
            answer = {"streams": ["merged"], "config": {"name": "merged", **window}}
            with server.answering("$JS.API.STREAM.>", lambda _, answer=answer: answer):
                self.expect(demo(f"{server.url}/merged"), 1, self.REFUSAL)

    @unittest.skipIf(VERSION < (2, 14), "this server gives every stream a duplicate window")
    def test_a_stream_with_sources_is_refused_until_it_has_a_window(self):
        server = self.server()
        server.add_stream("origin")
        server.add_stream("merged", sources=[nats.js.api.StreamSource("origin")])
        self.expect(demo(f"{server.url}/merged"), 1, self.REFUSAL)
        self.assertEqual(server.state("merged").messages, 0)
        server.update_stream("merged", duplicate_window=120)
        self.expect(demo(f"{server.url}/merged"), 0)

    def test_the_stream_of_every_partition_is_checked(self):
        server = self.server()
        server.add_stream("first", subjects=["split.0"])
        server.add_stream("other", subjects=["split.summary"], no_ack=True)
        server.add_stream("second", subjects=["split.1"], retention="workqueue", max_msg_size=900)
        result = demo(f"{server.url}/split", "--partitions=2")
        self.expect(result, 0, "the stream second has workqueue retention")
        server.add_stream("last", subjects=["split.63"], no_ack=True)
        self.expect(demo(f"{server.url}/split"), 1, "the stream last is set to acknowledge nothing")


class Retention(NatsTest):
    def test_a_stream_that_deletes_what_is_read_draws_one_warning(self):
        server = self.server()
        for retention, warnings in [("limits", 0), ("workqueue", 1), ("interest", 1)]:
            server.add_stream(retention, retention=retention)
            server.call(lambda js, name=retention: js.add_consumer(name, durable_name="reader"))
            result = demo(f"{server.url}/{retention}")
            self.expect(result, 0)
            self.assertEqual(result.stderr.count(f"has {retention} retention"), warnings)
            self.assertNotIn("no consumer", result.stderr)

    def test_an_interest_stream_without_a_consumer_is_refused_by_default(self):
        server = self.server()
        server.add_stream("unread", retention="interest")
        self.expect(demo(f"{server.url}/unread"), 1, "has interest retention and no consumer")
        self.expect(demo(f"{server.url}/unread?prepare_stream=false"), 0)

    def test_a_stream_that_acknowledges_before_it_writes_is_refused(self):
        server = self.server(jetstream=False)
        answer = {"streams": ["quick"], "config": {"name": "quick", "persist_mode": "async"}}
        with server.answering("$JS.API.STREAM.>", lambda _: answer):
            self.expect(demo(f"{server.url}/quick"), 1, "the stream quick has persist_mode async")

    def test_the_documented_worker_drops_the_doubles_of_a_restart(self):
        server = self.server()
        server.add_stream("jobs", retention="workqueue")
        worker = (ROOT / "docs/nats.md").read_text().split("```python\n")[2].split("```")[0]
        file = self.folder / "jobs.db"

        def work():
            command = [sys.executable, "-c", worker, server.url, "jobs", file]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                try:
                    eventually(lambda: server.state("jobs").messages == 0)
                finally:
                    process.kill()
                return process.stdout.read()

        with Relay(server) as relay, self.searching(f"{relay.url}/jobs") as process:
            self.send(process, "x")
            eventually(lambda: b'"seq"' in relay.heard)
            relay.deaf = True
            self.send(process, "x" * 999)
            eventually(lambda: server.state("jobs").messages > 1)
            self.assertNotIn("double", work())
            server.process.send_signal(signal.SIGINT)
            server.process.wait()
            server.start()
            relay.deaf = False
            self.finish(process)
        self.assertIn("double", work())
        with closing(sqlite3.connect(file)) as database:
            data = b"".join(row[0] for row in database.execute("SELECT data FROM batches"))
        np.testing.assert_array_equal(np.sort(np.frombuffer(data, "<u8")), np.arange(1000))


class Limits(NatsTest):
    def account(self, settings):
        users = "users: [{user: ada, password: word}]"
        return self.server(f"accounts {{A {{{users}, {settings}}}}}\nno_auth_user: ada")

    def test_messages_fit_an_account_that_is_not_asked_for_its_stream(self):
        server = self.account("jetstream: enabled, limits {max_payload: 2000}")
        server.add_stream("narrow")
        for _ in range(8):  # The limit comes just after the connection is made.
            self.expect(demo(f"{server.url}/narrow?prepare_stream=false"), 0)
        self.assertEqual([len(part) for part in self.read(server, "narrow").values()], [3000] * 8)

    def test_a_limit_that_shrinks_during_a_run_is_named(self):
        server = self.server()
        server.add_stream("found")
        with self.searching(f"{server.url}/found") as process:
            self.send(process, "x")
            eventually(lambda: server.state("found").messages == 1)
            server.kill()
            (server.folder / "config").write_text("max_payload: 100")
            server.start()
            _, errors = process.communicate("x", timeout=60)
        self.assertIn("max_payload has shrunk to 100 bytes", errors)

    def test_messages_fit_a_small_stream(self):
        server = self.server()
        server.add_stream("small", max_bytes=20000)
        self.expect(run("stream_demo", "--count=200000", f"--output={server.url}/small"), 0)
        sizes = [len(message.data) for message in server.messages("small")]
        self.assertGreater(len(sizes), 1)
        self.assertLessEqual(max(sizes), 5000)

    def test_a_full_quota_is_waited_out(self):
        server = self.account("jetstream {max_file: 2MB}")
        server.add_stream("ballast")
        server.add_stream("found")
        for _ in range(3):
            server.call(lambda js: js.publish("ballast.0", bytes(600000)))
        with Relay(server) as relay, self.searching(f"{relay.url}/found") as process:
            self.send(process, "x" * 100000)
            eventually(lambda: relay.heard.count(b"PONG") > 6 or process.poll() is not None)
            self.assertIn(b'"err_code":10002', relay.heard)
            server.call(lambda js: js.purge_stream("ballast"))
            self.finish(process)
        self.check_once_each(server.messages("found"), 100000)

    def test_a_quota_that_stays_full_fails_the_run_with_its_reason(self):
        server = self.account("jetstream {max_file: 1MB}")
        flags = ["--duration=inf", "--output-timeout=1", f"--output={server.url}/x"]
        said = "no acknowledgement came for 1 s; the server says: resource limits exceeded"
        self.expect(run("stream_demo", *flags), 1, said)


class Domains(NatsTest):
    def hub_and_leaf(self, leaf_has_jetstream):
        port = self.spare_port()
        hub = self.server(f'jetstream {{domain: hub}}\nleafnodes {{listen: "127.0.0.1:{port}"}}')
        config = f'leafnodes {{remotes: [{{url: "nats://127.0.0.1:{port}"}}]}}\n'
        config += "jetstream {domain: edge}" if leaf_has_jetstream else ""
        leaf = self.server(config, jetstream=leaf_has_jetstream)

        async def linked(_):
            try:
                reply = await leaf.client.request("$JS.hub.API.INFO", timeout=30)
            except nats.errors.NoRespondersError:
                return False
            return json.loads(reply.data)["domain"] == "hub"

        eventually(lambda: leaf.call(linked))
        return hub, leaf

    def test_a_domain_is_reached_through_a_leaf_node(self):
        hub, leaf = self.hub_and_leaf(leaf_has_jetstream=False)
        self.expect(demo(f"{leaf.url}/x"), 1, "or name the domain")
        self.expect(demo(f"{leaf.url}/x?domain=nowhere"), 1, "answers in the domain nowhere")
        self.expect(demo(f"{leaf.url}/x?domain=hub"), 0)
        self.assertEqual([len(values) for values in self.read(hub, "x").values()], [3000])

    def check_only_it_can_acknowledge(self, domain, url, own, other, lose_its_stream):
        other.add_stream("x")
        with self.searching(url, "--output-timeout=1") as process:
            self.send(process, "x")
            # Once the other stream has the message, the sink has created its own.
            eventually(lambda: other.state("x").messages == 1 and own.state("x").messages == 1)
            lose_its_stream()
            _, errors = process.communicate("x", timeout=60)
        self.assertEqual(process.returncode, 1)
        self.assertIn(f"only a stream outside the domain {domain} answers", errors)

    def test_only_the_named_domain_can_acknowledge(self):
        hub, leaf = self.hub_and_leaf(leaf_has_jetstream=True)
        self.check_only_it_can_acknowledge("hub", f"{leaf.url}/x?domain=hub", hub, leaf, hub.kill)

    def test_without_a_name_only_the_servers_own_domain_can_acknowledge(self):
        hub, leaf = self.hub_and_leaf(leaf_has_jetstream=True)
        self.check_only_it_can_acknowledge(
            "edge", f"{leaf.url}/x", leaf, hub, lambda: leaf.call(lambda js: js.delete_stream("x"))
        )


if __name__ == "__main__":
    main()
