"""What the tests of the history share."""

import contextlib
import sqlite3

import pytest
from stand_ins import StandIn

RESPONSES = "/v1/responses"
ASK = {"model": "m", "input": "Hello", "max_output_tokens": 5}


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def history(request, tmp_path):
    if request.param == "postgres":
        return ["--history", request.getfixturevalue("postgres").new_database()]
    return ["--history", "memory" if request.param == "memory" else f"sqlite:{tmp_path}/history"]


@pytest.fixture
def brief():
    """A worker that answers "So" at once. Its `calls` hold the prompts that it was sent."""

    def script(call):
        call.start_stream()
        call.send(b'data: {"choices": [{"delta": {"content": "So"}, "finish_reason": "stop"}]}\n\n')
        call.send(b"data: [DONE]\n\n")
        call.send(b"")

    with StandIn(script) as worker:
        yield worker


def edit_sqlite(file, statement):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


def store(server, key="unused", **fields):
    """The id of a new response."""
    reply = server.request("POST", RESPONSES, ASK | fields, {"Authorization": f"Bearer {key}"})
    return reply.raise_for_status().json()["id"]


def is_stored(server, id, key="unused"):
    route = "responses" if id.startswith("resp_") else "conversations"
    reply = server.request("GET", f"/v1/{route}/{id}", None, {"Authorization": f"Bearer {key}"})
    assert reply.status_code in (200, 404), reply.text
    return reply.is_success
