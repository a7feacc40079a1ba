"""What a test's markers ask for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

BACKEND_FIXTURE = "tandem_backend"
FLEET_FIXTURE = "tandem_fleet_of_test"
CHOSEN = "pytest_tandem.chosen"
SMG_FIXTURE = "setup_backend"
SMG_SPLITS = {"pd": "pd", "pd_http": "pd", "pd_grpc": "grpc"}
OPENAI = {"url": "https://api.openai.com", "api_key_env": "OPENAI_API_KEY"}
MARKERS = [
    "model(name): a model of the tandem_fleet file, a Hugging Face id or a path",
    "backend(*names, url, api_key_env): http, grpc, pd, openai or direct; one run for each",
    "workers(count, prefill, decode, tp): how many the test needs, and the ranks of each",
    "gateway(policy, timeout, extra_args): a gateway of the test's own",
    "storage(history): where that gateway keeps history: memory, oracle or what --history takes",
    "e2e: it needs the tandem pool",
]
# Any project may have its own meaning for these.
GENERAL_MARKERS = [
    "slow: it takes long",
    "thread_unsafe(reason): it is skipped in a parallel run",
]
POOL_MARKERS = {"model", "backend", "workers", "gateway", "storage", "e2e"}


class PlanError(Exception):
    def __init__(self, message: str, test: str | None = None) -> None:
        super().__init__(message)
        self.test = test


@dataclass
class Needs:
    backend: str
    entry: dict[str, Any]  # The entry in its profile's `serve` list.
    gateway_flags: list[str] = field(default_factory=list)  # Any flag means its own gateway.
    profile: str = ""
    served_name: str = ""


def uses_pool(item: pytest.Item) -> bool:
    fixtures = set(getattr(item, "fixturenames", ()))
    if not is_chosen(item.config):
        return FLEET_FIXTURE in fixtures  # A project's own `fleet` does not bring this one in.
    marked = any(mark.name in POOL_MARKERS for mark in item.iter_markers())
    return marked or bool({"fleet", SMG_FIXTURE} & fixtures)


def is_chosen(config: pytest.Config) -> bool:
    """Whether the project asked for the plugin, which pytest loads wherever it is installed."""
    return config.pluginmanager.has_plugin(CHOSEN)


def marks_of(item: pytest.Item, name: str) -> Iterator[tuple[object, pytest.Mark]]:
    """Yields each mark with its node, closest first. pytest would put a base class's first."""
    for node in reversed(item.listchain()):
        marks = node.own_markers
        if isinstance(node, pytest.Class):
            declared = [vars(cls).get("pytestmark", []) for cls in node.obj.__mro__]
            lists = [own if isinstance(own, list) else [own] for own in declared]
            # A class that sets pytestmark itself holds decorators, and not marks.
            inherited: list[Any] = [getattr(one, "mark", one) for own in lists for one in own]
            marks = inherited + marks
        yield from ((node, mark) for mark in marks if mark.name == name)


def closest(item: pytest.Item, name: str) -> pytest.Mark | None:
    return next((mark for _, mark in marks_of(item, name)), None)


def is_skipped(item: pytest.Item) -> bool:
    """Returns whether the test is skipped, ignoring any `skipif` whose condition is a string."""
    conditions = [
        condition
        for mark in item.iter_markers("skipif")
        for condition in mark.args or [mark.kwargs.get("condition", True)]
    ]
    holds = any(condition and not isinstance(condition, str) for condition in conditions)
    return holds or item.get_closest_marker("skip") is not None


def backends_of(item: pytest.Item) -> Sequence[Any]:
    mark = closest(item, "backend")
    return mark.args if mark else ()


def arguments(item: pytest.Item, mark: pytest.Mark | None, *names: str) -> dict[str, Any]:
    """Returns the arguments of `mark` that are given and not None, by name."""
    if mark is None:
        return {}
    if len(mark.args) > len(names) or not mark.kwargs.keys() <= set(names[len(mark.args) :]):
        raise PlanError(f"the marker {mark.name} takes only {', '.join(names)}.", item.nodeid)
    given = dict(zip(names, mark.args)) | dict(mark.kwargs)
    return {name: value for name, value in given.items() if value is not None}


