"""The pods of a worker with two ranks, run from the image as its LeaderWorkerSet describes them.

Each pod has its own network, host name, processes and /tmp, and a read-only root.
"""

import contextlib
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import httpx
import pytest
from fleet_fixtures import model
from serve_fixtures import COMPLETIONS, MINIATURE, SHORT, TORRENT
from servers import Endpoint, Server, wait_until

CLONE_NEWNET = 0x40000000
ADDRESSES = ["10.0.0.1", "10.0.0.2"]
NAME = '$(id) "a" `b` : *'
ENTER = """root=$1 user=$2 hosts=$3; hostname "$4"; shift 4
mount --bind -o ro "$root" "$root"
mount --bind "$hosts" "$root/etc/hosts"
for folder in dev sys; do mount --rbind /$folder "$root/$folder"; done
for folder in tmp cache dev/shm; do mount -t tmpfs tmpfs "$root/$folder"; done
mount -t proc proc "$root/proc"
exec chroot --userspec="$user" "$root" setpriv --no-new-privs "$@"
"""


@contextlib.contextmanager
def two_networks():
    """Moves this thread into the first, and yields the command that enters each."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as before, contextlib.ExitStack() as stack:
        assert libc.unshare(CLONE_NEWNET) == 0
        stack.callback(libc.setns, before.fileno(), CLONE_NEWNET)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        far = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; cat"], **pipes)
        stack.enter_context(far).stdout.readline()
        link = f"ip link add name eth0 type veth peer name eth0 netns {far.pid}"
        subprocess.run(link.split(), check=True)
        entries = [[], ["nsenter", "--net", f"--target={far.pid}"]]
        for entry, address in zip(entries, ADDRESSES, strict=True):
            steps = f"address add {address}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
            subprocess.run([*entry, "ip", "-batch", "-"], input=steps, text=True, check=True)
        yield entries


class Group(contextlib.ExitStack):
    """Does the work of the operator, the kubelet and the cluster's DNS for one group."""

    def __init__(self, chroot, manifest, networks, folder):
        super().__init__()
        self._chroot, self._networks, self._folder = chroot, networks, folder
        self._templates = manifest["spec"]["leaderWorkerTemplate"]
        name = manifest["metadata"]["name"]
        self._hosts = [f"{name}-0", f"{name}-0-1"]
        self._domain = f"{name}.team"
        records = [
            f"{address} {host}.{self._domain} {host}\n"
            for address, host in zip(ADDRESSES, self._hosts, strict=True)
        ]
        (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(records))
        self.secret = {"ssh-key": self.new_key("key"), "hf-token": "a token\nof two lines"}
        self.pods = {}

    def new_key(self, name):
        command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"/tmp/{name}"]
        self._chroot(*command)
        return self._chroot("sh", "-c", f"cat /tmp/{name}; rm /tmp/{name}*").stdout

    def start(self, index):
        template = self._templates["workerTemplate" if index else "leaderTemplate"]
        (box,) = template["spec"]["containers"]
        env = {name: self._chroot.env[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME")}
        env["LWS_LEADER_ADDRESS"] = f"{self._hosts[0]}.{self._domain}"
        env["LWS_GROUP_SIZE"] = str(self._templates["size"])
        for variable in box["env"]:
            if "value" in variable:
                env[variable["name"]] = variable["value"]
            elif (key := variable["valueFrom"]["secretKeyRef"]["key"]) in self.secret:
                env[variable["name"]] = self.secret[key]
        words = [*self._networks[index], "unshare", "--mount", "--uts", "--pid", "--kill-child"]
        words += ["sh", "-ec", ENTER, "sh", self._chroot.root, self._chroot.user]
        words += [self._folder / "hosts", self._hosts[index], *box["command"]]
        words += [word.replace("$$", "$") for word in box.get("args", [])]
        with (self._folder / f"{index}.log").open("w") as log:
            pod = subprocess.Popen(words, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.pods[index] = self.enter_context(pod)
        self.callback(lambda: print(self.log(index)))
        self.callback(pod.kill)

    def log(self, index):
        return (self._folder / f"{index}.log").read_text()

    def await_log(self, index, pattern):
        def found():
            assert all(pod.poll() is None for pod in self.pods.values())
            return re.search(pattern, self.log(index))

        wait_until(found)

    def first_process(self, index):
        return int(subprocess.check_output(["pgrep", "--parent", str(self.pods[index].pid)]))

    def rank(self, index):
        """Returns the pid that this machine has for the pod's rank."""
        search = ["pgrep", "--ns", str(self.first_process(index)), "--nslist=pid", "--oldest"]
        return int(subprocess.check_output([*search, "--exact", "tandem"]))

    def delete(self, index):
        os.kill(self.first_process(index), signal.SIGTERM)

    def serve(self):
        """Starts the leader first, so that it has to wait for the other pod."""
        self.start(0)
        self.await_log(0, "waiting for the pod")
        self.start(1)
        self.await_log(0, "ready: serving")
        leader = Endpoint(f"http://{ADDRESSES[0]}:8000")
        leader.connect()
        self.callback(leader.disconnect)
        return leader


@pytest.fixture
def group(tandem, image, tmp_path):
    chroot, _ = image
    shutil.copytree(MINIATURE, chroot.root / "opt/model", dirs_exist_ok=True)
    subprocess.run(["chmod", "--recursive", "a+rX", chroot.root / "opt/model"], check=True)
    fleet = model(source="/opt/model", tp=2, kv_memory="64M", served_model_name=["m", NAME])
    items = json.loads(tandem("up", "-", "--emit=kubernetes", "--json", input=fleet).stdout)[
        "items"
    ]
    (manifest,) = (one for one in items if one["kind"] == "LeaderWorkerSet")
    with two_networks() as networks, Group(chroot, manifest, networks, tmp_path) as group:
        yield group


def test_two_pods_answer_as_one_process_does_and_drain_when_deleted(tandem, group):
    leader = group.serve()
    body = SHORT | {"model": NAME, "max_tokens": 40, "seed": 1, "logprobs": 2}
    with Server(tandem, MINIATURE, "--threads=1", f"--served-model-name={NAME}") as alone:
        expected = alone.request("POST", COMPLETIONS, body).json()["choices"]
    assert leader.request("POST", COMPLETIONS, body).json()["choices"] == expected
    variables = Path(f"/proc/{group.rank(1)}/environ").read_text()
    assert f"HF_TOKEN={group.secret['hf-token']}\0" in variables and "PRIVATE KEY" not in variables

    with httpx.stream("POST", leader.url + COMPLETIONS, json=TORRENT, trust_env=False) as reply:
        group.delete(1)
        group.delete(0)
        with pytest.raises(subprocess.TimeoutExpired):
            group.pods[1].wait(3)  # mpirun would have killed the ranks by now.
        text = reply.read().decode()
    assert text.endswith("data: [DONE]\n\n") and text.count('"length"') == TORRENT["n"]
    assert [pod.wait(60) for pod in group.pods.values()] == [0, 0]


def test_a_lost_rank_ends_the_leader_so_that_the_operator_replaces_the_group(group):
    group.serve()
    os.kill(group.rank(1), signal.SIGKILL)
    assert group.pods[0].wait(60) != 0


def test_a_leader_waits_for_a_pod_with_its_own_key_until_it_is_deleted(group):
    group.start(1)
    group.await_log(1, "Server listening")
    group.secret["ssh-key"] = group.new_key("other")
    group.start(0)
    group.await_log(0, "(?s)waiting for the pod.*Host key verification failed")
    for index in (0, 1):
        group.delete(index)
    assert (group.pods[0].wait(60), group.pods[1].wait(60)) == (143, 0)


def test_a_key_that_is_no_key_is_named(group):
    group.secret["ssh-key"] = "password"
    group.start(1)
    assert group.pods[1].wait(60) == 1 and "Make one with ssh-keygen" in group.log(1)
