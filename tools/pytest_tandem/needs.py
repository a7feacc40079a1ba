"""What a test's markers ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

BACKEND_FIXTURE = "tandem_backend"
MARKERS = [
    "model(name): a model of the tandem_fleet file, a Hugging Face id or a path",
    "backend(*names, url, api_key_env): http, grpc, pd, openai or direct; one run for each",
    "workers(count, prefill, decode): how many the test needs",
    "gateway(policy, timeout, extra_args): a gateway of the test's own",
    "storage(history): where that gateway keeps history: memory, or what --history takes",
    "e2e: it needs the tandem pool",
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
    entry: dict[str, Any]  # Of its profile.
    gateway_flags: list[str] = field(default_factory=list)  # With any, it gets its own gateway.
    profile: str = ""
    served_name: str = ""


def uses_pool(item: pytest.Item) -> bool:
    marked = any(mark.name in POOL_MARKERS for mark in item.iter_markers())
    return marked or "fleet" in getattr(item, "fixturenames", ())


def is_skipped(item: pytest.Item) -> bool:
    """As far as can be told without evaluating a condition that is a string."""
    conditions = [
        condition
        for mark in item.iter_markers("skipif")
        for condition in mark.args or [mark.kwargs.get("condition", True)]
    ]
    holds = any(condition and not isinstance(condition, str) for condition in conditions)
    return holds or item.get_closest_marker("skip") is not None


def backends_of(item: pytest.Item) -> Sequence[Any]:
    mark = item.get_closest_marker("backend")
    return mark.args if mark else ()


def arguments(item: pytest.Item, mark: pytest.Mark | None, *names: str) -> dict[str, Any]:
    """Those of `mark` that are given and not None, by name."""
    if mark is None:
        return {}
    if len(mark.args) > len(names) or not mark.kwargs.keys() <= set(names[len(mark.args) :]):
        raise PlanError(f"the marker {mark.name} takes only {', '.join(names)}.", item.nodeid)
    given = dict(zip(names, mark.args, strict=False)) | dict(mark.kwargs)
    return {name: value for name, value in given.items() if value is not None}


def parameters(item: pytest.Item) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def model_of(item: pytest.Item) -> str | None:
    """The class's, the test's, the parameter `model` or the module's, in that order."""
    marks = [
        (node, arguments(item, mark, "name").get("name"))
        for node, mark in item.iter_markers_with_node("model")
    ]
    names = [name for node, name in marks if isinstance(node, pytest.Class)]
    names += [name for node, name in marks if node is item]
    names += [parameters(item).get("model"), *(name for _, name in marks)]
    return next((str(name) for name in names if name is not None), None)


def gateway_flags_of(item: pytest.Item) -> list[str]:
    given = arguments(item, item.get_closest_marker("gateway"), "policy", "timeout", "extra_args")
    extra = given.get("extra_args", [])
    if not isinstance(extra, list | tuple):
        raise PlanError("extra_args must be a list of words.", item.nodeid)
    given |= arguments(item, item.get_closest_marker("storage"), "history")
    if given.get("history") == "memory":
        del given["history"]
    flags = {"policy": "--policy", "timeout": "--request-timeout-secs", "history": "--history"}
    words = [f"{flag}={given[name]}" for name, flag in flags.items() if name in given]
    return words + [str(word) for word in extra]


def needs_of(item: pytest.Item) -> Needs:
    backend = parameters(item).get(BACKEND_FIXTURE, (*backends_of(item), "http")[0])
    entry = {"model": model_of(item), "backend": "http" if backend == "direct" else backend}
    mark = item.get_closest_marker("backend")
    if backend == "openai" and mark:
        entry |= mark.kwargs
    elif mark and mark.kwargs and "openai" not in mark.args:
        raise PlanError("only the back end openai takes keyword arguments.", item.nodeid)
    else:
        counts = arguments(item, item.get_closest_marker("workers"), "count", "prefill", "decode")
        if "pd" in backends_of(item) and len(backends_of(item)) > 1:
            counts = {
                name: n for name, n in counts.items() if (name == "count") != (backend == "pd")
            }
        entry |= {"workers" if name == "count" else name: count for name, count in counts.items()}
    flags = gateway_flags_of(item)
    if backend == "direct" and (flags or entry.keys() & {"prefill", "decode"}):
        raise PlanError("the back end direct has no gateway. Use http.", item.nodeid)
    return Needs(backend, entry, flags)
