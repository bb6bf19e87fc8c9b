"""A real nats-server on loopback, and nats-py as its reader."""

import asyncio
import json
import os
import shutil
import subprocess
from collections import defaultdict

from sinks_support import ROOT, SinkTest, eventually, np
from support import lacking, require

nats = require("nats")
SERVER = shutil.which(
    "nats-server", path=f"{ROOT}/build-tools/usr/sbin:{os.environ['PATH']}:/usr/sbin"
) or lacking("nats-server")

for variable in [name for name in os.environ if name.startswith("NATS_")]:
    del os.environ[variable]


class Server:
    def __init__(self, folder, config, jetstream):
        self.folder, self.port, self.process, self.tls = folder, -1, None, None
        self.flags = ["-js", "-sd", folder / "store"] if jetstream else []
        folder.mkdir()
        (folder / "config").write_text(config)

    def start(self):
        """On a free port the first time, and on the same one after that."""
        log = self.folder / "log"
        flags = ["-a", "127.0.0.1", "-p", str(self.port), "-c", self.folder / "config"]
        with log.open("w") as file:
            self.process = subprocess.Popen([SERVER, *flags, *self.flags], stderr=file)
        eventually(lambda: "Server is ready" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        self.port = int(log.read_text().split("client connections on 127.0.0.1:")[1].split()[0])
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"nats://{self.host}"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, action):
        """Runs `await action(jetstream)` on a new connection."""

        async def connected():
            tls = {"tls": self.tls, "tls_hostname": "localhost"}
            client = self.client = await nats.connect(self.url, allow_reconnect=False, **tls)
            try:
                return await action(client.jetstream(timeout=30))
            finally:
                await client.close()

        return asyncio.run(connected())

    def add_stream(self, name, **config):
        self.call(lambda js: js.add_stream(**{"name": name, "subjects": [f"{name}.*"], **config}))

    def state(self, stream):
        return self.call(lambda js: js.stream_info(stream)).state

    def messages(self, stream):
        async def fetch(js):
            count = (await js.stream_info(stream)).state.messages
            config = nats.js.api.ConsumerConfig(ack_policy="none")
            pulled = await js.pull_subscribe("", stream=stream, config=config)
            found = []
            while len(found) < count:
                found += await pulled.fetch(min(32, count - len(found)), timeout=30)
            return found

        return self.call(fetch)


class NatsTest(SinkTest):
    def server(self, config="", jetstream=True):
        server = Server(self.folder / f"server{len(os.listdir(self.folder))}", config, jetstream)
        self.addCleanup(server.kill)
        server.start()
        return server

    @staticmethod
    def send(process, text):
        process.stdin.write(text)
        process.stdin.flush()

    def read(self, server, stream):
        """Each producer's records. Every subject's must be in order, without gap or double."""
        due, found = defaultdict(int), defaultdict(list)
        for message in server.messages(stream):
            headers = message.headers
            producer, first = headers["Hoststream-Producer"], int(headers["Hoststream-Sequence"])
            partition = message.subject.rsplit(".", 1)[1]
            self.assertEqual(headers["Hoststream-Format"], "1")
            self.assertEqual(headers["Nats-Msg-Id"], f"{producer}.{partition}.{first}")
            self.assertEqual(first, due[producer, partition])
            dtype = np.lib.format.descr_to_dtype(json.loads(headers["Hoststream-Fields"]))
            records = np.frombuffer(message.data, dtype)
            due[producer, partition] += len(records)
            found[producer].append(records)
        return {
            producer: np.frombuffer(b"".join(part.base for part in parts), parts[0].dtype)
            for producer, parts in found.items()
        }
