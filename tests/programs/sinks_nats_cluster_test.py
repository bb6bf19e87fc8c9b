"""Streams with three replicas, on a real cluster of three servers."""

import json
from contextlib import suppress

from sinks_nats_relay import Relay
from sinks_nats_support import VERSION, NatsTest, nats
from sinks_support import eventually
from support import main

BURST = 300000


def patiently(action, seconds=120):
    """Tries until the cluster has the leaders that the action needs."""
    results = []

    def done():
        with suppress(nats.errors.Error):
            results.append(action())
        return results

    eventually(done, seconds)
    return results[0]


class Cluster(NatsTest):
    def start_nodes(self):
        ports, self.nodes = [self.spare_port() for _ in range(3)], {}
        for port in ports:
            routes = json.dumps([f"nats://127.0.0.1:{other}" for other in ports if other != port])
            cluster = f'name: three, listen: "127.0.0.1:{port}", routes: {routes}'
            if VERSION >= (2, 10):  # Without pools of routes, a cluster forms more surely.
                cluster += ", pool_size: -1"
            node = self.any = self.server(f"server_name: n{port}\ncluster {{{cluster}}}")
            node.patience = 1  # A cluster without a leader may not answer at all.
            self.nodes[f"n{port}"] = node

    def start_with(self, stream, **config):
        """Now and then a new cluster never counts one of its servers. Another is started then."""
        for _ in range(5):
            self.start_nodes()
            with suppress(AssertionError):
                patiently(lambda: self.any.add_stream(stream, num_replicas=3, **config), 15)
                break
            for node in self.nodes.values():
                node.kill()
        else:
            self.fail("no cluster has formed")
        self.leader(stream)

    def leader(self, stream):
        def ask():
            return patiently(
                lambda: self.any.call(lambda js: js.stream_info(stream))
            ).cluster.leader

        eventually(ask)
        return self.nodes[ask()]

    def step_down(self, stream):
        before = self.leader(stream)
        request = f"$JS.API.STREAM.LEADER.STEPDOWN.{stream}"

        def moved():
            patiently(lambda: self.any.call(lambda _: self.any.client.request(request, timeout=2)))
            return self.leader(stream) is not before

        eventually(moved)

    def fill(self, relay, process):
        """Returns when the producer has come back several times to a stream that has no room."""
        connections = relay.heard.count(b"PONG")
        self.send(process, "x" * BURST)
        eventually(lambda: b"maximum messages exceeded" in relay.heard)
        eventually(lambda: relay.heard.count(b"PONG") > connections + 8)

    def test_a_full_stream_is_waited_out_and_nothing_is_doubled(self):
        self.start_with("full", discard="new", max_msgs=3)
        with Relay(self.any) as relay, self.searching(f"{relay.url}/full") as process:
            self.fill(relay, process)
            patiently(lambda: self.any.update_stream("full", max_msgs=-1))
            self.finish(process, "x" * BURST)
        self.check_once_each(patiently(lambda: self.any.messages("full")), 2 * BURST)

    def test_nothing_is_lost_or_doubled_when_the_leader_of_a_full_stream_dies(self):
        self.start_with("full", discard="new", max_msgs=3)
        leader = self.leader("full")
        self.any = next(node for node in self.nodes.values() if node is not leader)
        flags = ["--output-timeout=60"]
        with Relay(self.any) as relay, self.searching(f"{relay.url}/full", *flags) as process:
            self.fill(relay, process)
            leader.kill()
            relay.heard.clear()
            eventually(lambda: b"maximum messages exceeded" in relay.heard)
            patiently(lambda: self.any.update_stream("full", max_msgs=-1))
            self.finish(process, "x" * BURST)
        self.check_once_each(patiently(lambda: self.any.messages("full")), 2 * BURST)

    def test_a_new_leader_knows_what_the_old_one_stored(self):
        self.start_with("found")
        flags = ["--output-timeout=20"]
        with Relay(self.any) as relay, self.searching(f"{relay.url}/found", *flags) as process:
            self.send(process, "x")
            eventually(lambda: b'"seq"' in relay.heard)
            relay.deaf = True
            self.send(process, "x" * BURST)
            eventually(lambda: relay.heard.count(b'"seq"') > 3)
            self.step_down("found")
            relay.deaf = False
            relay.cut()
            self.finish(process, "x" * BURST)
            self.assertIn(b'"duplicate"', relay.heard)
        self.check_once_each(patiently(lambda: self.any.messages("found")), 2 * BURST + 1)


if __name__ == "__main__":
    main()
