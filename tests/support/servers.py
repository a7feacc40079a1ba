"""Runs `tandem serve`, `tandem gateway` and `tandem up` for a test."""

import contextlib
import re
import signal
import socket
import ssl
import subprocess
import tempfile
import time
import types
from pathlib import Path

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
# A fleet relays its workers' lines too, which have a name in brackets or a source.
READY = r'(?m)(?:^\S+ |"message":")ready: serving .* at ([^\s"]+)(?:"})?\n'
SETTINGS = ["TANDEM_API_KEY", "TANDEM_ADMIN_API_KEY", "TANDEM_WORKER_API_KEY", "TANDEM_LOG"]
SETTINGS += ["TANDEM_PEER_KEY", "TANDEM_POD_API_KEY", "TANDEM_SKIP_RESOURCE_CHECK"]
SETTINGS += ["VLLM_API_KEY", "LLAMA_API_KEY", "LLAMA_ARG_API_KEY_FILE"]


def wait_until(condition, timeout=120):
    """Returns the first true result of `condition`. The time limit is only against a hang."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return result


def free_port():
    """Returns a free port, for a program that cannot choose its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Endpoint:
    """The clients of whatever answers at `url`."""

    def __init__(self, url=None):
        self.url = url
        self.headers = {}  # Sent with each `request` that does not replace them.
        # This context trusts only what a test adds, which also saves loading the system's
        # certificates.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def connect(self, api_key="unused"):
        self._http = httpx.Client(
            trust_env=False, verify=self.tls, timeout=300, limits=httpx.Limits(max_connections=None)
        )
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=api_key,
            max_retries=0,
            timeout=300,
            http_client=openai.DefaultHttpxClient(trust_env=False, verify=self.tls),
        )

    def disconnect(self):
        self.client.close()
        self._http.close()

    def request(self, method, path, body=None, headers=None):
        """`body` is sent as it is if it is bytes or a string, and otherwise as JSON."""
        raw = isinstance(body, bytes | str)
        return self._http.request(
            method,
            self.url + path,
            headers=self.headers if headers is None else headers,
            content=body if raw else None,
            json=None if raw else body,
        )

    def samples(self):
        text = self.request("GET", "/metrics").raise_for_status().text
        return [one for family in text_string_to_metric_families(text) for one in family.samples]

    def metric(self, name, **labels):
        """Sums the samples with this name and these labels. The name must exist."""
        named = [sample for sample in self.samples() if sample.name == name]
        assert named, f"there is no metric {name}"
        wanted = {(label, str(value)) for label, value in labels.items()}
        return sum(sample.value for sample in named if wanted <= sample.labels.items())

    def count(self, name, worker=None):
        """Reads one of a gateway's metrics."""
        labels = {"worker": worker.url} if worker else {}
        return self.metric(f"tandem:gateway_{name}", **labels)


class Server(Endpoint):
    """A server on a free loopback port, which a `with` block starts and stops.

    `env` adds to the environment, and a None in it removes a name. `launcher` is a command to run
    it under, such as taskset. With `ready=False` the block starts as soon as the port is open.
    `api_key` is what `client` sends, and `certificate` is the one to trust.
    """

    COMMAND = "serve"

    def __init__(
        self,
        tandem,
        model,
        *flags,
        env=None,
        launcher=(),
        ready=True,
        api_key="unused",
        certificate=None,
    ):
        port = () if "--port" in flags else ("--port", 0)
        words = (*launcher, tandem.path, self.COMMAND, model, *flags, *port)
        self._command = [str(word) for word in words if word is not None]
        self._env = tandem.environment(dict.fromkeys(SETTINGS) | (env or {}))
        self._awaited = READY if ready else r"listening on (\S+);"
        self._api_key = api_key
        super().__init__()
        if certificate:
            self.tls.load_verify_locations(certificate)

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="tandem-server-")
        self._log = Path(self._folder.name) / "log"
        self._last_log = None
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self.url = self.await_log(self._awaited)[1]
        except BaseException:
            self.kill()
            self._folder.cleanup()
            raise
        self.connect(self._api_key)
        return self

    def __exit__(self, failure, *_):
        try:
            self.disconnect()
            if failure:
                print("The server's log ends:", self.log()[-4000:], sep="\n")
            elif self.process.returncode is None:
                self.stop()
        finally:
            self.kill()
            self._last_log = self.log()
            self._folder.cleanup()

    @property
    def by_grpc(self):
        """Returns this server as a gRPC worker for a gateway. It needs --grpc-port."""
        url = self.await_log(r"gRPC is at (\S+)\n")[1]
        return types.SimpleNamespace(url=url, address=url.partition("//")[2])

    def log(self):
        if self._last_log is not None:
            return self._last_log
        return self._log.read_text(errors="backslashreplace")

    def await_log(self, pattern):
        """Waits for a regular expression to match the log, and returns the first match."""

        def found():
            running = self.process.poll() is None
            match = re.search(pattern, self.log())
            assert match or running, f"exit status {self.process.returncode}: {self.log()}"
            return match

        return wait_until(found, timeout=300)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.await_exit()

    def await_exit(self, status=0):
        assert self.process.wait(timeout=120) == status, self.log()[-8000:]
        self.assert_no_sanitizer_report()

    def assert_no_sanitizer_report(self):
        log = self.log()
        report = SANITIZER_REPORT.search(log)
        assert not report, log[report.start() :][:30000]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Gateway(Server):
    """A gateway that routes to `workers`, `prefill` and `decode`. Each worker has a `url`.
    The block starts once they are ready, unless `ready` is false."""

    COMMAND = "gateway"

    def __init__(
        self,
        tandem,
        workers,
        *flags,
        ready=True,
        policy="round_robin",
        prefill=(),
        decode=(),
        **options,
    ):
        groups = {"--worker-urls": list(workers), "--prefill": prefill, "--decode": decode}
        self.workers = [one for group in groups.values() for one in group]
        self._awaited_workers = self.workers if ready else []
        urls = [word for flag, group in groups.items() for one in group for word in (flag, one.url)]
        super().__init__(tandem, f"--policy={policy}", *urls, *flags, ready=False, **options)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            super().__enter__()
            stack.push(self)
            for worker in self._awaited_workers:
                self.await_log(rf"worker {re.escape(worker.url)} is ready")
            stack.pop_all()
        return self


class Supervisor(Server):
    """Runs `tandem up` on a fleet file."""

    COMMAND = "up"

    def status(self):
        return self.request("GET", "/fleet").raise_for_status().json()

    def workers(self):
        """Returns the workers by names such as "m/http/regular/0" and "m/http/regular/tp2/0"."""
        whole, split = "{model}/{mode}/{role}/{index}", "{model}/{mode}/{role}/tp{tp}/{index}"
        listed = self.status()["workers"]
        return {(split if "tp" in one else whole).format(**one): one for one in listed}

    def states(self):
        return {name: worker["state"] for name, worker in self.workers().items()}

    def switch(self, profile):
        response = self.request("POST", "/fleet", {"profile": profile})
        assert response.status_code == 200, response.text
        assert (response.json()["profile"], response.json()["ready"]) == (profile, True)
