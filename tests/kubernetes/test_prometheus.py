"""A real Prometheus watches a fleet, with the chart's rules and the dashboard's queries."""

import json
import math
import re
import subprocess

import httpx
import pytest
import yaml
from fixtures import ROOT
from servers import Supervisor, free_port, wait_until
from traffic import Traffic

FILES = ROOT / "packaging/helm/tandem/files"
FLEET = f"""
[gateway]
api_key_file = "keys"

[models.m]
source = "{ROOT}/tests/data/miniatures/llama"
threads = 1
memory = "256M"

[[profiles]]
name = "split"
serve = [{{ backend = "pd" }}, {{ backend = "grpc" }}]
"""


def promtool(*words, **options):
    done = subprocess.run(
        ["promtool", *words], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def watched(tandem, tmp_path_factory):
    """Returns a fleet under load, and a function that queries its Prometheus."""
    folder = tmp_path_factory.mktemp("prometheus")
    (folder / "fleet.toml").write_text(FLEET)
    (folder / "keys").write_text("k name=ann")
    with Supervisor(tandem, folder / "fleet.toml") as fleet:
        fleet.headers = {"x-api-key": "k"}
        jobs = [
            {
                "job_name": "gateway",
                "static_configs": [{"targets": [fleet.url.partition("//")[2]]}],
            },
            {"job_name": "workers", "http_sd_configs": [{"url": f"{fleet.url}/metrics/targets"}]},
        ]
        settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
        settings |= {"scrape_configs": jobs, "rule_files": [str(FILES / "alerts.yaml")]}
        (folder / "prometheus.yml").write_text(yaml.dump(settings))
        address = f"127.0.0.1:{free_port()}"
        words = ["prometheus", f"--web.listen-address={address}"]
        words += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (
            subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL) as process,
            httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False) as client,
            Traffic(fleet),
        ):

            def query(expression):
                try:
                    reply = client.get("/query", params={"query": expression})
                except httpx.ConnectError:
                    return []
                assert reply.status_code in (200, 503), reply.text
                found = reply.json()["data"]["result"] if reply.is_success else []
                return [one for one in found if not math.isnan(float(one["value"][1]))]

            try:
                wait_until(lambda: len(query("up == 1")) == 4)
                yield fleet, query
            finally:
                process.kill()


def test_every_query_of_the_dashboard_returns_data(watched):
    _, query = watched
    dashboard = json.loads((FILES / "dashboard.json").read_text())
    queries = [
        target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])
    ]
    assert len(queries) > 20
    queries.append(
        re.fullmatch(r"label_values\((.*), \w+\)", dashboard["templating"]["list"][1]["query"])[1]
    )
    for expression in queries:
        print(expression)
        filled = expression.replace("$model", "m").replace("$__rate_interval", "1m")
        wait_until(lambda filled=filled: query(filled), timeout=30)


def test_the_rules_name_only_metrics_that_exist_and_none_fires_for_a_healthy_fleet(watched):
    _, query = watched
    promtool("check", "rules", FILES / "alerts.yaml")
    names = set(re.findall(r"\b(?:vllm:|tandem:|process_)\w+", (FILES / "alerts.yaml").read_text()))
    # Only a gateway on Kubernetes has this one, and test_cluster.py reads it.
    assert [name for name in names if not query(name)] == ["tandem:gateway_discovery_watching"]
    assert query("ALERTS") == []


def test_the_rules_fire_for_a_gateway_without_a_ready_worker(tmp_path):
    own = 'instance="g",job="j"'
    series = {
        f"tandem:gateway_requests_running{{{own}}}": "0x20",
        f'tandem:gateway_worker_healthy{{{own},worker="w"}}': "1x5 0x14",
    }
    summary = "The gateway g has no ready worker. See GET /workers."
    alert = {"exp_labels": {"instance": "g", "job": "j", "severity": "critical"}}
    alert |= {"exp_annotations": {"summary": summary}}
    checks = [
        {"eval_time": time, "alertname": "TandemNoReadyWorker", "exp_alerts": alerts}
        for time, alerts in (("4m", []), ("10m", [alert]))
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
    (tmp_path / "test.yaml").write_text(
        yaml.dump({"rule_files": [str(FILES / "alerts.yaml")], "tests": [case]})
    )
    promtool("test", "rules", tmp_path / "test.yaml")
