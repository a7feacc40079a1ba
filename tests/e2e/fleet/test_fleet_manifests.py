"""`tandem up --emit kubernetes`. tests/kubernetes sends the same to a real API server."""

import json
import re

import pytest
import yaml
from fixtures import ROOT
from fleet_fixtures import model, profiles


def emit(tandem, text, *flags, **options):
    return tandem("up", "-", "--emit=kubernetes", *flags, input=text, **options)


def objects(tandem, text, kind, *flags):
    items = json.loads(emit(tandem, text, "--json", *flags).stdout)["items"]
    return {one["metadata"]["name"]: one for one in items if one["kind"] == kind}


def container(workload):
    (box,) = workload["spec"]["template"]["spec"]["containers"]
    return box


@pytest.mark.parametrize(
    "text",
    [
        *("no", "on", "~", "1e3", "0123", "0x1f", "12:30", "2030-01-01"),
        *("a: b #c", "- [é]", "'\"\\", "a\u2028b"),
    ],
)
def test_the_yaml_says_what_the_json_does_whatever_the_names(tandem, text):
    fleet = model(json.dumps(text), source="o/m", served_model_name=text)
    fleet = fleet if text.isprintable() else model(source="o/m", served_model_name=text)
    storage_class = text if text.isprintable() else "on"
    flags = ("--name", "y", "--cache-class", storage_class)
    items = json.loads(emit(tandem, fleet, *flags, "--json").stdout)["items"]
    manifests = emit(tandem, fleet, *flags).stdout
    assert list(yaml.safe_load_all(manifests)) == items
    # Kubernetes reads a plain 1e3 as a number, although PyYAML does not.
    scalars = [event for event in yaml.parse(manifests) if isinstance(event, yaml.ScalarEvent)]
    assert {event.style for event in scalars if event.value == storage_class} == {'"'}
    for one in items:
        assert re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", one["metadata"]["name"])


def test_a_profile_sets_the_replicas_and_a_model_its_resources(tandem):
    fleet = model(source="o/m", cores=64, gpus=2, memory="1500K", served_model_name="$(HF_TOKEN)")
    fleet += profiles(day="{workers = 300}", night="{backend = 'pd', decode = 2}")
    for profile, counts in (("day", [0, 0, 300, 1]), ("night", [2, 1, 0, 1])):
        found = objects(tandem, fleet, "Deployment", "--profile", profile)
        assert [one["spec"]["replicas"] for one in found.values()] == counts
    worker = container(found["tandem-m-http-decode"])
    amounts = {"cpu": "64", "memory": "2Mi", "nvidia.com/gpu": "2"}
    assert worker["resources"] == {"requests": amounts, "limits": amounts}
    assert {"--role=decode", "--served-model-name=$$(HF_TOKEN)"} <= set(worker["args"])


def test_a_worker_with_ranks_is_a_group_of_pods_whose_leader_the_gateway_selects(tandem):
    fleet = model(source="o/m", cores=8, memory="1G", tp=3, served_model_name="$(HF_TOKEN)")
    fleet += profiles(day="{backend = 'grpc', workers = 2}, {tp = 1}", night="{backend = 'pd'}")
    groups = objects(tandem, fleet, "LeaderWorkerSet")
    assert [one["spec"]["replicas"] for one in groups.values()] == [2, 0, 0]
    deployments = objects(tandem, fleet, "Deployment")
    assert list(deployments) == ["tandem-m-http-regular", "tandem-gateway"]
    # The operator makes a Service of the group's name, unless one is already there.
    assert not groups.keys() & objects(tandem, fleet, "Service").keys()

    group = groups["tandem-m-grpc-regular-tp3"]["spec"]["leaderWorkerTemplate"]
    leader, follower = group["leaderTemplate"], group["workerTemplate"]
    words = container(deployments["tandem-gateway"])["args"]
    selector = {tuple(word.split("=")[1:]) for word in words if word.startswith("--selector=")}
    selected = [selector <= pod["metadata"]["labels"].items() for pod in (leader, follower)]
    assert selected == [True, False] and group["size"] == 3
    assert leader["metadata"]["annotations"]["tandem/protocol"] == "grpc"
    (first,), (other,) = leader["spec"]["containers"], follower["spec"]["containers"]
    assert {"--tensor-parallel-size=3", "--served-model-name=$$(HF_TOKEN)"} <= set(first["args"])
    assert first["resources"]["limits"] == {"cpu": "8", "memory": "1024Mi"}
    for key in ("resources", "env", "volumeMounts"):
        assert other[key] == first[key]
    assert "livenessProbe" in first and "livenessProbe" not in other


