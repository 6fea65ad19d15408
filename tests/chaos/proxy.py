"""A TCP proxy between the workers and the test Redis server that can drop the reply to a batch's write."""

import contextlib
import socket
import socketserver
import threading

from shoal.store.schema import OUTBOXES
from tools.servers import find_free_port


class ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        self.should_drop_reply = False
        with (
            contextlib.suppress(OSError),
            socket.create_connection(self.server.redis_address) as self.upstream,
        ):
            for connection in (self.request, self.upstream):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.forward_requests, daemon=True).start()
            while reply := self.upstream.recv(1 << 16):
                if self.should_drop_reply:
                    self.server.dropped_reply_count += 1
                    break
                self.request.sendall(reply)

    def forward_requests(self):
        with contextlib.suppress(OSError):
            while data := self.request.recv(1 << 16):
                # Only a batch's write contains both an outbox's key and assignments.
                if self.server.is_armed and OUTBOXES.encode() in data and b'"outcome"' in data:
                    self.server.is_armed, self.should_drop_reply = False, True
                self.upstream.sendall(data)
        with contextlib.suppress(OSError):
            self.upstream.shutdown(socket.SHUT_RDWR)


class LossyProxy(socketserver.ThreadingTCPServer):
    """Forwards to `redis`. Setting `is_armed` closes the connection instead of the next batch's reply."""

    daemon_threads = True

    def __init__(self, redis):
        super().__init__(("127.0.0.1", find_free_port()), ProxyHandler)
        self.redis_address = ("127.0.0.1", redis.port)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}/0"
        self.is_armed, self.dropped_reply_count = False, 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception_info):
        self.shutdown()
        self.server_close()
