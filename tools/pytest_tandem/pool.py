"""The `tandem up` of a run, which all of its processes find through one folder."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import secrets
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .fleet_file import FleetFile
from .needs import Needs, PlanError
from .processes import Child, end_of, environment

WORKER_FLAGS = {"regular": "--worker-urls", "prefill": "--prefill", "decode": "--decode"}
GATEWAY_START_SECONDS = 120


class PoolError(Exception):
    pass


@dataclass(frozen=True)
class Worker:
    role: str
    url: str  # The URL that a gateway uses.
    http_url: str
    pid: int  # With several ranks, this is rank 0.
    log: Path
    pids: tuple[int, ...]  # One for each rank.


@dataclass(frozen=True)
class Fleet:
    url: str
    log: Path  # The log of the server that answers at `url`.
    model: str  # The name to use in requests.
    backend: str
    workers: list[Worker]

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"


@dataclass(frozen=True)
class Gateway:
    base_url: str  # As in smg, it does not end in /v1.
    log: Path


class Pool:
    def __init__(self, program: str, folder: Path) -> None:
        self.folder = folder
        self.file = folder / "fleet.toml"
        self._named_program = program
        self._announcement = folder / "pool.json"
        self._log = folder / "pool.log"
        self._needs: dict[str, Needs] = {}
        self._supervisor: Child | None = None
        self._gateway: Child | None = None
        self._gateway_words: list[str] = []

    @property
    def _program(self) -> str:
        if self._named_program:
            return self._named_program
        # A project that never gets here may have a module of its own by this name.
        from tandem import find_program

        return find_program()

    def plan(self, file: FleetFile, fetch: bool) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        words = [self._program, "up", "-", "--plan", *(["--fetch"] if fetch else [])]
        text = file.text().encode()
        try:
            done = subprocess.run(
                words, input=text, capture_output=True, env=environment(), cwd=file.folder
            )
        except OSError as error:
            raise PlanError(f"cannot run tandem: {error}. Set TANDEM_BIN.") from None
        if done.returncode != 0:
            raise file.explain(done.stderr.decode(errors="backslashreplace").strip())
        self._needs = file.needs
        # Under pytest-xdist, several processes write the same file while another reads it.
        draft = self.file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(text)
        draft.replace(self.file)

    def start(self, models_folder: Path) -> None:
        """Starts the pool, on the first call only. A failure is reported to each test."""
        if self._supervisor:
            return
        (self.folder / "peer-key").write_text(secrets.token_hex())
        words = [self._program, "up", "-", "--json", "--port=0", f"--log-dir={self.folder}"]
        with self.file.open("rb") as file, self._announcement.open("wb") as output:
            self._supervisor = Child(words, self._log, self._env(), models_folder, file, output)
        self._supervisor.wait_for(lambda: self._announcement.read_bytes().endswith(b"\n"))

    def stop(self) -> None:
        for child in (self._gateway, self._supervisor):
            if child:
                child.stop()

    @contextlib.contextmanager
    def turn(self, needs: Needs) -> Iterator[Fleet]:
        """Tests that need the same workers run together. Any other waits for those to end."""
        with (self.folder / "turn").open("w") as turn:
            # A waiting test holds this second lock, so that later tests cannot starve it.
            with (self.folder / "door").open("w") as door:
                fcntl.flock(door, fcntl.LOCK_EX)
                status = self._ask()
                active = self._needs.get(status["profile"])
                if not (active and active.entry == needs.entry and status["ready"]):
                    fcntl.flock(turn, fcntl.LOCK_EX)
                    status = self._ask({"profile": needs.profile})
                fcntl.flock(turn, fcntl.LOCK_SH)
            workers = [
                Worker(
                    one["role"],
                    one["url"],
                    one["http_url"],
                    one["pid"],
                    Path(one["log"]),
                    tuple(one["pids"]),
                )
                for one in status["workers"]
                if one["active"]
            ]
            url, log = self._front(needs, workers)
            yield Fleet(url, log, needs.served_name, needs.backend, workers)

    def _env(self) -> dict[str, str]:
        return environment(TANDEM_PEER_KEY=(self.folder / "peer-key").read_text())

    def _url(self) -> str:
        if not (announcement := self._announcement.read_text()):
            raise PoolError(f"the pool did not start:\n{end_of(self._log)}")
        return str(json.loads(announcement)["url"])

    def _ask(self, body: dict[str, str] | None = None) -> Any:
        data = json.dumps(body).encode() if body else None
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"{self._url()}/fleet", data) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            message = json.load(error)["error"]["message"]
            log = re.search(r"Its log is (.*)\.$", message)
            raise PoolError(f"{message}\n{end_of(Path(log[1])) if log else ''}") from None
        except OSError as error:
            raise PoolError(f"the pool does not answer ({error}):\n{end_of(self._log)}") from None

    def _front(self, needs: Needs, workers: list[Worker]) -> tuple[str, Path]:
        if needs.backend == "direct" and workers:
            return workers[0].http_url, workers[0].log
        if not needs.gateway_flags:
            return self._url(), self._log
        words = [self._program, "gateway", "--port=0", *needs.gateway_flags]
        words += [f"{WORKER_FLAGS[worker.role]}={worker.url}" for worker in workers]
        env = self._env()
        if needs.backend == "openai":
            words += ["--backend=openai", f"--worker-urls={needs.entry['url']}"]
            env["TANDEM_WORKER_API_KEY"] = env.get(needs.entry.get("api_key_env", ""), "")
        return self._own_gateway(words, env, len(workers) + (needs.backend == "openai"))

    def _own_gateway(self, words: list[str], env: dict[str, str], workers: int) -> tuple[str, Path]:
        """Starts a gateway for the test, or reuses the last one if it has the same flags."""
        if not (self._gateway and self._gateway.running() and words == self._gateway_words):
            if self._gateway:
                self._gateway.stop()
            self._gateway = Child(words, self.folder / f"gateway-{secrets.token_hex(4)}.log", env)
            self._gateway_words = words
        log = self._gateway.log

        def found(pattern: bytes) -> list[bytes]:
            return re.findall(pattern, log.read_bytes())

        def is_ready() -> bool:
            return len(found(rb"listening on \S+;|worker \S+ is ready")) > workers

        if not self._gateway.wait_for(is_ready, GATEWAY_START_SECONDS):
            self._gateway.stop()
            raise PoolError(f"the test's gateway did not start:\n{end_of(log)}")
        return found(rb"listening on (\S+);")[0].decode(), log
