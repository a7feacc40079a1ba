import signal

import pytest

pytest.register_assert_rewrite(
    "console_fixtures",
    "history_fixtures",
    "hub_fixtures",
    "pool_fixtures",
    "serve_fixtures",
    "servers",
)

from agent_fixtures import agent, agent_worker, postgres, prompt_of, real  # noqa: E402
from draft_fixtures import draft_data  # noqa: E402
from fixtures import hub_model, shared, tandem  # noqa: E402
from history_fixtures import brief, database, history, mariadb  # noqa: E402
from hub_fixtures import hub, user  # noqa: E402
from local_fixtures import machine  # noqa: E402
from ollama_fixtures import pair, pair_front, start_pair  # noqa: E402
from pool_fixtures import pooled  # noqa: E402
from serve_fixtures import serve, serve_either  # noqa: E402

__all__ = [
    "agent",
    "agent_worker",
    "brief",
    "database",
    "draft_data",
    "history",
    "hub",
    "hub_model",
    "machine",
    "mariadb",
    "pair",
    "pair_front",
    "pooled",
    "postgres",
    "prompt_of",
    "real",
    "serve",
    "serve_either",
    "shared",
    "start_pair",
    "tandem",
    "user",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps a module's tests in one process, where they share its servers. Those that use the pool
    all go to one, since two that wanted different workers would take turns restarting them."""
    for item in items:
        group = "pool" if item.get_closest_marker("e2e") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


# Under nohup or in the background, the programs that tests start would ignore these too. A handler,
# unlike SIG_IGN, is not passed on.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