def test_a_groups_name_leaves_room_for_what_the_operator_adds(tandem):
    fleet = model("m" * 30, source="o/m", tp=2)
    fleet += profiles(a="{backend = 'pd'}, {}, {tp = 3}")
    names = objects(tandem, fleet, "LeaderWorkerSet", "--name", "n" * 30)
    assert len(names) == 4
    for name in names:
        assert re.fullmatch("[a-z][-a-z0-9]{0,62}", f"{name}-1023-{'h' * 10}")


def test_models_whose_names_look_alike_keep_apart_and_share_one_download(tandem):
    names = ["Chat", "chat", "a" * 40 + "1", "a" * 40 + "2"]
    fleet = "".join(model(name, source="o/m") for name in names)
    fleet += profiles(all=", ".join(f"{{model = '{name}'}}" for name in names))
    assert len(objects(tandem, fleet, "Deployment")) == 5
    (job,) = objects(tandem, fleet, "Job").values()
    assert container(job)["args"] == ["pull", "o/m"]


def test_keys_stay_out_of_the_manifests(tandem):
    done = emit(tandem, "[gateway]\napi_key = 'hush'\n", check=False)
    assert done.returncode == 1 and "'api_key', on line 2" in done.stderr and not done.stdout
    hosted = profiles(a="{backend = 'openai', url = 'https://a.example/v1', api_key_env = 'KEY'}")
    done = emit(tandem, hosted, env={"KEY": "hush", "TANDEM_API_KEY": "hush"})
    assert "hush" not in done.stdout and "key: KEY" in done.stdout.replace('"', "")
    assert "PersistentVolumeClaim" not in done.stdout


