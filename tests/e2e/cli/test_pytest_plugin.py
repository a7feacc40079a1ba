"""The pytest plugin, as someone else's suite would use it."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from fixtures import ROOT
from fleet_fixtures import model, processes_with, write_fleet
from servers import wait_until
from stand_ins import StandIn

SMALL = {"memory": "256M"}
MODELS = [model(name, **SMALL) for name in ("a", "b", "c", "d")]
START = "import os, httpx, pytest\nfrom pytest import mark\n"
ASK = """
def ask(fleet):
    import openai  # It takes longer to import than most of these runs take.
    client = openai.OpenAI(http_client=openai.DefaultHttpxClient(trust_env=False))
    return client.completions.create(model=fleet.model, prompt="a", max_tokens=1)
"""


class Suite:
    def __init__(self, tandem, folder):
        self._tandem, self.folder = tandem, folder

    def run(self, tests, *flags, models=MODELS, status=0, program=None, env=None):
        write_fleet(self.folder, *models)
        (self.folder / "pytest.ini").write_text("[pytest]\ntandem_fleet = fleet.toml\n")
        (self.folder / "test_it.py").write_text(START + tests + ASK)
        own = {"PYTHONPATH": ROOT / "tools", "TANDEM_BIN": program or self._tandem.path}
        own |= {"NO_PROXY": "127.0.0.1", "OPENAI_API_KEY": None} | (env or {})
        words = [sys.executable, "-m", "pytest", "-p", "pytest_tandem", "--strict-markers", "-rs"]
        done = subprocess.run(
            [*words, "--tandem-dir=kept", *flags],
            cwd=self.folder,
            env=self._tandem.environment(own | {"MARK": self.folder, "COLUMNS": 200}),
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def kept(self, name):
        (file,) = self.folder.glob(f"kept/*/{name}")
        return file.read_text()

    def profiles(self):
        """The entry of each test, by its name."""
        listed = tomllib.loads(self.kept("fleet.toml"))["profiles"][1:]
        return {one["name"].removeprefix("test_it.py::"): one["serve"][0] for one in listed}


@pytest.fixture
def suite(tandem, tmp_path):
    yield Suite(tandem, tmp_path)
    wait_until(lambda: not processes_with("MARK", tmp_path), timeout=30)


def test_the_model_is_the_classs_then_the_tests_then_the_parameter(suite):
    tests = """
@mark.model("b")
class TestClass:
    @mark.model("c")
    @mark.parametrize("model", ["d"])
    def test_all(self, model): ...

@mark.model("c")
@mark.parametrize("model", ["d"])
def test_own(model): ...

@mark.e2e
@mark.parametrize("model", ["d", "owner/name"])
def test_parameter(model): ...

def test_default(fleet): ...
"""
    suite.run(tests, "--collect-only")
    assert {name: entry["model"] for name, entry in suite.profiles().items()} == {
        "TestClass::test_all[d]": "b",
        "test_own[d]": "c",
        "test_parameter[d]": "d",
        "test_parameter[owner/name]": "owner/name",
        "test_default": "a",
    }
    assert not list(suite.folder.glob("kept/*/*.log"))


def test_a_subclasss_markers_beat_those_of_its_bases(suite):
    tests = """
@mark.model("b")
@mark.backend("grpc")
@mark.workers(2)
class TestBase:
    def test(self): ...

@mark.model("c")
@mark.backend("http")
@mark.workers(3)
class TestChild(TestBase): ...

class TestHeir(TestChild): ...

class Mixin:
    pytestmark = mark.model("d")

class TestMixed(Mixin, TestChild): ...
"""
    suite.run(tests, "--collect-only")
    child = {"model": "c", "backend": "http", "workers": 3}
    assert suite.profiles() == {
        "TestBase::test": {"model": "b", "backend": "grpc", "workers": 2},
        "TestChild::test": child,
        "TestHeir::test": child,
        "TestMixed::test": child | {"model": "d"},
    }


SMG_SUITE = """
@mark.model("b")
@mark.workers(count=2, decode=2)
@mark.parametrize("setup_backend", ["grpc", "pd", ("pd_grpc", (2, 1)), "openai"], indirect=True)
class TestIt:
    def test(self, setup_backend, fleet):
        name, model, client, gateway = setup_backend
        assert client.completions.create(model=model, prompt="a", max_tokens=1).model == "b"
        assert httpx.get(f"{gateway.base_url}/health").status_code == 200
        assert ("grpc" in name) == fleet.workers[0].url.startswith("grpc")

