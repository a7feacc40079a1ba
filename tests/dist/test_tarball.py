"""The tarball, here and on systems that have nothing else."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from chroots import MODEL, QUESTION, Chroot
from fixtures import ROOT, Tandem
from servers import Server

MINIATURES = ROOT / "tests/data/miniatures"


def test_both_files_are_under_40_mb(tarball, wheel):
    assert max(tarball.stat().st_size, wheel.stat().st_size) < 40e6


def test_it_needs_nothing_but_glibc_2_28(unpacked):
    libraries = list(unpacked.glob("lib/tandem/*"))
    files = [unpacked / "bin/tandem", *libraries]
    headers = subprocess.check_output(["objdump", "--private-headers", *files], text=True)
    outside = set(re.findall(r"NEEDED +(\S+)", headers)) - {file.name for file in libraries}
    assert {name.partition(".")[0] for name in outside if not name.startswith("ld-")} <= {
        *("libc", "libm", "libdl", "librt", "libpthread", "libresolv")
    }
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
    assert not [file for file in files if b"tandem/environments" in file.read_bytes()]


def test_it_carries_licences_a_man_page_completions_and_the_markdown_parser(unpacked, portable):
    licences = unpacked / "share/doc/tandem/licenses"
    listed = re.findall(r"^(\S+) \d\S*: ", (licences / "README").read_text(), re.M)
    assert {"openssl", "libgrpc", "libstdcxx", "libexif", "libboost-headers"} < set(listed)
    assert all(any((licences / name).iterdir()) for name in listed if name != "libsqlite")
    assert (unpacked / "share/man/man1/tandem.1").read_text() == portable("man").stdout
    assert (unpacked / "share/bash-completion/completions/tandem").stat().st_size > 0
    with Server(portable, MINIATURES / "llama") as server:
        assert "Christopher Jeffrey" in server.request("GET", "/console/marked.js").text


def packs_of(program):
    return {
        one["name"]: one["state"] for one in json.loads(program("doctor", "--json").stdout)["packs"]
    }


@pytest.mark.parametrize("model", ["llama", "gemma4-moe", "granite4", "qwen35", MODEL])
def test_every_pack_gives_the_bits_of_the_native_build(tandem, portable, hub_model, model):
    path = hub_model(model) if model == MODEL else MINIATURES / model
    packs = packs_of(portable)
    assert packs == {name: state for name, state in packs_of(tandem).items() if name != "cuda"}
    command = ["run", path, QUESTION, "--raw", "-n", 16, "--seed", 1, "--json"]
    native = json.loads(tandem(*command).stdout)
    working = [name for name, state in packs.items() if state in ("active", "available")]
    assert native["pack"] in working and "portable" in working
    for pack in working:
        answer = json.loads(portable(*command, "--pack", pack).stdout)
        assert (answer["pack"], answer["logprobs"]) == (pack, native["logprobs"])


def expect_a_chat(chroot, program):
    with Server(Tandem(program), MODEL, launcher=chroot.launcher) as server:
        assert chroot.root.samefile(f"/proc/{server.process.pid}/root")
        messages = [{"role": "user", "content": QUESTION}]
        reply = server.client.chat.completions.create(model=MODEL, messages=messages, temperature=0)
    assert "Paris" in reply.choices[0].message.content


@pytest.mark.parametrize(
    ("version", "bundle"),
    [(11, "etc/ssl/certs/ca-certificates.crt"), (13, "etc/pki/tls/certs/ca-bundle.crt")],
)
def test_a_bare_system_downloads_a_model_and_serves_a_chat(
    unpacked, hub_model, tmp_path, version, bundle
):
    hub_model(MODEL)
    chroot = Chroot(version, tmp_path)
    shutil.copytree(unpacked, chroot.root / "opt/tandem")
    refused = chroot("/opt/tandem/bin/tandem", "pull", MODEL, check=False)
    assert refused.returncode == 1 and "SSL_CERT_FILE" in refused.stderr
    chroot.trust(bundle)
    expect_a_chat(chroot, "/opt/tandem/bin/tandem")


def test_the_steps_of_the_containerfile_make_a_server(hub_model, image):
    hub_model(MODEL)
    chroot, entry_point = image
    chroot.trust("etc/ssl/certs/ca-certificates.crt")
    expect_a_chat(chroot, *entry_point)
    assert (chroot.root / "cache/huggingface").stat().st_uid == 65532


@pytest.mark.parametrize(
    "name",
    [
        "worker/test_serve_http.py",
        "worker/test_grpc.py",
        "cli/test_serve_line.py",
        "cli/test_chat.py",
    ],
)
def test_its_newer_libraries_pass_the_native_builds_tests(portable, name):
    env = portable.environment({"TANDEM_BIN": portable.path})
    command = [sys.executable, "-m", "pytest", "--exitfirst", f"tests/e2e/{name}"]
    subprocess.run(command, cwd=ROOT, env=env, check=True)
