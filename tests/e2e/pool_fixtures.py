"""What the tests that run on the shared pool have in common."""

import contextlib

import pytest
from servers import SANITIZER_REPORT, Endpoint

AS_HOSTED = pytest.mark.gateway(extra_args=["--backend", "openai"])
EVERY_ROUTE = pytest.mark.backend(
    "direct", "http", "grpc", pytest.param("http", marks=AS_HOSTED, id="openai"), "pd"
)


class Pooled(Endpoint):
    """A part of the pool. Its log and its counters include those of other tests."""

    def __init__(self, url, log):
        super().__init__(url)
        self._log = log
        self._earlier = len(self.log())
        self.connect()

    def log(self):
        return self._log.read_text(errors="backslashreplace")

    def new_log(self):
        return self.log()[self._earlier :]

    def close(self):
        self.disconnect()
        assert not SANITIZER_REPORT.search(self.new_log()), self.log()[-8000:]


@pytest.fixture
def pooled(fleet):
    """The front of a test's workers. Its `worker` is the one that answers, and its `reader` the one
    that reads requests."""
    last = fleet.workers[-1]
    with (
        contextlib.closing(Pooled(fleet.url, fleet.log)) as front,
        contextlib.closing(Pooled(last.http_url, last.log)) as worker,
    ):
        front.worker = worker
        front.reader = front if fleet.backend == "grpc" else worker
        yield front
        assert fleet.backend == "direct" or front.count("worker_failures_total") == 0
        assert fleet.backend != "pd" or worker.metric("tandem:remote_prefill_failures_total") == 0
