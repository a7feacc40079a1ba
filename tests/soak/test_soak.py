"""A server with little room, under a crowd, for SOAK_SECONDS. Run it with `make soak`."""

import os
import random
import re
import statistics
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from clients import WEIGHTS
from fixtures import ROOT
from servers import Server, wait_until

SECONDS = float(os.environ.get("SOAK_SECONDS", "600"))
CLIENTS = 24
SAMPLES = 20
DISK_BYTES = 3 << 20
FLAGS = f"""--served-model-name m --threads 2 --max-num-seqs 8 --max-queued-requests 12
    --kv-memory 768K --cache-dir-size {DISK_BYTES} --max-body-size 512K --max-body-memory 2M
    --read-timeout 3 --write-timeout 2 --sse-ping-interval 0.05""".split()
# The allocator's own high-water marks creep by less than this.
ALLOWED_GROWTH_MIB = 4


def resident_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def descriptors(server):
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))


def is_sanitized(server):
    return re.search(rb"__[at]san_init", Path(f"/proc/{server.process.pid}/exe").read_bytes())


def misbehave(server, seed, stop):
    rng = random.Random(seed)
    while not stop.is_set():
        (client,) = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        client(server, rng)


def run_crowd(server):
    """Returns samples of the resident memory and of the descriptors."""
    memory, files = [], []
    stop = threading.Event()
    start = time.monotonic()
    print("\nseconds  resident MiB  descriptors  requests")
    with ThreadPoolExecutor(CLIENTS) as pool:
        crowd = [pool.submit(misbehave, server, seed, stop) for seed in range(CLIENTS)]
        try:
            while (
                len(memory) < SAMPLES and not wait(crowd, SECONDS / SAMPLES, FIRST_EXCEPTION).done
            ):
                memory.append(resident_mib(server))
                files.append(descriptors(server))
                requests = server.metric("tandem:http_responses_total")
                seconds = time.monotonic() - start
                print(f"{seconds:7.0f}  {memory[-1]:12.1f}  {files[-1]:11}  {requests:8.0f}")
        finally:
            stop.set()
    for client in crowd:
        client.result()
    return memory, files


def assert_everything_is_given_back(server, idle_descriptors):
    wait_until(lambda: server.metric("tandem:http_open_connections") == 1)
    for name in ("vllm:num_requests_running", "vllm:num_requests_waiting"):
        wait_until(lambda name=name: server.metric(name) == 0)
    wait_until(lambda: server.metric("tandem:kv_pages", state="held") == 0)
    wait_until(lambda: server.metric("tandem:http_body_bytes") == 0)
    wait_until(lambda: descriptors(server) <= idle_descriptors)


def assert_every_path_was_taken(server):
    counts = {
        "pre-emptions": server.metric("vllm:num_preemptions_total"),
        "cancelled": server.metric("vllm:request_success_total", finished_reason="abort"),
        "cached tokens": server.metric("vllm:prefix_cache_hits_total"),
        "pages from disk": server.metric("tandem:disk_cache_pages_read_total"),
    }
    for status in (200, 400, 429, 499):
        counts[f"status {status}"] = server.metric("tandem:http_responses_total", status=status)
    print(", ".join(f"{name}: {count:.0f}" for name, count in counts.items()))
    assert all(counts.values()), "raise SOAK_SECONDS"


def test_memory_and_descriptors_stay_flat(tandem, tmp_path):
    model = ROOT / "tests/data/miniatures/llama"
    with Server(tandem, model, *FLAGS, "--cache-dir", tmp_path) as server:
        server.request("GET", "/health")
        idle_descriptors = descriptors(server)
        memory, files = run_crowd(server)

        server.assert_no_sanitizer_report()
        assert_everything_is_given_back(server, idle_descriptors)
        assert_every_path_was_taken(server)
        assert server.metric("tandem:http_responses_total", status=500) == 0
        assert server.metric("tandem:disk_cache_read_failures_total") == 0
        assert server.metric("tandem:disk_cache_bytes") <= DISK_BYTES
        # A client's last connection may not be closed yet when it opens the next.
        assert statistics.median(files[-5:]) <= idle_descriptors + 2 * CLIENTS
        growth = statistics.median(memory[-5:]) - statistics.median(memory[5:10])
        print(f"memory grew by {growth:.1f} MiB from the second quarter to the last")
        # A sanitizer's own records grow.
        assert is_sanitized(server) or growth <= ALLOWED_GROWTH_MIB
