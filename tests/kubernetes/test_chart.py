"""The chart, under real Helm and against a real API server."""

import base64
import json
import os
import subprocess

import pytest
import yaml
from fixtures import ROOT
from node import Node
from postgres import Postgres
from servers import wait_until

CHART = ROOT / "packaging/helm/tandem"
MINIATURE = str(ROOT / "tests/data/miniatures/llama")
FLEET = """
[gateway]
prometheus_port = 29000
otlp_traces_endpoint = "collector:4317"

[models."é <m> $(HF_TOKEN)"]
source = "o/m"
cores = 2
memory = "1500M"
vae = "o/vae"

[models.on]
source = "/models/on"
threads = 3
gpus = 1
shutdown_timeout = 1.5

[[profiles]]
name = "all"
serve = [{ workers = 2 }, { backend = "grpc", tp = 2 }, { model = "on", backend = "pd" },
         { backend = "openai", url = "https://a.example", api_key_env = "KEY" }]
"""
EVERYTHING = {
    "pods": {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"kubernetes.io/arch": "amd64"},
        "tolerations": [{"key": "models", "operator": "Exists"}],
        "annotations": {"a": "1"},
        "env": [{"name": "OTEL_TRACES_SAMPLER_ARG", "value": "0.1"}],
        "volumes": [{"name": "data", "emptyDir": {}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    },
    "workers": {
        "chat": {"source": MINIATURE, "threads": 1, "maxReplicas": 4, "waitingRequests": 0.5}
    },
    "gateway": {"replicas": 2, "history": "postgresql://db/tandem"},
    "workerDefaults": {"args": ["--max-model-len=512"]},
    "cache": {"storageClass": "fast"},
    "networkPolicy": {"scrapers": [{"namespaceSelector": {"matchLabels": {"team": "watch"}}}]},
    "monitoring": {"dashboard": True},
}
MONITORED = {"monitoring": {"serviceMonitor": True, "alerts": True, "labels": {"release": "watch"}}}


def helm(*words):
    done = subprocess.run(["helm", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def written(folder, values):
    (folder / "values.yaml").write_text(values if isinstance(values, str) else yaml.dump(values))
    return folder / "values.yaml"


def by_name(manifests):
    found = filter(None, yaml.safe_load_all(manifests))
    return {(one["kind"], one["metadata"]["name"]): one for one in found}


@pytest.mark.parametrize("values", [{}, EVERYTHING, MONITORED])
def test_helm_finds_no_fault(tmp_path, values):
    helm("lint", "--strict", CHART, "--values", written(tmp_path, values))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"gateway": {"replicas": "two"}}, "replicas"),
        ({"networkpolicy": {}}, "networkpolicy"),
        ({"workers": {"m": {"source": "o/m", "cores": "many"}}}, "cores"),
        ({"gateway": {"history": "postgresql://u:hush@db/t"}}, "would put a password"),
    ],
)
def test_helm_refuses_a_mistake(tmp_path, values, cause):
    with pytest.raises(AssertionError, match=cause):
        helm("template", "f", CHART, "--values", written(tmp_path, values))


@pytest.mark.parametrize(
    "values", [{}, EVERYTHING, MONITORED | {"gateway": {"tls": True, "metricsPort": 0}}]
)
def test_helm_makes_the_objects_that_tandem_does(tandem, tmp_path, values):
    def emit(form):
        flags = ("--name=f", "--values", written(tmp_path, values))
        return tandem("up", "-", "--emit", form, *flags, input=FLEET).stdout

    ours = by_name(emit("kubernetes"))
    assert len(ours) > 20
    assert (
        by_name(helm("template", "f", CHART, "--values", written(tmp_path, emit("helm")))) == ours
    )


def test_a_release_keeps_its_keys_and_its_two_gateways_serve_one_conversation(
    tandem, plane, tmp_path
):
    plane.kubectl("create", "namespace", "chart")
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    plane.kubectl("label", "namespace", "chart", *levels)
    with Postgres() as database, Node(tandem, plane, "chart") as node:
        node.kubectl("create", "serviceaccount", "default")
        values = EVERYTHING | {"gateway": {"replicas": 2, "history": database.new_database()}}
        release = ("r", CHART, "--namespace=chart", "--values", written(tmp_path, values))
        plane.helm("install", *release)
        node.kubectl("patch", "secret", "r-keys", "-p", '{"stringData": {"hf-token": "mine"}}')
        keys = node.get("secret", "r-keys")["data"]
        plane.helm("upgrade", *release, "--set", "image=registry.example/tandem:2")
        assert node.get("secret", "r-keys")["data"] == keys and len(set(keys.values())) == 5
        for kind, count in {"pdb": 2, "netpol": 2, "hpa": 1, "deployments": 2}.items():
            assert len(node.get(kind)["items"]) == count

        worker = node.start_worker("r-chat")
        assert worker.server.request("GET", "/v1/models").status_code == 401
        key = base64.b64decode(keys["api-key"]).decode()
        gateways = [node.start_gateway("r-gateway", f"127.0.78.{n}", api_key=key) for n in (1, 2)]
        for gateway in gateways:
            wait_until(lambda gateway=gateway: gateway.request("GET", "/readiness").is_success)
        conversation = gateways[0].client.conversations.create().id
        turn = {
            "model": "chat",
            "input": "Hi",
            "max_output_tokens": 3,
            "conversation": conversation,
        }
        sizes = [one.client.responses.create(**turn).usage.input_tokens for one in gateways * 2]
        assert sizes == sorted(set(sizes))
        assert len(gateways[1].client.conversations.items.list(conversation).data) == 8


def test_the_prometheus_operators_schemas_accept_its_objects(plane, tmp_path):
    if not (schemas := os.environ.get("PROMETHEUS_CRDS")):
        pytest.skip("PROMETHEUS_CRDS does not name a folder with the Prometheus operator's CRDs")
    plane.kubectl("create", "-f", schemas)
    wait_until(
        lambda: (
            {"servicemonitors", "prometheusrules"} <= set(plane.kubectl("api-resources").split())
        )
    )
    values = written(tmp_path, MONITORED | {"gateway": {"tls": True}})
    plane.kubectl(
        "apply", "--validate=strict", "-f-", input=helm("template", "w", CHART, "-f", values)
    )
    listed = json.loads(plane.kubectl("get", "servicemonitors,prometheusrules", "--output=json"))
    assert len(listed["items"]) == 2
