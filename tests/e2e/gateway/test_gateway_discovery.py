"""Following pods, against a scripted API server. tests/kubernetes has a real one."""

import contextlib

import pytest
from mock_api_server import MockApiServer, pod
from serve_fixtures import COMPLETIONS, SHORT, make_certificate
from servers import Gateway, wait_until
from stand_ins import StandIn


@pytest.fixture
def api(tmp_path):
    with MockApiServer(tmp_path) as api:
        yield api


@pytest.fixture
def workers():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(StandIn()) for _ in range(3)]


@pytest.fixture
def follow(tandem, api):
    def make(*flags, env=None):
        own = ("--service-discovery", "--service-account-dir", api.folder)
        flags = flags or ("--selector", "app=chat")
        return Gateway(tandem, [], *own, *flags, env=api.env | (env or {}))

    return make


def listed(gateway):
    return gateway.request("GET", "/workers").json()["workers"]


def await_routes(gateway, *workers):
    wanted = {(worker.url, "ready") for worker in workers}
    wait_until(lambda: {(one["url"], one["status"]) for one in listed(gateway)} == wanted)


def await_watch(gateway, number=1):
    wait_until(lambda: gateway.count("discovery_watches_total") >= number)


@pytest.mark.parametrize(
    "change",
    [
        {"ready": False},
        {"ready": "Unknown"},
        {"phase": "Succeeded"},
        {"deletionTimestamp": "2030-01-01T00:00:00Z"},
    ],
)
def test_only_pods_that_are_ready_and_staying_get_requests(api, workers, follow, change):
    a, b, c = workers
    api.put(pod(a, "a"))
    api.put(pod(b, "b", **change))
    api.put(pod(c, "c", labels={"app": "other"}))
    with follow(env={"TANDEM_POD_API_KEY": "key"}) as gateway:
        await_routes(gateway, a)
        await_watch(gateway)
        api.put(pod(b, "b"))
        api.put(pod(a, "a", **change))
        await_routes(gateway, b)
        assert gateway.request("POST", COMPLETIONS, SHORT).json() == {"from": b.url}
        assert b.calls[0].headers["Authorization"] == "Bearer key"
        api.put(pod(b, "b"), "DELETED")
        await_routes(gateway)
        assert (gateway.count("discovery_lists_total"), c.checks) == (1, 0)


def test_a_long_list_comes_in_pages_and_starts_again_if_it_expires(api, workers, follow):
    for number in range(250):
        api.put(pod(workers[number % 2], f"p{number}", ready=number in (0, 249)))
    expiries = iter([410])
    api.refusal = lambda query: "continue" in query and next(expiries, None)
    with follow("--selector", "app=chat", "--service-discovery-namespace", "team") as gateway:
        await_routes(gateway, *workers[:2])
        pages = [call.get("continue") for call in api.calls[:5]]
        assert pages == [None, "at 100", None, "at 100", "at 200"]
        assert all(call["path"].startswith("/api/v1/namespaces/team/pods?") for call in api.calls)


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_watch_goes_on_from_its_bookmark_with_the_newest_token(api, workers, follow, cleanly):
    with follow() as gateway:
        await_watch(gateway)
        api.put(pod(workers[0], "a"), "ADDED")
        await_routes(gateway, workers[0])
        api.tell({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "77"}}})
        api.set_token("second")
        api.end_watches(cleanly)
        await_watch(gateway, 2)
        assert [call.get("resourceVersion") for call in api.calls] == [None, "1", "77"]
        assert [one["status"] for one in listed(gateway)] == ["ready"]


@pytest.mark.parametrize("loss", ["status", "event", "garbage"])
def test_after_losing_its_place_it_lists_again_and_finds_what_it_missed(api, workers, follow, loss):
    a, b, c = workers
    api.put(pod(a, "a"))
    api.put(pod(b, "b"))
    with follow() as gateway:
        await_routes(gateway, a, b)
        await_watch(gateway)
        kept = next(one["id"] for one in listed(gateway) if one["url"] == b.url)
        api.put(pod(a, "a"), "DELETED", heard=False)
        api.put(pod(c, "c"), heard=False)
        if loss == "status":
            api.refusal = lambda query: query.get("resourceVersion") == "3" and 410
            api.end_watches()
        else:
            api.tell(
                {"type": "ERROR", "object": {"code": 410}} if loss == "event" else b"<html></html>"
            )
        await_routes(gateway, b, c)
        assert gateway.count("discovery_lists_total") == 2
        assert kept in [one["id"] for one in listed(gateway)]