@mark.parametrize("setup_backend", [pytest.param("grpc")])
def test_by_name(setup_backend, fleet):
    assert setup_backend == fleet.backend == "grpc"

def test_plain(): ...
"""


def test_smgs_setup_backend_chooses_the_workers(suite):
    output = suite.run(SMG_SUITE)
    assert "5 passed, 1 skipped" in output and "OPENAI_API_KEY is not set" in output
    assert list(suite.profiles().values()) == [
        {"model": "b", "backend": "grpc", "workers": 2},
        {"model": "b", "backend": "pd", "decode": 2},
        {"model": "b", "backend": "grpc", "prefill": 2, "decode": 1},
        {"model": "a", "backend": "grpc"},
    ]


@pytest.mark.parametrize("variable", ["SKIP_MODEL_POOL", "SKIP_BACKEND_SETUP"])
def test_smgs_variables_skip_the_tests_that_need_workers(suite, variable):
    output = suite.run(SMG_SUITE, program="/nowhere", env={variable: "True"})
    assert "1 passed, 5 skipped" in output and f"{variable} is set" in output


def test_the_history_stays_in_memory(suite):
    tests = """
@mark.backend("http", pytest.param("http", marks=mark.gateway("round_robin")), "direct")
def test(fleet):
    assert httpx.post(f"{fleet.base_url}/conversations").headers["X-Tandem-History"] == "memory"
"""
    assert "3 passed" in suite.run(tests, env={"XDG_STATE_HOME": suite.folder / "state"})
    assert not (suite.folder / "state").exists()


def test_tests_that_will_not_run_need_nothing(suite):
    tests = """
@mark.workers(count=3)
@mark.backend("http", "grpc")
def test_both(): ...

@mark.backend("pd")
@mark.workers(decode=2)
def test_split(): ...

@mark.slow
@mark.workers(1000)
def test_deselected(): ...

@mark.skipif(True, reason="not here")
@mark.workers(1000)
def test_skipped(): ...

def test_plain(): ...
"""
    suite.run(tests, "--collect-only", "-m", "e2e and not slow")
    assert suite.profiles() == {
        "test_both[http]": {"backend": "http", "workers": 3, "model": "a"},
        "test_both[grpc]": {"backend": "grpc", "workers": 3, "model": "a"},
        "test_split": {"backend": "pd", "decode": 2, "model": "a"},
    }
    assert "1 passed" in suite.run(tests, "-k", "plain", program="/nowhere")


@pytest.mark.parametrize(
    ("marker", "cause"),
    [
        ("workers(1000)", "the profile 'test_it.py::test_bad' needs"),
        ("workers(-1)", "'workers' must be a whole number"),
        ("workers(tp=0)", "'tp' must be a whole number from 1"),
        ("workers(cuont=1)", "takes only count, prefill, decode"),
        ("model('./nowhere')", "the model './nowhere': "),
        ("model('e')", "there is no model 'e'"),
        ("backend('htp')", "there is no back end 'htp'"),
        ("gateway(extra_args='--a b')", "must be a list"),
    ],
)
def test_a_test_that_cannot_be_served_fails_at_collection_by_name(suite, marker, cause):
    models = [model("a")]
    tests = f"def test_good(fleet): ...\n@mark.{marker}\ndef test_bad(): ...\n"
    output = suite.run(tests, models=models, status=pytest.ExitCode.INTERRUPTED)
    assert "ERROR collecting test_it.py" in output and "test_it.py::test_bad: " in output
    assert cause in output and not list(suite.folder.glob("kept/*/*.log"))


def test_each_such_test_is_named_and_the_others_can_still_run(suite):
    tests = """
@mark.backend("http", "pd")
@mark.workers(count=2)
def test_good(fleet): assert len(fleet.workers) == 2

@mark.parametrize("number", range(2))
@mark.workers(1000)
def test_large(number): ...
"""
    output = suite.run(tests, "--continue-on-collection-errors", status=1)
    assert "2 passed, 2 errors" in output and "test_large[1]: " in output


def test_a_mistake_in_the_models_is_shown_at_its_line(suite):
    output = suite.run("def test(fleet): ...", models=[model(corse=1)], status=2)
    assert f"{suite.folder}/fleet.toml, line 4: 'corse'" in output


ONE_POOL = """
@mark.parametrize("number", range(3))
@mark.backend("direct", "http", "grpc", "pd")
def test_each(fleet, number):
    assert ask(fleet).choices
    assert len(fleet.workers) == 1 + (fleet.backend == "pd")
    assert fleet.workers[0].url.startswith("grpc") == (fleet.backend == "grpc")
    assert (fleet.url == fleet.workers[0].url) == (fleet.backend == "direct")

