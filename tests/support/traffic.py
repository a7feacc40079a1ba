"""A steady load whose every answer is checked."""

import threading
from concurrent.futures import ThreadPoolExecutor

from completions import prompt_of
from servers import wait_until
from streams import essence, stream

PATH = "/v1/completions"


class Traffic:
    """Within a `with` block, clients ask `server` for streams and whole replies without a pause and
    without retries. Each answer must be the one that it gave before the block."""

    def __init__(self, server, model="m", clients=6):
        self._server = server
        self._bodies = [
            {"model": model, "prompt": prompt_of(70, topic), "seed": topic, "max_tokens": 150}
            | {"ignore_eos": True, "stream": topic % 3 != 0}
            for topic in range(clients)
        ]
        self._stopping = threading.Event()
        self._answers = [0] * clients

    def __enter__(self):
        expected = [self._ask(body) for body in self._bodies]
        self._threads = ThreadPoolExecutor(len(expected))
        self._clients = [
            self._threads.submit(self._keep_asking, *one) for one in enumerate(expected)
        ]
        self.await_answers()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.await_answers()
        finally:
            self._stopping.set()
            self._threads.shutdown()
        for client in self._clients:
            client.result()

    @property
    def answers(self):
        return sum(self._answers)

    def await_answers(self):
        """Waits until each client has begun and finished another request."""
        before = list(self._answers)

        def each_has_answered():
            for client in filter(lambda client: client.done(), self._clients):
                self._stopping.set()
                client.result()
            return all(now >= then + 2 for now, then in zip(self._answers, before, strict=True))

        wait_until(each_has_answered)

    def _ask(self, body):
        if body["stream"]:
            return essence(stream(self._server, PATH, body))
        response = self._server.request("POST", PATH, body)
        assert response.status_code == 200, response.text
        return response.json()["choices"]

    def _keep_asking(self, index, expected):
        while not self._stopping.is_set():
            assert self._ask(self._bodies[index]) == expected
            self._answers[index] += 1