@pytest.mark.parametrize(
    "setting",
    [
        "history = 'postgresql://ann:hush@db/tandem'",
        "history = 'postgres://ann@db/tandem?password=hush'",
        "history = 'postgresql://db/tandem?sslmode=require&%70assword=hush'",
        "history = 'postgresql://db/tandem?sslpassword=hush'",
        "history = 'postgresql://ann:hush%@db/tandem'",
    ],
)
@pytest.mark.parametrize("table", ["[gateway]\n", model(source="o/m")], ids=["gateway", "model"])
def test_a_databases_password_is_refused_and_not_repeated(tandem, table, setting):
    done = emit(tandem, table + setting, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "postgres-password" in done.stderr and "hush" not in done.stderr


def test_a_token_in_a_models_address_is_refused(tandem):
    for fleet in (model(source="https://a:hush@h/o/m"), model(draft="https://h/o/m?token=hush")):
        done = emit(tandem, fleet, check=False)
        assert (done.returncode, done.stdout) == (1, "") and "hush" not in done.stderr


def test_the_gateway_gets_its_databases_password_from_the_secret(tandem):
    address = "postgresql://ann@db/tandem?sslmode=require"
    fleet = f"[gateway]\nhistory = '{address}'\n"
    gateway = container(objects(tandem, fleet, "Deployment")["tandem-gateway"])
    assert f"--history={address}" in gateway["args"]
    (password,) = (one for one in gateway["env"] if one["name"] == "PGPASSWORD")
    assert password["valueFrom"]["secretKeyRef"]["key"] == "postgres-password"


@pytest.mark.parametrize(
    ("fleet", "cause"),
    [
        ("[gateway]\nhistory = 'sqlite:/data/history'", "is a SQLite file"),
        ("[gateway]\nhistory = 'sqlite:/tmp/history'", "is a SQLite file"),
        (model(record="prompts.jsonl"), "read-only root"),
        (model(cache_dir="/cache/../pages"), "read-only root"),
    ],
)
def test_a_file_that_a_pod_could_not_keep_is_refused(tandem, fleet, cause):
    done = emit(tandem, fleet, check=False)
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


def test_a_worker_may_write_to_its_volumes(tandem):
    assert "--cache-dir=/cache" in emit(tandem, model(cache_dir="/cache", record="/tmp/p")).stdout


def test_what_a_pod_may_lack_is_warned_of(tandem):
    warnings = emit(tandem, model(chat_template="own.jinja")).stderr
    for warning in ("'chat_template', on line 4, is a path", "source of 'm'", "no 'memory'"):
        assert warning in warnings


def test_the_image_has_the_user_that_the_pods_ask_for(tandem):
    (user,) = re.findall(r"(?m)^USER (\d+)", (ROOT / "Containerfile").read_text())
    for one in objects(tandem, model(), "Deployment").values():
        assert one["spec"]["template"]["spec"]["securityContext"]["runAsUser"] == int(user)


def with_values(tandem, tmp_path, values, fleet=None, **options):
    (tmp_path / "values.yaml").write_text(values if isinstance(values, str) else yaml.dump(values))
    fleet = fleet or model(source="o/m", record="/data/prompts")
    return emit(tandem, fleet, "--values", tmp_path / "values.yaml", **options)


def test_workers_need_a_key_and_only_the_fleet_reaches_their_other_ports(tandem):
    worker, gateway = map(container, objects(tandem, model(), "Deployment").values())
    for box, name in ((worker, "TANDEM_API_KEY"), (gateway, "TANDEM_POD_API_KEY")):
        (key,) = (one["valueFrom"]["secretKeyRef"] for one in box["env"] if one["name"] == name)
        assert (key["key"], key["optional"]) == ("worker-api-key", False)
    assert "--from-literal=worker-api-key=" in emit(tandem, model()).stdout
    own, anyone = objects(tandem, model(), "NetworkPolicy")["tandem-workers"]["spec"]["ingress"]
    assert "ports" not in own and list(own["from"][0]) == ["podSelector"]
    assert anyone["ports"] == [{"port": "http"}]


@pytest.mark.parametrize(
    ("settings", "values", "is_required"),
    [
        ("", {}, True),
        ("", {"gateway": {"requireKey": False}}, False),
        ("api_key_file = '/keys'", {"gateway": {"args": ["--queue-size=1"]}}, False),
    ],
)
def test_the_gateway_is_never_open_by_accident(tandem, tmp_path, settings, values, is_required):
    manifests = with_values(tandem, tmp_path, values, f"[gateway]\n{settings}\n{model()}").stdout
    _, gateway = (
        container(one) for one in yaml.safe_load_all(manifests) if one["kind"] == "Deployment"
    )
    (key,) = (one for one in gateway["env"] if one["name"] == "TANDEM_API_KEY")
    assert key["valueFrom"]["secretKeyRef"]["optional"] != is_required
    assert ("--api-key-file=/keys" in gateway["args"]) == bool(settings)


def test_values_add_to_the_files_flags_and_give_way_to_the_commands(tandem, tmp_path):
    (tmp_path / "values.yaml").write_text(
        "image: a\nworkerDefaults: {args: [--max-model-len=64]}\n---\n"
        "pods: {nodeSelector: &shared {x: u, z: u}}\n"
        "workers: {m-http-regular: {args: [--eager], pod: {nodeSelector: {x: v, <<: *shared}}}}\n"
    )
    flags = ("--values", tmp_path / "values.yaml", "--image=b")
    worker, _ = objects(tandem, model(source="o/m", max_num_seqs=3), "Deployment", *flags).values()
    assert container(worker)["image"] == "b"
    assert container(worker)["args"][2:5] == ["--max-model-len=64", "--max-num-seqs=3", "--eager"]
    assert worker["spec"]["template"]["spec"]["nodeSelector"] == {"x": "v", "z": "u"}


def test_the_charts_schema_says_what_its_values_do():
    def schema_of(value):
        if isinstance(value, dict) and value and "requests" not in value:
            members = {name: schema_of(member) for name, member in value.items()}
            return {"type": "object", "additionalProperties": False, "properties": members}
        types = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number"}
        return {"type": types[type(value)]}

    chart = ROOT / "packaging/helm/tandem"
    expected = schema_of(yaml.safe_load((chart / "values.yaml").read_text()) | {"global": {}})
    expected["properties"]["workers"]["additionalProperties"] = {
        "$ref": "#/properties/workerDefaults"
    }
    assert json.loads((chart / "values.schema.json").read_text()) == expected


def test_values_place_scale_and_monitor_the_pods(tandem, tmp_path):
    volume = {"volumes": [{"name": "data", "emptyDir": {}}]}
    volume |= {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    values = {
        "pods": {"nodeSelector": {"on": "no"}, "imagePullSecrets": [{"name": "registry"}]},
        "workers": {
            "m-http-regular": {"maxReplicas": 5, "pod": volume | {"nodeSelector": {"a": "b"}}}
        },
        "gateway": {"replicas": 2, "history": "postgresql://db/tandem"},
        "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
    }
    found = yaml.safe_load_all(with_values(tandem, tmp_path, values).stdout)
    found = {(one["kind"], one["metadata"]["name"].removeprefix("tandem-")): one for one in found}
    worker, gateway = (found["Deployment", name]["spec"] for name in ("m-http-regular", "gateway"))
    (job,) = (one["spec"] for (kind, _), one in found.items() if kind == "Job")
    pods = [one["template"]["spec"] for one in (worker, gateway, job)]
    assert [pod["nodeSelector"] for pod in pods] == [{"a": "b"}, {"on": "no"}, {"on": "no"}]
    assert all(pod["imagePullSecrets"] == [{"name": "registry"}] for pod in pods)
    assert [volume["volumes"][0] in pod["volumes"] for pod in pods] == [True, False, False]
    # Applying a count again would undo the autoscaler's.
    assert "replicas" not in worker and gateway["replicas"] == 2
    assert found["HorizontalPodAutoscaler", "m-http-regular"]["spec"]["maxReplicas"] == 5
    for name, own in (("m-http-regular", worker), ("gateway", gateway)):
        budget = found["PodDisruptionBudget", name]["spec"]["selector"]
        assert budget["matchLabels"] == own["selector"]["matchLabels"]
    files = ROOT / "packaging/helm/tandem/files"
    assert found["PrometheusRule", "alerts"]["spec"] == yaml.safe_load(
        (files / "alerts.yaml").read_text()
    )
    assert (
        found["ConfigMap", "dashboard"]["data"]["tandem.json"]
        == (files / "dashboard.json").read_text()
    )
    assert ("ServiceMonitor", "fleet") in found


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"gateway": {"replicas": 2}}, "several gateways need one history"),
        ({"pods": {"nodeSelectr": {}}}, "no value 'pods.nodeSelectr'"),
        ({"gateway": {"pod": {"nodeSelectr": {}}}}, "no value 'gateway.pod.nodeSelectr'"),
        ({"gateway": {"replicas": "two"}}, "'gateway.replicas' must be a YAML number"),
        ({"workers": {"m": {"replicas": 2}}}, "workers.m has no source"),
        ({"workers": {"m": 2}}, "workers.m"),
        ({"keys": {"create": True}}, "only Helm can make the keys"),
        ({"gateway": {"history": "sqlite:/tmp/a"}}, "no disk of its own"),
        ({"gateway": {"history": "postgresql://u:hush@db/t"}}, "would put a password"),
        ({"workerDefaults": {"history": "odbc:DSN=a;Pwd=hush"}}, "would put a password"),
        ({"workers": {"m": {"maxReplicas": 2}}}, "m-http-regular"),
        ("{image: a},", "line 1: this belongs to no list"),
        ("pods: {<<: 1}", "needs a mapping"),
        ("a: [", "values.yaml, line 1"),
        ("pods: &a {affinity: *a}", "more than 2000 values"),
    ],
)
def test_a_mistake_in_the_values_is_named(tandem, tmp_path, values, cause):
    done = with_values(tandem, tmp_path, values, model(source="o/m"), check=False)
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr


def test_the_chart_has_the_programs_version(tandem):
    chart = yaml.safe_load((ROOT / "packaging/helm/tandem/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == tandem("--version").stdout.split()[1]
