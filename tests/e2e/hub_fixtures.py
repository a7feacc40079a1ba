"""A mock hub that holds a tiny model, and a user who has an empty cache and no other hub."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_checkpoints as tiny
from mock_hub import REPO, MockHub

FILES = tiny.llama_folder()
WEIGHTS = FILES["model.safetensors"]


class HubUser:
    def __init__(self, tandem, home, endpoint):
        self.tandem = tandem
        self.home = home
        self.repo_folder = home / "hub/models--owner--tiny"
        inherited = ("HF_", "HUGGING", "TRANSFORMERS_", "SSL_CERT_", "TANDEM_LOG")
        self.env = {
            name: None
            for name in os.environ
            if name.startswith(inherited) or name.upper().endswith(("_PROXY", "_CA_BUNDLE"))
        }
        self.env |= {"HF_HOME": home, "HF_ENDPOINT": endpoint}

    def run(self, *args, input="", check=True, **env):
        return self.tandem(*args, input=input, env=self.env | env, check=check, timeout=120)

    def pull(self, model=REPO, **env):
        return Path(json.loads(self.run("pull", model, "--json", **env).stdout)["path"])

    def refusal(self, model=REPO, **env):
        """The one line of a pull that has to fail."""
        done = self.run("pull", model, check=False, **env)
        assert (done.returncode, done.stdout) == (1, "")
        message = done.stderr[done.stderr.index("error: ") :]
        assert message.count("\n") == 1
        return message

    def start_pull(self):
        return subprocess.Popen(
            [self.tandem.path, "pull", REPO],
            env=self.tandem.environment(self.env),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def python(self, code, **env):
        """What `code` prints, with huggingface_hub as `hf`. It reads its settings on import."""
        env = self.env | {"HF_HUB_DISABLE_TELEMETRY": 1, "HF_HUB_DISABLE_XET": 1} | env
        return subprocess.run(
            [sys.executable, "-c", f"import huggingface_hub as hf\n{code}"],
            env=self.tandem.environment(env),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=120,
        ).stdout.strip()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def hub():
    hub = MockHub()
    hub.publish(FILES)
    yield hub
    hub.close()


@pytest.fixture
def user(tandem, hub, tmp_path):
    return HubUser(tandem, tmp_path / "hf", hub.url)