@mark.workers(2)
@mark.gateway("round_robin", extra_args=["--disable-retries"])
def test_own_gateway(fleet):
    ask(fleet), ask(fleet)
    listed = httpx.get(f"{fleet.url}/metrics", trust_env=False).text
    for worker in fleet.workers:
        assert f'tandem:gateway_worker_requests_total{{worker="{worker.url}"}} 1' in listed

@mark.thread_unsafe(reason="it counts")
def test_alone(fleet): ...
"""


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_one_pool_serves_the_whole_run(suite, flags):
    output = suite.run(ONE_POOL, *flags)
    assert ("13 passed, 1 skipped" if flags else "14 passed") in output
    assert ("not safe in a parallel run: it counts" in output) == bool(flags)
    logs = [log.read_text() for log in suite.folder.glob("kept/*/[0-9]*.log")]
    assert [log.count("ready: serving") for log in logs] == 5 * [1]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_a_marker_or_a_model_with_tp_gets_workers_with_that_many_ranks(suite):
    tests = """
@mark.backend("direct", "pd")
@mark.workers(tp=2)
def test_marked(fleet):
    assert ask(fleet).choices
    assert [len(one.pids) for one in fleet.workers] == [2] * (1 + (fleet.backend == "pd"))

@mark.parametrize(
    "ranks", [2, pytest.param(1, marks=mark.workers(tp=1))]
)
@mark.model("split")
def test_model(fleet, ranks):
    assert ask(fleet).choices
    assert [len(one.pids) for one in fleet.workers] == [ranks]
"""
    assert "4 passed" in suite.run(tests, models=[MODELS[0], model("split", tp=2, **SMALL)])


def test_without_mpirun_only_the_test_with_tp_fails(suite):
    tests = "def test_good(fleet): ...\n@mark.workers(tp=2)\ndef test_bad(): ...\n"
    output = suite.run(tests, "--collect-only", env={"PATH": suite.folder}, status=2)
    assert "test_it.py::test_bad: the model 'a': 'tp' above 1 needs mpirun" in output
    assert list(suite.profiles()) == ["test_good"]


def test_a_test_whose_workers_or_gateway_cannot_start_fails_alone(suite):
    tests = """
@mark.model("bad")
def test_model(fleet): ...

@mark.gateway(policy="best")
def test_gateway(fleet): ...

@mark.storage("memory")
def test_good(fleet): ask(fleet)
"""
    bad = model("bad", max_model_len=10**6, kv_memory="16M")
    output = suite.run(tests, "-Wignore::DeprecationWarning", models=[*MODELS, bad], status=1)
    assert "1 passed, 2 errors" in output
    assert "error: --max-model-len" in output and "the test's gateway did not start" in output


def test_an_outside_server_needs_no_worker_and_a_timeout_reaches_the_gateway(suite):
    with StandIn(lambda call: call.await_hang_up(), models=["hosted"]) as outside:
        tests = f"""
@mark.model("hosted")
@mark.backend("openai", url="{outside.url}")
@mark.gateway(timeout=0.2)
def test_it(fleet):
    assert fleet.workers == []
    body = dict(model=fleet.model)
    reply = httpx.post(fleet.base_url + "/completions", json=body, trust_env=False)
    assert reply.status_code == 504
"""
        suite.run(tests)
        assert len(outside.calls) == 1


def test_storage_is_handed_to_the_tests_gateway(suite, tandem):
    wrapper = suite.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >>{suite.folder}/words\nexec {tandem.path} "$@"\n')
    wrapper.chmod(0o755)
    suite.run("@mark.storage('nowhere:')\ndef test_it(): ...\n", program=wrapper, status=1)
    assert "gateway --port=0 --history=nowhere:" in (suite.folder / "words").read_text()


def test_oracle_storage_needs_a_data_source(suite, monkeypatch):
    test = "@mark.storage('oracle')\ndef test_it(): ...\n"
    for name in ("ATP_DSN", "ATP_TNS_ALIAS", "ATP_USER"):
        monkeypatch.delenv(name, raising=False)
    assert "there is no Oracle data source" in suite.run(test, "-rs")
    monkeypatch.setenv("ATP_DSN", "somewhere")
    assert "--history-backend oracle needs --oracle-user" in suite.run(test, status=1)


def test_killing_pytest_leaves_no_process(suite):
    suite.run("def test_it(fleet): os.kill(os.getpid(), 9)\n", status=-9)
    assert "ready: serving the profile 'test_it.py::test_it'" in suite.kept("pool.log")
