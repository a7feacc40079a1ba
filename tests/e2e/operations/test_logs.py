"""The form of a server's log, and the metrics that a gateway keeps itself."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from fleet_fixtures import model, up
from serve_fixtures import COMPLETIONS, MINIATURE, SHORT, assert_serves, cpu_ticks
from servers import Gateway, free_port, wait_until
from stand_ins import StandIn

__all__ = ["up"]


def assert_recent(text):
    assert abs(datetime.fromisoformat(text) - datetime.now(UTC)) < timedelta(minutes=30)


def test_every_line_of_a_fleet_has_one_time_in_utc(up):
    with up(model(), env={"TZ": "Pacific/Auckland"}) as fleet:
        assert_serves(fleet)
    lines = fleet.log().splitlines()
    for line in lines:
        assert_recent(line.split()[0])
        assert len(re.findall(r"\d\dT\d\d:", line)) == 1
    assert any(re.match(r"\S+ \[m/http/regular/0\] request id=.* model=m$", one) for one in lines)


def test_every_line_of_a_fleet_can_be_json(up):
    with up(model('"é \\"m\\""'), flags=["--log-format", "json"]) as fleet:
        body = SHORT | {"model": 'é "m"', "stream": True}
        fleet.request("POST", COMPLETIONS, body, {"X-Request-Id": "mine"}).raise_for_status()
    lines = [json.loads(line) for line in fleet.log().splitlines()]
    for line in lines:
        assert_recent(line["time"])
        assert line["level"] == "info" and line["message"]
    worker, gateway = sorted(
        (one for one in lines if one.get("id") == "mine"), key=lambda one: "source" not in one
    )
    assert worker["source"] == 'é "m"/http/regular/0'
    for name, value in {
        "model": 'é "m"',
        "status": 200,
        "output_tokens": 4,
        "end": "length",
    }.items():
        assert worker[name] == gateway[name] == value
    assert worker["prompt_tokens"] == gateway["prompt_tokens"] > 0


def test_notes_on_flags_and_the_last_error_are_json_too(tandem):
    done = tandem(
        "serve",
        "/absent",
        "--port=0",
        "--log-format=json",
        "--dtype=bfloat16",
        check=False,
    )
    first, *_, last = map(json.loads, done.stderr.splitlines())
    assert "taking --dtype" in first["message"]
    assert last["level"] == "error" and "/absent" in last["message"]


@pytest.mark.parametrize(("level", "has_requests"), [("warning", False), ("debug", True)])
def test_the_level_of_a_fleet_overrides_the_variable_in_its_workers_too(
    tandem, tmp_path, level, has_requests
):
    (tmp_path / "fleet.toml").write_text(f"[gateway]\nlog_level = '{level}'\n" + model())
    env = {"TANDEM_LOG": "off" if has_requests else "debug"}
    done = tandem("up", tmp_path / "fleet.toml", "--", "true", env=env)
    assert (
        bool(re.search(r"\[m/http/regular/0\] request .*route=/health", done.stderr))
        == has_requests
    )
    assert bool(done.stderr) == has_requests


def test_other_commands_have_no_times(tandem):
    done = tandem("run", MINIATURE, "-p", "a", "-n", 1, env={"TANDEM_LOG": "info"})
    assert "loaded" in done.stderr and not re.search(r"\d\dT\d\d:", done.stderr)


def test_a_gateway_counts_what_its_worker_does(tandem, serve):
    with serve() as worker, Gateway(tandem, [worker]) as gateway:
        long = SHORT | {"prompt": "hello " * 40, "max_tokens": 20}
        for body in (long, long | {"stream": True}, SHORT | {"stream": True}):
            gateway.request("POST", COMPLETIONS, body).raise_for_status()
        own = {"model_name": "m", "component": "gateway"}
        for name in (
            "prompt_tokens_total",
            "generation_tokens_total",
            "prefix_cache_hits_total",
            "request_generation_tokens_sum",
            "e2e_request_latency_seconds_count",
        ):
            assert gateway.metric(f"vllm:{name}", **own) == worker.metric(f"vllm:{name}") > 0
        assert gateway.metric("vllm:request_success_total", finished_reason="length") == 3
        # Only a stream shows when its tokens come.
        assert gateway.metric("vllm:time_to_first_token_seconds_count", **own) == 2
        assert gateway.metric("vllm:inter_token_latency_seconds_count", **own) == 19 + 3


def test_the_processs_metrics_are_the_kernels(tandem, serve):
    with serve() as server:
        before = cpu_ticks(server) / 100
        assert (
            before <= server.metric("process_cpu_seconds_total") <= cpu_ticks(server) / 100 + 0.02
        )
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        resident = 1024 * int(re.search(r"VmRSS:\s+(\d+)", status)[1])
        assert server.metric("process_resident_memory_bytes") == pytest.approx(resident, rel=0.2)
        assert 3 < server.metric("process_open_fds") < server.metric("process_max_fds")
        assert (
            server.metric("tandem:build_info", version=tandem("--version").stdout.split()[1]) == 1
        )


def test_prometheus_is_told_of_the_workers_and_reaches_them_from_another_machine(tandem, serve):
    port = free_port()
    with (
        serve("--grpc-port", 0) as worker,
        StandIn() as other,
        Gateway(
            tandem, [worker.by_grpc, other], "--prometheus-port", port, "--allowed-hosts", "far"
        ),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        address = worker.url.removeprefix("http://")
        (near,) = client.get("/metrics/targets").json()
        assert near["targets"] == [address] and near["labels"]["__metrics_path__"] == "/metrics"
        (far,) = client.get("/metrics/targets", headers={"Host": "far:1"}).json()
        assert far["targets"] == ["far:1"] and far["labels"]["instance"] == address
        path = far["labels"]["__metrics_path__"]
        assert "vllm:num_requests_running" in client.get(path).text
        worker.stop()
        wait_until(lambda: client.get(path).status_code == 502)
