"""Races the gateway against smg, and its cache_aware policy against round_robin.

Usage: gateway.py [MODEL]. Nothing else should run meanwhile. It fails if a figure misses its bound.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import types
from pathlib import Path

from fixtures import ROOT, Tandem
from model_runs import SMOLLM2
from servers import Gateway, Server, free_port
from smg_gateway import smg

OPEN_STREAMS = 5000
tandem = Tandem(Path(os.environ.get("TANDEM_BIN", ROOT / "build/bin/tandem")))
misses = []


def report(name, own, other, least=0.0, most=float("inf")):
    met = least <= own / other <= most
    print(f"{name:<44}{own:>12.1f}{other:>12.1f}{own / other:>8.2f}{'' if met else '  missed'}")
    misses.extend([] if met else [name])


@contextlib.contextmanager
def instant_worker(*held):
    port = free_port()
    script = Path(__file__).with_name("instant_worker.py")
    with subprocess.Popen(map(str, [sys.executable, script, port, *held])) as process:
        try:
            yield types.SimpleNamespace(url=f"http://127.0.0.1:{port}")
        finally:
            process.kill()


def race(own, rival, workload, rounds):
    sides = [own.url, "--pid", own.process.pid, "--rival", rival.url]
    sides += ["--rival-pid", rival.process.pid, "--model", "m", "--rival-model", "m"]
    load = ["-w", workload, "--rounds", rounds, "--text-prompts"]
    done = tandem("bench", "serve", *sides, *load, "--json", timeout=900)
    return json.loads(done.stdout)


def race_smg(workers, policy, workload, rounds):
    # By default smg refuses so many streams. Only our gateway logs each request.
    flags = ["--policy", policy, "--log-level", "warn", "--max-concurrent-requests", 100_000]
    with (
        Gateway(tandem, workers, policy=policy) as own,
        smg([worker.url for worker in workers], *flags) as rival,
    ):
        return race(own, rival, workload, rounds)


def both(result, group, name, key=None):
    values = [result[group][prefix + name] for prefix in ("", "rival.")]
    return [value[key] for value in values] if key else values


def against_smg():
    workload = "w:clients=32,turns=100,prefix=256,prompt=1,output=16"
    for policy in ("cache_aware", "round_robin"):
        print(f"\n{policy:<44}{'tandem':>12}{'smg':>12}{'ratio':>8}")
        with instant_worker() as first, instant_worker() as second:
            result = race_smg([first, second], policy, workload, 5)
        per_cpu_second = both(result, "timing", "w.requests_per_cpu_s", "median")
        report("Requests per CPU-second", *per_cpu_second, least=1.2)
        report("p99 of a request, ms", *both(result, "latency", "w.request_ms", "p99"), most=1)
        report("Peak resident MiB", *both(result, "memory", "peak_allocated_mb"), most=1)

    # No stream ends until all are open.
    with instant_worker(OPEN_STREAMS) as worker:
        result = race_smg(
            [worker], "round_robin", f"w:clients={OPEN_STREAMS},prompt=256,output=16", 1
        )
    memory = both(result, "memory", "peak_allocated_mb")
    report(f"Peak resident MiB with {OPEN_STREAMS} open streams", *memory, most=1)


def against_round_robin():
    print(f"\n{'':<44}{'cache_aware':>12}{'round_robin':>12}{'ratio':>8}")
    model = sys.argv[1] if len(sys.argv) > 1 else SMOLLM2
    flags = ["--served-model-name", "m", "-t", 1, "--max-model-len", 2048, "--kv-memory", "160M"]

    # Each has workers of its own, since both are sent the same prompts.
    def start(policy):
        workers = [
            stack.enter_context(Server(tandem, model, *flags, launcher=("taskset", "-c", core)))
            for core in sorted(os.sched_getaffinity(0))[:2]
        ]
        return stack.enter_context(Gateway(tandem, workers, policy=policy))

    with contextlib.ExitStack() as stack:
        own, rival = start("cache_aware"), start("round_robin")
        result = race(own, rival, "w:clients=8,turns=12,prompt=128,output=8", 3)
    report("Output tokens/s", *both(result, "timing", "w.tokens_per_s", "median"), least=2)


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
against_smg()
against_round_robin()
sys.exit(bool(misses))
