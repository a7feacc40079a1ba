"""A real PostgreSQL server, on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from servers import free_port, wait_until


class Postgres:
    def __enter__(self):
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
        if not found[0]:
            pytest.skip("PostgreSQL is not installed")
        self._programs = Path(found[0]).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="tandem-postgres-"))
        # It refuses to run as root.
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self._folder, "nobody")
        self.port = free_port()
        self._databases = 0
        self._run("initdb", "-D", self._folder, "-U", "tandem", "-A", "trust", "-E", "UTF8", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *words, check=True):
        command = [self._programs / program, *map(str, words)]
        return subprocess.run(command, capture_output=True, check=check, cwd="/", **self._user)

    def start(self):
        command = [self._programs / "postgres", "-D", self._folder, "-k", "", "-h", "127.0.0.1"]
        self._process = subprocess.Popen(
            [*command, "-p", str(self.port)], stderr=subprocess.DEVNULL, cwd="/", **self._user
        )
        wait_until(
            lambda: self._run("pg_isready", "-d", self.url("postgres"), check=False).returncode == 0
        )

    def stop(self):
        """Stops the server as a crash would."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, database):
        return f"postgresql://tandem@127.0.0.1:{self.port}/{database}"

    def sql(self, url, statement):
        return self._run("psql", "-At", "-d", url, "-c", statement).stdout.decode().strip()

    def new_database(self):
        self._databases += 1
        self.sql(self.url("postgres"), f"CREATE DATABASE test{self._databases}")
        return self.url(f"test{self._databases}")
