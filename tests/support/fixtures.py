"""The pytest fixtures that tests/e2e and tests/reference share."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# No server that a test starts may keep its history in the developer's home.
STATE_FOLDER = tempfile.TemporaryDirectory(prefix="tandem-state-")
os.environ["XDG_STATE_HOME"] = STATE_FOLDER.name
# Nor may it find the models of the developer's Ollama.
os.environ["OLLAMA_MODELS"] = STATE_FOLDER.name


class Tandem:
    """Runs the built program. `env` adds to the environment, and a None in it removes a name."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *args, input="", env=None, check=True, timeout=600, cwd=None):
        done = subprocess.run(
            [self.path, *map(str, args)],
            input=input.encode() if isinstance(input, str) else input,
            env=self.environment(env),
            cwd=cwd,
            capture_output=True,
            timeout=timeout,
            check=False,
        )
        # Decoded here, because subprocess's text mode would turn every CR into LF.
        done.stdout = done.stdout.decode()
        done.stderr = done.stderr.decode(errors="backslashreplace")
        assert done.returncode >= 0, f"signal {-done.returncode}: {done.stderr}"
        if check:
            assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
        return done

    @staticmethod
    def environment(changes):
        merged = {**os.environ, **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}


@pytest.fixture(scope="session")
def tandem():
    path = Path(os.environ.get("TANDEM_BIN", ROOT / "build/bin/tandem")).resolve()
    if not path.is_file():
        pytest.exit(f"{path} does not exist. Run `make build`, or set TANDEM_BIN.", returncode=1)
    return Tandem(path)


@pytest.fixture(scope="session")
def shared():
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip(f"{path} is not beside the checkout")
    return path


@pytest.fixture(scope="session")
def hub_model(tandem):
    """hub_model(id) is the path of a real model. It skips only if the hub does not supply it."""

    @functools.cache
    def pull(model):
        return tandem("pull", model, "--json", check=False, timeout=3600)

    def path_of(model):
        done = pull(model)
        if done.returncode != 0 and "cannot download" in done.stderr:
            pytest.skip(done.stderr.strip().splitlines()[-1])
        assert done.returncode == 0, done.stderr
        return Path(json.loads(done.stdout)["path"])

    return path_of
