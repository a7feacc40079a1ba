"""A real kube-apiserver and etcd on loopback. There is no scheduler, controller or kubelet."""

import contextlib
import json
import os
import secrets
import ssl
import subprocess

import httpx
from servers import free_port, wait_until


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.certificate = folder / "apiserver.crt"
        self.admin_token = secrets.token_hex()
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._processes = {}

    def __enter__(self):
        (self.folder / "users.csv").write_text(f"{self.admin_token},admin,1,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "accounts.key"], check=True)
        with contextlib.ExitStack() as stack:
            stack.push(self)
            self._start(
                "etcd",
                f"--data-dir={self.folder}/etcd-data",
                f"--listen-client-urls={self._etcd_url}",
                f"--advertise-client-urls={self._etcd_url}",
                f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            )
            self.start_api_server()
            stack.pop_all()
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self.kill(name)

    def start_api_server(self, port=None):
        """On another `port` it is there for kubectl, and lost to the gateway."""
        self._url = f"https://127.0.0.1:{port or self.port}"
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--cert-dir={self.folder}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port or self.port}",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.folder}/users.csv",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder}/accounts.key",
            f"--service-account-signing-key-file={self.folder}/accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
        )
        wait_until(self._is_ready, timeout=300)

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def kubectl(self, *words, input=None, token=None, check=True):
        """Warnings are errors, so a manifest that strains a pod security level fails."""
        login = [f"--server={self._url}", f"--token={token or self.admin_token}"]
        login += [f"--certificate-authority={self.certificate}", "--kubeconfig=/dev/null"]
        done = subprocess.run(
            ["kubectl", *login, f"--cache-dir={self.folder}/cache", "--warnings-as-errors", *words],
            input=json.dumps(input) if isinstance(input, dict) else input,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def helm(self, *words):
        login = [f"--kube-apiserver={self._url}", f"--kube-token={self.admin_token}"]
        login += [f"--kube-ca-file={self.certificate}"]
        done = subprocess.run(
            ["helm", *login, *map(str, words)],
            env={"PATH": os.environ["PATH"], "HOME": self.folder},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0 and not done.stderr, done.stderr
        return done.stdout

    def _start(self, *words):
        with (self.folder / f"{words[0]}.log").open("ab") as log:
            self._processes[words[0]] = subprocess.Popen(words, stdout=log, stderr=log)

    def _is_ready(self):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-4000:]
        with contextlib.suppress(OSError, httpx.TransportError):
            return httpx.get(
                f"{self._url}/readyz",
                headers={"Authorization": f"Bearer {self.admin_token}"},
                verify=ssl.create_default_context(cafile=self.certificate),
                trust_env=False,
            ).is_success