def parameters(item: pytest.Item) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def model_of(item: pytest.Item) -> str | None:
    """Takes the model from the class, the test, the parameter `model` or the module, in order."""
    marks = [
        (node, arguments(item, mark, "name").get("name")) for node, mark in marks_of(item, "model")
    ]
    names = [name for node, name in marks if isinstance(node, pytest.Class)]
    names += [name for node, name in marks if node is item]
    names += [parameters(item).get("model"), *(name for _, name in marks)]
    return next((str(name) for name in names if name is not None), None)


def wants_oracle(item: pytest.Item) -> bool:
    mark = closest(item, "storage")
    return mark is not None and "oracle" in (*mark.args, mark.kwargs.get("history"))


def gateway_flags_of(item: pytest.Item) -> list[str]:
    given = arguments(item, closest(item, "gateway"), "policy", "timeout", "extra_args")
    extra = given.get("extra_args", [])
    if not isinstance(extra, (list, tuple)):
        raise PlanError("extra_args must be a list of words.", item.nodeid)
    given |= arguments(item, closest(item, "storage"), "history")
    if given.get("history") == "memory":
        del given["history"]
    if wants_oracle(item):
        extra = [f"--history-backend={given.pop('history')}", *extra]
    flags = {"policy": "--policy", "timeout": "--request-timeout-secs", "history": "--history"}
    words = [f"{flag}={given[name]}" for name, flag in flags.items() if name in given]
    return words + [str(word) for word in extra]


def smg_name(value: Any) -> str:
    """A value of `setup_backend` is a name, or a pair such as ("pd_grpc", (prefill, decode))."""
    return str(value[0] if isinstance(value, tuple) else value)


def smg_backends_of(item: pytest.Item) -> list[str]:
    """Returns every `setup_backend` value that the test is run with."""
    values = [
        value
        for mark in item.iter_markers("parametrize")
        if len(mark.args) > 1 and mark.args[0] == SMG_FIXTURE
        for value in mark.args[1]
    ]
    return [smg_name(value.values[0] if hasattr(value, "marks") else value) for value in values]


def backend_name(item: pytest.Item) -> Any:
    given = parameters(item)
    if SMG_FIXTURE in given:
        return smg_name(given[SMG_FIXTURE])
    return given.get(BACKEND_FIXTURE, (*backends_of(item), "http")[0])


def wants_hosted_openai(item: pytest.Item) -> bool:
    """For smg, "openai" is OpenAI's own API, unless a marker gives another address."""
    mark = closest(item, "backend")
    is_smg = SMG_FIXTURE in parameters(item)
    return is_smg and backend_name(item) == "openai" and not (mark and mark.kwargs)


def counts_of(item: pytest.Item, name: str) -> dict[str, Any]:
    counts = arguments(item, closest(item, "workers"), "count", "prefill", "decode", "tp")
    ranks = {"tp": counts.pop("tp")} if "tp" in counts else {}
    names = smg_backends_of(item) or backends_of(item)
    if len(names) > 1 and any(one in list(SMG_SPLITS) for one in names):
        counts = {
            kind: n for kind, n in counts.items() if (kind == "count") != (name in SMG_SPLITS)
        }
    if isinstance(value := parameters(item).get(SMG_FIXTURE), tuple):
        if len(value) != 2 or not isinstance(value[1], tuple) or len(value[1]) != 2:
            raise PlanError(f"{SMG_FIXTURE} takes NAME or (NAME, (prefill, decode)).", item.nodeid)
        counts = dict(zip(("prefill", "decode"), value[1]))
    if name == "pd_grpc":
        counts = {"prefill": 1, "decode": 1} | counts
    return {"workers" if kind == "count" else kind: count for kind, count in counts.items()} | ranks


def needs_of(item: pytest.Item) -> Needs:
    name = str(backend_name(item))
    backend = SMG_SPLITS.get(name, name)
    entry = {"model": model_of(item), "backend": "http" if backend == "direct" else backend}
    mark = closest(item, "backend")
    if wants_hosted_openai(item):
        entry |= OPENAI
    elif backend == "openai" and mark:
        entry |= mark.kwargs
    elif mark and mark.kwargs and "openai" not in mark.args:
        raise PlanError("only the back end openai takes keyword arguments.", item.nodeid)
    else:
        entry |= counts_of(item, name)
    flags = gateway_flags_of(item)
    if backend == "direct" and (flags or entry.keys() & {"prefill", "decode"}):
        raise PlanError("the back end direct has no gateway. Use http.", item.nodeid)
    return Needs(backend, entry, flags)
