"""The manifests and the gateway's discovery, against a real API server."""

import os

import pytest
from fixtures import ROOT
from node import Node, Pod
from servers import free_port, wait_until
from traffic import Traffic

FLEET = f"""
[models.m]
source = "{ROOT}/tests/data/miniatures/llama"
threads = 1
cores = 1
memory = "256M"

[models."Hub model, v2"]
source = "HuggingFaceTB/SmolLM2-135M-Instruct"
gpus = 1
memory = "1G"

[[profiles]]
name = "plain"
serve = [{{ workers = 2 }}, {{ backend = "grpc" }}]

[[profiles]]
name = "split"
serve = [{{ backend = "pd" }}, {{ model = "Hub model, v2" }}]
"""
HTTP, GRPC = "f-m-http-regular", "f-m-grpc-regular"
KEYS = {"api-key": "client", "admin-api-key": "admin", "worker-api-key": "w", "peer-key": "p"}


@pytest.fixture
def apply(tandem, plane, request):
    """apply(*flags) sends the manifests to a namespace of the test's own, and gives a Node."""
    namespace = request.node.name.replace("_", "-")[:50].strip("-")
    plane.kubectl("create", "namespace", namespace)
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    plane.kubectl("label", "namespace", namespace, *levels)
    with Node(tandem, plane, namespace) as node:
        node.kubectl("create", "serviceaccount", "default")
        keys = [f"--from-literal={name}={key}" for name, key in KEYS.items()]
        node.kubectl("create", "secret", "generic", "f-keys", *keys)

        def send(*flags, fleet=FLEET):
            manifests = tandem("up", "-", "--emit=kubernetes", "--name=f", *flags, input=fleet)
            node.kubectl("apply", "--validate=strict", "-f-", input=manifests.stdout)
            return node

        yield send


def start_gateway(node):
    gateway = node.start_gateway("f-gateway", api_key="client")
    gateway.headers = {"Authorization": "Bearer client"}
    wait_until(lambda: gateway.count("discovery_watching") == 3)
    return gateway


def await_routes(gateway, *pods):
    def routes():
        listed = gateway.request("GET", "/workers", headers={"Authorization": "Bearer admin"})
        return {(one["url"], one["status"]) for one in listed.json()["workers"]}

    wait_until(lambda: routes() == {(pod.url, "ready") for pod in pods})


def await_use(pod):
    wait_until(lambda: pod.server.metric("vllm:generation_tokens_total") > 0)


def test_the_manifests_are_accepted_and_another_profiles_replace_them(apply):
    def replicas(node):
        return sorted(one["spec"]["replicas"] for one in node.get("deployments")["items"])

    node = apply()
    assert replicas(node) == [0, 0, 0, 1, 1, 2]
    assert replicas(apply("--profile=split", "--json")) == [0, 0, 1, 1, 1, 1]
    assert len(node.get("services")["items"]) == 6
    (job,) = node.get("jobs")["items"]
    (pull,) = job["spec"]["template"]["spec"]["containers"]
    assert pull["args"] == ["pull", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    apply("--image=registry.example/tandem:2")
    assert len(node.get("jobs")["items"]) == 2


def test_the_service_account_may_follow_its_own_pods_and_nothing_else(apply):
    node = apply()
    token = node.kubectl("create", "token", "f-gateway")

    def may(question):
        return node.kubectl("auth", "can-i", *question.split(), token=token, check=False) == "yes\n"

    assert may("list pods") and may("watch pods")
    others = ["get secrets", "list secrets", "create pods", "delete pods", "patch pods"]
    others += ["list pods --all-namespaces", "list pods --namespace=default", "list services"]
    assert not list(filter(may, others))


def test_pods_come_and_go_under_load_and_the_api_server_restarts(plane, apply):
    node = apply()
    first = node.start_worker(HTTP)
    gateway = start_gateway(node)
    await_routes(gateway, first)
    with Traffic(gateway) as traffic:
        unready = node.start_worker(HTTP, ready=False)
        by_grpc = node.start_worker(GRPC)
        await_routes(gateway, first, by_grpc)
        node.report(unready, ready=True)
        await_routes(gateway, first, by_grpc, unready)
        for pod in (by_grpc, unready):
            await_use(pod)

        node.report(unready, ready=False)
        node.begin_deleting(first)
        await_routes(gateway, by_grpc)
        first.server.stop()
        node.finish_deleting(first)

        # A node dies, and the API server learns of it later.
        crashing = node.start_worker(HTTP)
        await_use(crashing)
        crashing.server.kill()
        traffic.await_answers()
        node.finish_deleting(crashing)
        await_routes(gateway, by_grpc)

        plane.kill("kube-apiserver")
        wait_until(lambda: gateway.count("discovery_watching") == 0)
        traffic.await_answers()
        plane.start_api_server()
        second = node.start_worker(HTTP)
        await_routes(gateway, by_grpc, second)

        # These changes are made where the gateway cannot hear of them, and the next server knows
        # nothing of the version at which the gateway stopped.
        lists = gateway.count("discovery_lists_total")
        plane.kill("kube-apiserver")
        plane.start_api_server(free_port())
        third = node.start_worker(HTTP)
        node.finish_deleting(by_grpc)
        plane.kill("kube-apiserver")
        plane.start_api_server()
        await_routes(gateway, second, third)
        assert gateway.count("discovery_lists_total") > lists
        await_use(third)
    print(f"{traffic.answers} requests, {gateway.count('retries_total'):.0f} retries, none failed")


def test_the_operators_schema_accepts_a_group_and_the_gateway_finds_only_its_leader(plane, apply):
    if not (schema := os.environ.get("LWS_CRD")):
        pytest.skip("LWS_CRD does not name a file with the LeaderWorkerSet operator's CRD")
    plane.kubectl("create", "-f", schema)
    wait_until(lambda: "leaderworkersets" in plane.kubectl("api-resources"))
    fleet = FLEET + "[[profiles]]\nname = 'ranks'\nserve = [{ tp = 3, workers = 2 }]\n"
    name = f"{HTTP}-tp3"
    assert apply(fleet=fleet).get("leaderworkerset", name)["spec"]["replicas"] == 0
    node = apply("--profile=ranks", fleet=fleet)
    group = node.get("leaderworkerset", name)["spec"]
    assert group["replicas"] == 2

    gateway = start_gateway(node)
    # Admission checks each pod against the restricted level. tests/dist runs their containers.
    for template in ("workerTemplate", "leaderTemplate"):
        pod = Pod(*node.create_pod(name, group["leaderWorkerTemplate"][template]), None, None)
        node.report(pod, ready=True)

    def found():
        listed = gateway.request("GET", "/workers", headers={"Authorization": "Bearer admin"})
        return [one["url"] for one in listed.json()["workers"]]

    assert wait_until(found) == [f"http://{pod.address}:8000"]


def test_pods_take_the_roles_of_their_labels(apply):
    node = apply("--profile=split")
    gateway = start_gateway(node)
    prefill, decode = (node.start_worker(f"f-m-http-{role}") for role in ("prefill", "decode"))
    await_routes(gateway, prefill, decode)
    with Traffic(gateway):
        assert prefill.server.metric("tandem:pages_sent_total") > 0
        assert decode.server.metric("tandem:pages_received_total") > 0