@pytest.mark.parametrize("refused", ["limit", "watch"])
def test_a_busy_api_server_gets_the_pause_that_it_asks_for(api, follow, refused):
    statuses = iter([429])
    api.refusal = lambda query: refused in query and next(statuses, None)
    with follow() as gateway:
        await_watch(gateway)
        first, second = (call["time"] for call in api.calls if refused in call)
        assert second - first >= 2


def test_an_error_event_gets_the_pause_that_it_asks_for(api, follow):
    with follow() as gateway:
        await_watch(gateway)
        api.tell({"type": "ERROR", "object": {"code": 429, "details": {"retryAfterSeconds": 2}}})
        await_watch(gateway, 2)
        assert api.calls[2]["time"] - api.calls[1]["time"] >= 2


def test_known_pods_serve_while_it_is_refused_and_the_log_names_the_cure(api, workers, follow):
    api.put(pod(workers[0], "a"))
    with follow() as gateway:
        await_routes(gateway, workers[0])
        await_watch(gateway)
        api.refusal = lambda query: 403
        api.end_watches()
        wait_until(lambda: len(api.calls) > 5)
        assert gateway.log().count("Let the service account list and watch pods") == 1
        assert gateway.count("discovery_watching") == 0
        assert gateway.request("POST", COMPLETIONS, SHORT).status_code == 200
        api.refusal = lambda query: None
        gateway.await_log("following app=chat again")


def test_an_api_server_with_another_certificate_gets_no_token(api, follow, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "ca.crt").write_bytes(make_certificate(tmp_path / "other")[0].read_bytes())
    with follow() as gateway:
        gateway.await_log("cannot follow app=chat .*certificate")
        assert not api.calls


def test_selectors_give_roles_and_a_pod_may_hold_several_workers(api, workers, follow):
    ports = ", ".join(worker.url.rpartition(":")[2] for worker in workers[1:])
    api.put(pod(workers[0], "p", labels={"app": "chat", "role": "p"}))
    api.put(pod(workers[1], "d", labels={"role": "d"}, annotations={"smg.ai/worker-ports": ports}))
    with follow(
        "--prefill-selector", "app=chat", "role=p", "--decode-selector", "role=d"
    ) as gateway:
        await_routes(gateway, *workers)
        roles = {one["url"]: one["worker_type"] for one in listed(gateway)}
        assert [roles[worker.url] for worker in workers] == ["prefill", "decode", "decode"]


@pytest.mark.parametrize("annotation", ["smg.ai/worker-ports", "tandem/protocol"])
def test_a_bad_annotation_leaves_out_its_pod_alone(api, workers, follow, annotation):
    api.put(pod(workers[0], "bad", annotations={annotation: "8x\nerror: forged"}))
    api.put(pod(workers[1], "good"))
    with follow() as gateway:
        await_routes(gateway, workers[1])
        assert f"pod bad is left out: its {annotation}" in gateway.log()
        assert "\nerror: forged" not in gateway.log()


@pytest.mark.parametrize(
    ("flags", "inside", "cause"),
    [
        ("--service-discovery", True, "needs the pods' labels"),
        ("--selector a=b", True, "need --service-discovery"),
        ("--service-discovery --selector chat", True, "takes labels such as"),
        ("--service-discovery --selector a=b", False, "needs KUBERNETES_SERVICE_HOST"),
        ("--service-discovery --selector a=b --service-account-dir none", True, "no none/token"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(tandem, api, flags, inside, cause):
    env = api.env if inside else dict.fromkeys(api.env)
    done = tandem("gateway", "--port=0", *flags.split(), env=env, check=False)
    assert done.returncode != 0 and cause in done.stderr


def test_a_model_whose_pods_are_starting_or_gone_gets_503(api, workers, follow):
    a, b, _ = workers
    b.models = ["late"]
    api.put(pod(a, "a"))
    api.put(pod(b, "b", ready=False))
    with follow() as gateway:

        def status_of(model):
            return gateway.request("POST", COMPLETIONS, SHORT | {"model": model}).status_code

        await_routes(gateway, a)
        await_watch(gateway)
        assert status_of("late") == 503
        api.put(pod(b, "b"))
        await_routes(gateway, a, b)
        api.put(pod(b, "b"), "DELETED")
        await_routes(gateway, a)
        assert (status_of("late"), status_of("absent")) == (503, 404)
