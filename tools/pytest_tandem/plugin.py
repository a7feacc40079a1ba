"""The hooks and fixtures that every project gets."""

from __future__ import annotations

import itertools
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .fleet_file import FleetFile
from .needs import (
    BACKEND_FIXTURE,
    CHOSEN,
    FLEET_FIXTURE,
    GENERAL_MARKERS,
    MARKERS,
    SMG_FIXTURE,
    Needs,
    PlanError,
    backend_name,
    backends_of,
    is_chosen,
    is_skipped,
    needs_of,
    uses_pool,
    wants_hosted_openai,
    wants_oracle,
)
from .pool import Fleet, Gateway, Pool, PoolError

PACKAGE = "pytest_tandem"
MOST_NAMED_FAULTS = 20
POOL = pytest.StashKey[Pool]()
NEEDS = pytest.StashKey[Needs]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("tandem_fleet", "a fleet file with the tests' models, and no profiles")
    parser.addini("tandem_program", "the program to run, unless TANDEM_BIN is set")
    parser.addoption(
        "--tandem-dir",
        metavar="DIR",
        type=Path,
        help="keep the pool's fleet file and logs in a new folder within DIR",
    )


def is_asked_for(config: pytest.Config) -> bool:
    plugins = config.pluginmanager
    lists = [getattr(one, "pytest_plugins", ()) for one in plugins.get_plugins()]
    lists += [config.option.plugins, os.environ.get("PYTEST_PLUGINS", "")]
    is_installed = sys.modules[PACKAGE] in dict(plugins.list_plugin_distinfo())
    has_settings = config.getini("tandem_fleet") or config.getini("tandem_program")
    return bool(has_settings or not is_installed or any(PACKAGE in (one or ()) for one in lists))


def pytest_configure(config: pytest.Config) -> None:
    if is_asked_for(config):
        config.pluginmanager.import_plugin(CHOSEN)
    for line in MARKERS + (GENERAL_MARKERS if is_chosen(config) else []):
        config.addinivalue_line("markers", line)
    program = config.getini("tandem_program")
    if "/" in program:
        program = beside_settings(config, program)
    if (chosen := os.environ.get("TANDEM_BIN")) is not None:
        program = Path(chosen).absolute() if "/" in chosen else chosen
    config.stash[POOL] = Pool(str(program), pool_folder(config))


def beside_settings(config: pytest.Config, path: str) -> Path:
    return (config.inipath.parent if config.inipath else config.rootpath) / path


def xdist_input(config: pytest.Config) -> dict[str, Any]:
    """Returns pytest-xdist's input to this worker process, or nothing outside one."""
    return getattr(config, "workerinput", {})


def pool_folder(config: pytest.Config) -> Path:
    if xdist_input(config):
        return Path(xdist_input(config)["tandem_folder"])
    kept = config.getoption("--tandem-dir")
    # The pool makes the folder once a test needs it.
    folder = Path(kept or tempfile.gettempdir(), f"tandem-pool-{secrets.token_hex(8)}").absolute()
    if not kept:
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    return folder


def base_file(config: pytest.Config) -> FleetFile:
    name = config.getini("tandem_fleet")
    return FleetFile(beside_settings(config, name) if name else None, config.rootpath)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["tandem_folder"] = str(node.config.stash[POOL].folder)


# The controller owns the pool, since it outlives the processes that run the tests.
@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any) -> None:
    pool = node.config.stash[POOL]
    if pool.file.exists():
        pool.start(base_file(node.config).folder)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # The scope keeps a module's tests of one back end together, which saves profile switches.
    if uses_pool(metafunc.definition) and len(backends := backends_of(metafunc.definition)) > 1:
        metafunc.parametrize(BACKEND_FIXTURE, backends, indirect=True, scope="module")


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


