"""A real nats-server on loopback, and nats-py as its reader.

HOSTSTREAM_NATS_SERVER may hold the path of another release's server, which then runs every test.
"""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager

from sinks_support import ROOT, SinkTest, eventually, np, started
from support import lacking, require

nats = require("nats")
SERVER = shutil.which(
    os.environ.get("HOSTSTREAM_NATS_SERVER", "nats-server"),
    path=f"{ROOT}/build-tools/usr/sbin:{os.environ['PATH']}:/usr/sbin",
) or lacking("nats-server")
VERSION = tuple(map(int, re.findall(rb"\d+", subprocess.check_output([SERVER, "-v"]))[:2]))

for variable in [name for name in os.environ if name.startswith("NATS_")]:
    del os.environ[variable]


class Server:
    def __init__(self, folder, config, jetstream):
        self.folder, self.port, self.process, self.tls = folder, -1, None, None
        self.flags = ["-js", "-sd", folder / "store"] if jetstream else []
        self.patience = 30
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

    def freeze(self):
        """It keeps its connections, and answers nothing until `thaw`."""
        self.process.send_signal(signal.SIGSTOP)
        # Its other threads go on answering until the one that got the signal has run.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def call(self, action):
        """Runs `await action(jetstream)` on a new connection."""

        async def connected():
            tls = {"tls": self.tls, "tls_hostname": "localhost"}
            client = self.client = await nats.connect(self.url, allow_reconnect=False, **tls)
            try:
                return await action(client.jetstream(timeout=self.patience))
            finally:
                await client.close()

        return asyncio.run(connected())

    def add_stream(self, name, **config):
        self.call(lambda js: js.add_stream(**{"name": name, "subjects": [f"{name}.*"], **config}))

    def update_stream(self, name, **changes):
        async def update(js):
            await js.update_stream((await js.stream_info(name)).config, **changes)

        self.call(update)

    @contextmanager
    def answering(self, subject, answer):
        """Stands in for JetStream: `answer(message)` gives the reply, or None for silence."""
        listening, over = threading.Event(), threading.Event()

        async def serve():
            async def reply(message):
                if (body := answer(message)) is not None:
                    await client.publish(message.reply, json.dumps(body).encode())

            client = await nats.connect(self.url, allow_reconnect=False)
            await client.subscribe(subject, cb=reply)
            for _ in range(2):  # nats-py may send the first ping ahead of the subscription.
                await client.flush()
            listening.set()
            await asyncio.to_thread(over.wait)
            await client.close()

        thread = threading.Thread(target=asyncio.run, args=[serve()])
        thread.start()
        try:
            eventually(listening.is_set)
            yield
        finally:
            over.set()
            thread.join()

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

    def spare_port(self):
        """A server may listen there, and until the test ends nothing else takes it by chance."""
        held = socket.socket()
        self.addCleanup(held.close)
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]

    @staticmethod
    def send(process, text):
        process.stdin.write(text)
        process.stdin.flush()

    @staticmethod
    def searching(output, *flags):
        """A producer of the numbers from 0 on: one for each x that it is sent."""
        search = ["--workload=search", "--input=-", "--pattern=x"]
        return started("stream_demo", *search, f"--output={output}", *flags)

    def finish(self, process, text=""):
        """Ends the input, expects success, and gives what went to stderr."""
        _, errors = process.communicate(text, timeout=120)
        self.assertEqual(process.returncode, 0, errors)
        return errors

    def check_once_each(self, messages, count):
        """They hold the numbers of `searching`, in any order."""
        numbers = np.frombuffer(b"".join(message.data for message in messages), "<u8")
        np.testing.assert_array_equal(np.sort(numbers), np.arange(count))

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
