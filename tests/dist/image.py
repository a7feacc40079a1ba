"""The container image, made in a chroot by following the Containerfile."""

import json
import re
import shlex
import shutil
import tarfile

from chroots import Chroot
from fixtures import ROOT


def build_image(folder):
    """Returns the chroot, and the image's entry point."""
    text = (ROOT / "Containerfile").read_text().replace("\\\n", "")
    (start, *steps, last) = re.findall(r"^([A-Z]+) (.*)", text, re.M)
    chroot = Chroot(int(re.fullmatch(r".*/debian:(\d+)-slim", start[1])[1]), folder)
    for verb, rest in steps:
        if verb == "RUN":
            chroot("sh", "-c", rest)
        elif verb == "ADD":
            pattern, place = rest.split()
            with tarfile.open(*ROOT.glob(pattern)) as archive:
                archive.extractall(chroot.root / place.lstrip("/"), filter="tar")
        elif verb == "COPY":
            file, place = rest.split()
            assert f"!{file}" in (ROOT / ".dockerignore").read_text().split()
            shutil.copy(ROOT / file, chroot.root / place.lstrip("/"))
        elif verb == "ENV":
            chroot.env |= dict(pair.split("=") for pair in shlex.split(rest))
        else:
            assert verb == "USER"
            chroot.user, chroot.env["HOME"] = rest, "/"
    return chroot, json.loads(last[1])