def reason_to_skip(item: pytest.Item) -> str | None:
    """Says why a test that needs the pool is skipped. The variables come from smg's suite."""
    if is_set("SKIP_MODEL_POOL"):
        return "SKIP_MODEL_POOL is set"
    if is_set("SKIP_BACKEND_SETUP") and SMG_FIXTURE in getattr(item, "fixturenames", ()):
        return "SKIP_BACKEND_SETUP is set"
    if wants_hosted_openai(item) and not os.environ.get("OPENAI_API_KEY"):
        return "OPENAI_API_KEY is not set"
    if wants_oracle(item) and not (os.environ.get("ATP_DSN") or os.environ.get("ATP_TNS_ALIAS")):
        return "there is no Oracle data source: neither ATP_DSN nor ATP_TNS_ALIAS is set"
    return None


def pytest_itemcollected(item: pytest.Item) -> None:
    if uses_pool(item):
        item.add_marker("e2e")
        if reason := reason_to_skip(item):
            item.add_marker(pytest.mark.skip(reason=reason))
    unsafe = item.get_closest_marker("thread_unsafe")
    if unsafe and is_chosen(item.config) and xdist_input(item.config).get("workercount", 1) > 1:
        reason = unsafe.kwargs.get("reason", unsafe.args[0] if unsafe.args else "no reason given")
        item.add_marker(pytest.mark.skip(reason=f"not safe in a parallel run: {reason}"))


# This runs last, so that deselected tests need no workers.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    users = [item for item in items if uses_pool(item) and not is_skipped(item)]
    refused: set[pytest.Item] = set()
    for tries in itertools.count(1):
        try:
            plan_pool(config, [item for item in users if item not in refused])
            break
        except PlanError as error:
            place = error.test or "the tandem pool"
            config.hook.pytest_collectreport(
                report=pytest.CollectReport(place, "failed", f"{place}: {error}", [])
            )
            all_at_once = error.test is None or tries == MOST_NAMED_FAULTS
            refused |= {item for item in users if all_at_once or item.nodeid == error.test}
    items[:] = [item for item in items if item not in refused]


def plan_pool(config: pytest.Config, users: list[pytest.Item]) -> None:
    if not users:
        return
    file = base_file(config)
    for item in users:
        item.stash[NEEDS] = file.add(item.nodeid, needs_of(item))
    # Editors list tests with --collect-only, and should not set off downloads.
    config.stash[POOL].plan(file, fetch=not config.option.collectonly)


def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.stash[POOL].stop()


@pytest.fixture(name=BACKEND_FIXTURE)
def backend_parameter() -> None:
    """Does nothing but carry the parameter of a test that has several back ends."""


@pytest.fixture
def tandem_turn(request: pytest.FixtureRequest, tandem_backend: None) -> Iterator[Fleet | None]:
    """Holds the test's workers for as long as it runs."""
    if NEEDS not in request.node.stash:
        yield None
        return
    pool = request.config.stash[POOL]
    if not xdist_input(request.config):
        pool.start(base_file(request.config).folder)
    try:
        with pool.turn(request.node.stash[NEEDS]) as fleet, pytest.MonkeyPatch.context() as patch:
            patch.setenv("OPENAI_BASE_URL", fleet.base_url)
            patch.setenv("OPENAI_API_KEY", os.environ.get("OPENAI_API_KEY", "unused"))
            yield fleet
    except PoolError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture(name=FLEET_FIXTURE)
def fleet_of_test(tandem_turn: Fleet | None) -> Fleet:
    if tandem_turn is None:
        pytest.fail(
            "collection did not see that this test needs the pool. Make `fleet` an argument."
        )
    return tandem_turn


@pytest.fixture
def fleet(tandem_fleet_of_test: Fleet) -> Fleet:
    """Says where the test's model is served, and by which workers."""
    return tandem_fleet_of_test


@pytest.fixture
def setup_backend(
    request: pytest.FixtureRequest, fleet: Fleet
) -> Iterator[tuple[str, str, Any, Gateway]]:
    """smg's fixture: the back end's name, the model, an OpenAI client and the gateway."""
    import openai  # Only suites that use this fixture need the package.

    with openai.OpenAI(base_url=fleet.base_url) as client:
        yield backend_name(request.node), fleet.model, client, Gateway(fleet.url, fleet.log)
