"""Does a kubelet's work: runs a Deployment's container as a process, and keeps its pod's record."""

import base64
import contextlib
import itertools
import json
import shutil
from dataclasses import dataclass

from servers import Gateway, Server


@dataclass
class Pod:
    name: str
    address: str
    server: Server
    url: str  # As the gateway should reach it.


class Node(contextlib.ExitStack):
    def __init__(self, tandem, plane, namespace):
        super().__init__()
        self._tandem, self._plane, self._namespace = tandem, plane, namespace
        self._numbers = itertools.count(2)

    def kubectl(self, *words, **options):
        return self._plane.kubectl(f"--namespace={self._namespace}", *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def start_gateway(self, deployment, address="127.0.0.1", **options):
        spec = self.get("deployment", deployment)["spec"]["template"]["spec"]
        (box,) = spec["containers"]
        account = self._plane.folder / f"{self._namespace}-account"
        account.mkdir(exist_ok=True)
        (account / "token").write_text(self.kubectl("create", "token", spec["serviceAccountName"]))
        shutil.copy(self._plane.certificate, account / "ca.crt")
        env = self._environment(box)
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self._plane.port}
        command, *flags = self._arguments(box, env, address)
        assert command == Gateway.COMMAND
        flags.append(f"--service-account-dir={account}")
        gateway = self.enter_context(Gateway(self._tandem, [], *flags, env=env, **options))
        assert gateway.request("GET", box["livenessProbe"]["httpGet"]["path"]).status_code == 200
        return gateway

    def start_worker(self, deployment, ready=True):
        """Each has a loopback address of its own, so all can use the manifest's ports."""
        template = self.get("deployment", deployment)["spec"]["template"]
        (box,) = template["spec"]["containers"]
        name, address = self.create_pod(deployment, template)

        env = self._environment(box)
        command, *words = self._arguments(box, env, address)
        assert command == Server.COMMAND
        server = self.enter_context(Server(self._tandem, *words, env=env))
        ports = {port["name"]: port["containerPort"] for port in box["ports"]}
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            asked = box[probe]["httpGet"]
            assert server.url == f"http://{address}:{ports[asked['port']]}"
            assert server.request("GET", asked["path"]).status_code == 200
        pod = Pod(name, address, server, server.by_grpc.url if "grpc" in ports else server.url)
        self.report(pod, ready)
        return pod

    def create_pod(self, prefix, template):
        """Returns the pod's name, and an address for it."""
        number = next(self._numbers)
        template["metadata"]["name"] = name = f"{prefix}-{number}"
        template["spec"]["nodeName"] = "here"
        self.kubectl("create", "-f-", input={"apiVersion": "v1", "kind": "Pod"} | template)
        return name, f"127.0.77.{number}"

    def report(self, pod, ready):
        status = {"phase": "Running", "podIP": pod.address}
        status["conditions"] = [{"type": "Ready", "status": str(ready)}]
        patch = json.dumps({"status": status})
        self.kubectl("patch", "pod", pod.name, "--subresource=status", f"--patch={patch}")

    def begin_deleting(self, pod):
        self.kubectl("delete", "pod", pod.name, "--wait=false")

    def finish_deleting(self, pod):
        self.kubectl("delete", "pod", pod.name, "--now", "--wait=false")
        self.kubectl("delete", "pod", pod.name, "--force", "--ignore-not-found", check=False)

    def _environment(self, box):
        env = {}
        for variable in box["env"]:
            source = variable.get("valueFrom", {})
            if "fieldRef" in source:
                assert source["fieldRef"]["fieldPath"] == "metadata.namespace"
                env[variable["name"]] = self._namespace
            elif place := source.get("secretKeyRef"):
                value = self.get("secret", place["name"])["data"].get(place["key"])
                assert value or place["optional"]
                env[variable["name"]] = value and base64.b64decode(value).decode()
            else:
                env[variable["name"]] = variable["value"]
        return env

    @staticmethod
    def _arguments(box, env, address):
        words = []
        for word in box["args"]:
            for name, value in env.items():
                word = word.replace(f"$({name})", str(value))
            word = word.replace("--host=0.0.0.0", f"--host={address}")
            words += word.split("=") if word.startswith("--port=") else [word]
        return words
