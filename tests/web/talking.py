"""A page's side of a server's socket, without a browser."""

import json
from contextlib import contextmanager

from browsing import PATIENCE
from websockets.sync.client import connect


class Talk:
    def __init__(self, socket):
        self._socket = socket

    def send(self, **message):
        self._socket.send(json.dumps(message))

    def receive(self):
        """The next message, with its `files`."""
        data = self._socket.recv(PATIENCE)
        end = 4 + int.from_bytes(data[:4], "little")
        head = json.loads(data[4:end])
        files = []
        for size in head["sizes"]:
            files.append(data[end : (end := end + size)])
        return head["message"] | {"files": files}


@contextmanager
def talking(server, path):
    with connect(
        f"ws://127.0.0.1:{server.port}{path}?token={server.token}", max_size=None, proxy=None
    ) as socket:
        yield Talk(socket)
