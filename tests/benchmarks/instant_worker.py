"""A worker that answers at once, so that a benchmark sees only the gateway before it.

Usage: instant_worker.py PORT [HELD]. With HELD, streams stay open after their first token until
there are that many.
"""

import asyncio
import functools
import json
import re
import sys

HELD = int(sys.argv[2]) if len(sys.argv) > 2 else 1
ABOUT = {"data": [{"id": "m", "owned_by": "sglang"}], "served_model_name": "m", "model_path": "m"}
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
waiting = []


def chunk(data):
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


def token(finish_reason=None):
    choice = {"index": 0, "text": " word", "logprobs": None, "finish_reason": finish_reason}
    event = {"id": "cmpl-1", "object": "text_completion", "created": 1, "model": "m"}
    return chunk(json.dumps(event | {"choices": [choice]}).encode())


@functools.cache
def reply_of(tokens):
    return STREAM + token(), token() * (tokens - 2) + token("length") + chunk(
        b"[DONE]"
    ) + b"0\r\n\r\n"


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.unread = transport, b""

    def data_received(self, data):
        self.unread += data
        head, whole, body = self.unread.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head.lower())
        if not whole or (length and len(body) < int(length[1])):
            return
        self.unread = b""
        if head.startswith(b"POST"):
            self.complete(int(re.search(rb'"max_tokens":(\d+)', body)[1]))
        elif head.startswith(b"GET"):
            about = json.dumps(ABOUT).encode()
            self.transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(about), about)
            )
        else:
            self.transport.close()  # A probe for HTTP/2.

    def complete(self, tokens):
        first, rest = reply_of(tokens)
        self.transport.write(first)
        waiting.append((self.transport, rest))
        if len(waiting) >= HELD:
            for transport, unsent in waiting:
                transport.write(unsent)
            waiting.clear()


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    await server.serve_forever()


asyncio.run(main())
