"""A network between a producer and a real server, which can fail."""

import re
import socket
import socketserver
import threading
from contextlib import suppress

ACKNOWLEDGEMENT = re.compile(rb'MSG (\S+ \d+) +\d+\r\n[^\r]*"seq"[^\r]*\r\n')
NO_RESPONDERS = b"HMSG %s 16 16\r\nNATS/1.0 503\r\n\r\n\r\n"


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes both ways, and keeps those that the server sends in `heard`.

    While `deaf` is set, the producer gets none of them. A connection that is made while `mute` is
    set gets the server's greeting, and the server gets nothing of it. While `fickle` is set, each
    acknowledgement comes together with the news that no stream is there.
    """

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port = server.port, self.server_address[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"nats://{self.host}"
        self.heard, self.deaf, self.mute, self.muted = bytearray(), False, False, 0
        self.producers, self.fickle = [], False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def cut(self):
        """Ends the connections that it has."""
        for producer in self.producers:
            with suppress(OSError):
                producer.shutdown(socket.SHUT_RDWR)

    def finish_request(self, request, _):
        self.producers.append(request)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            if self.mute:
                request.sendall(server.recv(1 << 16))
                self.muted += 1
                while request.recv(1 << 16):
                    pass
                return
            threading.Thread(target=self.upward, args=[request, server], daemon=True).start()
            while data := server.recv(1 << 16):
                if self.fickle:
                    data = ACKNOWLEDGEMENT.sub(lambda ack: ack[0] + NO_RESPONDERS % ack[1], data)
                if not self.deaf:
                    request.sendall(data)
                self.heard += data

    @staticmethod
    def upward(producer, server):
        with suppress(OSError):
            while data := producer.recv(1 << 16):
                server.sendall(data)
        with suppress(OSError):
            server.shutdown(socket.SHUT_WR)
