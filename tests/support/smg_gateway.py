"""Runs SGLang's gateway, as its makers publish it."""

import contextlib
import subprocess
import sys
import tempfile
import types

import httpx
from servers import free_port, wait_until


@contextlib.contextmanager
def smg(worker_urls, *flags):
    """Yields its `url` and `process` once it has all its workers."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "smg.launch_router", "--host", "127.0.0.1", "--port", port]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    command += ["--worker-urls", *worker_urls, *flags]

    def is_ready():
        assert process.poll() is None, "smg has ended"
        with contextlib.suppress(httpx.TransportError):
            workers = http.get("/workers").json()["workers"]
            healthy = sum(worker["is_healthy"] for worker in workers)
            return healthy == len(worker_urls) and http.get("/readiness").is_success

    with tempfile.TemporaryFile() as log, httpx.Client(base_url=url, trust_env=False) as http:
        process = subprocess.Popen(map(str, command), stdout=log, stderr=log)
        try:
            wait_until(is_ready)
            yield types.SimpleNamespace(url=url, process=process)
        except BaseException:
            log.seek(0)
            print("smg's log ends:", log.read()[-6000:].decode(errors="replace"), sep="\n")
            raise
        finally:
            process.kill()
            process.wait()
