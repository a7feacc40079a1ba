"""What the tests of `tandem up` share."""

import contextlib
import json
import os
from pathlib import Path

from serve_fixtures import MINIATURE


def model(name="m", **settings):
    settings = {"source": str(MINIATURE), "threads": 1} | settings
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    return "\n".join([f"[models.{name}]", *lines, ""])


def profiles(**entries):
    return "".join(
        f'[[profiles]]\nname = "{name}"\nserve = [{serve}]\n' for name, serve in entries.items()
    )


def write_fleet(folder, *parts):
    file = folder / "fleet.toml"
    file.write_text("".join(parts))
    return file


def machine(tandem):
    return json.loads(tandem("doctor", "--json").stdout)


def with_nvidia_smi(folder, script):
    """An environment in which nvidia-smi is this shell script."""
    tool = folder / "nvidia-smi"
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": None}


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace").split("\0")
    return dict(entry.partition("=")[::2] for entry in entries)


def processes_with(name, value):
    """The living ones that have inherited this variable."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if environment_of(folder.name).get(name) == str(value):
                found.append(int(folder.name))
    return found
