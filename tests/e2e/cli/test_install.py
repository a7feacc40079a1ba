"""What `cmake --install` and the Debian package deliver works outside the checkout."""

import json
import re
import shlex
import string
import subprocess
import sys

import pytest
import tiny_checkpoints as tiny
from fixtures import ROOT, Tandem
from hub_fixtures import FILES
from mock_hub import REPO
from serve_fixtures import MINIATURE
from servers import Server


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def build(tandem):
    return tandem.path.parents[1]


@pytest.fixture(scope="module")
def deb(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("tandem_*.deb")
    return package


@pytest.fixture(params=["cmake --install", "deb"])
def prefix(request, build, tmp_path):
    if request.param == "deb":
        output_of("dpkg-deb", "--extract", request.getfixturevalue("deb"), tmp_path)
        return tmp_path / "usr"
    output_of("cmake", "--install", build, "--prefix", tmp_path / "first place")
    return (tmp_path / "first place").rename(tmp_path / "moved since")


def active_pack(program, **options):
    packs = json.loads(program("doctor", "--json", **options).stdout)["packs"]
    (name,) = (pack["name"] for pack in packs if pack["state"] == "active")
    return name


def test_the_installed_program_answers_with_its_own_vector_pack(tandem, prefix, tmp_path):
    best = active_pack(tandem)
    if best == "portable":
        pytest.skip("this CPU runs no vector pack")
    installed = Tandem(prefix / "bin/tandem")
    options = {"cwd": tmp_path, "env": {"TANDEM_PACK_PATH": None}}
    model = tiny.write_files(tmp_path / "model", FILES)
    command = ("run", model, "--raw", "-p", "hello", "-n", "8", "--json")

    answer = json.loads(installed(*command, **options).stdout)
    assert (answer["pack"], active_pack(installed, **options)) == (best, best)
    assert answer["logprobs"] == json.loads(tandem(*command).stdout)["logprobs"]
    # Were it using the checkout's packs, this would make no difference.
    (prefix / f"lib/tandem/libtandem-pack-{best}.so").unlink()
    assert active_pack(installed, **options) != best


def test_the_header_licence_manual_and_pytest_plugin_are_installed(prefix):
    plugin = ("-I", "-c", "import sys; sys.path[:0] = sys.argv[1:]; import pytest_tandem")
    output_of(sys.executable, *plugin, prefix / "share/tandem")
    for name in ("LICENSE", "README.md", "docs/reference/hub.md"):
        assert (prefix / "share/doc/tandem" / name).read_bytes() == (ROOT / name).read_bytes()
    assert "Christopher Jeffrey" in (prefix / "share/doc/tandem/LICENSE.marked").read_text()
    output_of("gcc", "-fsyntax-only", "-x", "c", prefix / "include/tandem/kernel_pack.h")


def test_the_package_depends_on_libraries_and_certificates_but_no_tools(deb):
    depends = output_of("dpkg-deb", "--field", deb, "Depends")
    names = {entry.split()[0] for entry in depends.split(",")}
    assert any(name.startswith("libcurl") for name in names)
    assert {name for name in names if not name.startswith(("lib", "zlib"))} == {"ca-certificates"}
    assert not any(name.endswith("-dev") for name in names)


def test_the_package_has_a_service_that_is_not_enabled_and_whose_command_serves(deb, tmp_path):
    output_of("dpkg-deb", "--raw-extract", deb, tmp_path)
    (path,) = tmp_path.rglob("tandem.service")
    assert path == tmp_path / "usr/lib/systemd/system/tandem.service"
    verbs = re.findall(r"systemctl (\S+)", (tmp_path / "DEBIAN/postinst").read_text())
    assert verbs == ["daemon-reload", "try-restart"]
    unit = dict(re.findall(r"^(\w+)=(.*)", path.read_text(), re.M))
    assert (unit["DynamicUser"], unit["ProtectSystem"]) == ("yes", "strict")
    # The default history is in $XDG_STATE_HOME/tandem, which has to be the one writable there.
    assert "XDG_STATE_HOME=%S" in unit["Environment"].split() and unit["StateDirectory"] == "tandem"

    # The file may hold a key, and an upgrade must not replace it.
    file = tmp_path / unit["EnvironmentFile"].lstrip("/")
    assert file.stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "DEBIAN/conffiles").read_text().split() == [unit["EnvironmentFile"]]

    settings = dict(line.split("=", 1) for line in shlex.split(file.read_text(), comments=True))
    settings["TANDEM_MODEL"] = "MODEL"
    command = string.Template(unit["ExecStart"]).substitute(settings)
    command = command.replace("--port 8000", "--port 0")
    program, verb, model, *flags = command.split()
    assert (verb, model) == ("serve", "MODEL")
    cache = f"/var/cache/{unit['CacheDirectory']}/"
    flags = [flag.replace(cache, f"{tmp_path}/cache/") for flag in flags]
    assert flags[flags.index("--cache-dir") + 1].startswith(str(tmp_path))
    with Server(Tandem(tmp_path / program.lstrip("/")), MINIATURE, *flags) as server:
        assert server.request("GET", "/health").status_code == 200


def make_run(user, **env):
    """The part of `make run` that follows the build."""
    script = Tandem(ROOT / "tools/answer")
    env = user.env | {"MODEL": None, "PROMPT": "hi"} | env
    return script(user.tandem.path, env=env, check=False)


def test_make_run_goes_on_with_gpt2_and_says_so(hub, user):
    def only_gpt2(exchange):
        exchange.target = exchange.target.replace("openai-community/gpt2", REPO)
        hub.prepare(exchange)

    hub.fault = only_gpt2
    done = make_run(user)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    assert "cannot download HuggingFaceTB/SmolLM2-135M-Instruct" in done.stderr
    assert done.stderr.endswith("That answer came from openai-community/gpt2.\n")


def test_make_run_never_replaces_a_model_that_was_named(user):
    done = make_run(user, MODEL=REPO)
    assert done.stderr.endswith(f"That answer came from {REPO}.\n")
    done = make_run(user, MODEL="owner/other")
    assert (done.returncode, done.stdout) == (1, "")
    assert "gpt2" not in done.stderr
