"""One contract for every kind of history, on real servers, and what only a database promises."""

import contextlib
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from agent_fixtures import typed_events
from history_fixtures import ASK, RESPONSES, SERVERS, edit_sqlite, through_odbc
from serve_fixtures import MINIATURE, refusal
from servers import Gateway, wait_until
from stand_ins import StandIn

ODD = "NUL \0, quote ', 😀; DROP TABLE tandem_items"
databases = pytest.mark.parametrize("history", ["sqlite", *SERVERS], indirect=True)


@pytest.fixture
def server(serve, history):
    with serve(*history, "--api-key", "ann", "bob", api_key="ann") as running:
        yield running


@pytest.fixture
def slow():
    """A worker that writes "So", and finishes when `go_on` is set."""

    def script(call):
        call.start_stream()
        call.send(b'data: {"choices": [{"delta": {"content": "So"}}]}\n\n')
        worker.go_on.wait(120)
        call.send(
            b'data: {"choices": [{"delta": {"content": " be it"}, "finish_reason": "stop"}]}\n\n'
        )
        call.send(b"data: [DONE]\n\n")
        call.send(b"")

    with StandIn(script) as worker:
        worker.go_on = threading.Event()
        yield worker
        worker.go_on.set()


def texts(items):
    return [item.content[0].text for item in items]


def test_a_response_can_be_read_paged_continued_and_deleted(server):
    responses = server.client.responses
    inputs = [{"role": "user", "content": text} for text in [ODD, "b", "c"]]
    first = responses.create(**ASK | {"input": inputs}, metadata={"note": ODD})
    assert responses.retrieve(first.id) == first
    assert texts(responses.input_items.list(first.id, limit=2)) == ["c", "b", ODD]
    page = responses.input_items.list(first.id, limit=2, order="asc")
    assert (texts(page.data), page.has_more) == ([ODD, "b"], True)

    second = responses.create(**ASK, previous_response_id=first.id)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens
    responses.delete(first.id)
    for call in [responses.retrieve, responses.delete, responses.input_items.list]:
        with pytest.raises(openai.NotFoundError):
            call(first.id)
    with pytest.raises(openai.BadRequestError, match=first.id):
        responses.create(**ASK, previous_response_id=second.id)


@databases
def test_long_text_in_any_script_comes_back_whole_on_a_server_without_keys(tandem, brief, history):
    # The shifts put a character of two UTF-16 units across each place where a driver may cut.
    written = ["a" * shift + "😀é中" * 50_000 for shift in range(4)] + ["plain " * 50_000]
    with Gateway(tandem, [brief], *history) as gateway:
        for text in written:
            made = gateway.client.responses.create(**ASK | {"input": text}, instructions=text)
            assert gateway.client.responses.retrieve(made.id) == made
            assert texts(gateway.client.responses.input_items.list(made.id)) == [text]
        assert gateway.request("GET", f"{RESPONSES}/resp_{made.id[5:].upper()}").status_code == 404


def test_a_conversation_gathers_items_and_responses(server):
    conversations = server.client.conversations
    made = conversations.create(items=[{"role": "user", "content": ODD}], metadata={"a": "1"})
    [added] = conversations.items.create(
        made.id, items=[{"role": "assistant", "content": "b"}]
    ).data
    response = server.client.responses.create(**ASK, conversation=made.id)
    assert texts(conversations.items.list(made.id, order="asc", limit=3)) == [
        ODD,
        "b",
        "Hello",
        response.output_text,
    ]
    assert conversations.items.retrieve(added.id, conversation_id=made.id) == added
    conversations.items.delete(added.id, conversation_id=made.id)
    assert texts(conversations.items.list(made.id))[1:] == ["Hello", ODD]
    assert (
        conversations.update(made.id, metadata={"b": "2"})
        == conversations.retrieve(made.id)
        != made
    )
    assert conversations.delete(made.id).deleted
    with pytest.raises(openai.NotFoundError):
        conversations.items.list(made.id)


def test_one_key_cannot_reach_anothers_history(server):
    conversation = server.client.conversations.create().id
    response = server.client.responses.create(**ASK, conversation=conversation, background=True)
    wait_until(lambda: server.client.responses.retrieve(response.id).status != "in_progress")
    item = server.client.responses.retrieve(response.id).output[0].id
    own, shared = f"{RESPONSES}/{response.id}", f"/v1/conversations/{conversation}"
    calls = [
        ("GET", path, None)
        for path in [own, f"{own}/input_items", shared, f"{shared}/items", f"{shared}/items/{item}"]
    ]
    calls += [
        ("POST", RESPONSES, ASK | more)
        for more in [
            {"previous_response_id": response.id},
            {"conversation": conversation},
            {"input": [{"id": item}]},
        ]
    ]
    calls += [
        ("POST", f"{own}/cancel", None),
        ("POST", shared, {}),
        ("POST", f"{shared}/items", {"items": []}),
    ]
    calls += [("DELETE", path, None) for path in [f"{shared}/items/{item}", own, shared]]
    for call in calls:
        assert refusal(server.request(*call, {"Authorization": "Bearer bob"}))[1].endswith(
            "not_found"
        ), call
        assert server.request(*call, {"x-api-key": "ann"}).status_code == 200, call


def test_a_background_response_can_be_polled_cancelled_and_streamed_again(tandem, history, slow):
    with Gateway(tandem, [slow], *history) as gateway:
        responses = gateway.client.responses
        kept, dropped = (responses.create(**ASK, background=True) for _ in range(2))
        assert responses.retrieve(kept.id).status == "in_progress"
        assert responses.cancel(dropped.id).status == "cancelled"
        wait_until(lambda: gateway.count("requests_running") == 1)

        with responses.create(**ASK, background=True, stream=True) as events:
            streamed = next(events).response.id
        again = responses.retrieve(streamed, stream=True, starting_after=1)
        slow.go_on.set()
        live = list(again)
        assert (live[0].sequence_number, live[-1].response.output_text) == (2, "So be it")
        assert list(responses.retrieve(streamed, stream=True, starting_after=1)) == live
        wait_until(lambda: responses.retrieve(kept.id).status == "completed")
        assert responses.retrieve(dropped.id).status == "cancelled"
        assert responses.cancel(kept.id).output_text == "So be it"


def test_memory_forgets_what_was_used_least_recently(serve):
    with serve("--history-size", "16K") as server:
        responses = server.client.responses
        used, unused = (responses.create(**ASK).id for _ in range(2))
        for _ in range(20):
            responses.create(**ASK)
            responses.retrieve(used)
        assert refusal(server.request("GET", f"{RESPONSES}/{unused}")) == (404, "not_found")
        assert "the history is full" in server.log()


def test_a_background_response_that_outgrows_the_history_says_so(serve):
    with serve("--history-size", "2500") as server:
        long = {"max_output_tokens": 900, "extra_body": {"ignore_eos": True}, "background": True}
        response = server.client.responses.create(**ASK | long)
        error = wait_until(lambda: server.client.responses.retrieve(response.id).error)
        assert "--history-size" in error.message


@databases
def test_every_acknowledged_response_outlives_a_kill(serve, history):
    acknowledged = []

    def ask(stream):
        with contextlib.suppress(httpx.TransportError):
            while True:
                reply = server.request("POST", RESPONSES, ASK | {"stream": stream})
                acknowledged.append(
                    typed_events(reply.text)[-1]["response"] if stream else reply.json()
                )

    for goal in [30, 60, 90]:
        with serve(*history) as server, ThreadPoolExecutor(6) as threads:
            asking = threads.map(ask, [True, False] * 3)
            wait_until(lambda goal=goal: len(acknowledged) >= goal)
            server.kill()
            list(asking)
    with serve(*history) as server:
        for response in acknowledged:
            assert server.request("GET", f"{RESPONSES}/{response['id']}").json() == response


@databases
def test_a_shutdown_waits_for_a_background_response(tandem, history, slow):
    with Gateway(tandem, [slow], *history) as gateway:
        response = gateway.client.responses.create(**ASK, background=True)
        gateway.process.terminate()
        gateway.await_log("shutting down: 1 request")
        slow.go_on.set()
        gateway.await_exit()
    with Gateway(tandem, [slow], *history) as gateway:
        assert gateway.client.responses.retrieve(response.id).output_text == "So be it"


def test_two_gateways_share_one_database(tandem, agent_worker, database, slow):
    url = database.address
    with (
        Gateway(tandem, [agent_worker], "--history", url) as one,
        Gateway(tandem, [agent_worker], "--history", url) as other,
    ):
        previous = None
        for gateway in [one, other, one]:
            previous = gateway.client.responses.create(
                **ASK, previous_response_id=previous and previous.id
            )
        assert other.client.responses.retrieve(previous.id) == previous

        with Gateway(tandem, [slow], "--history", url) as third:
            cancelled, orphan = (
                third.client.responses.create(**ASK, background=True).id for _ in range(2)
            )
            assert one.client.responses.cancel(cancelled).status == "cancelled"
            wait_until(lambda: third.count("requests_running") == 1)
            third.kill()
        assert one.client.responses.retrieve(orphan).status == "in_progress"
        database.sql("UPDATE tandem_documents SET lease = lease - 60 WHERE lease > 0")
        assert one.client.responses.retrieve(orphan).status == "failed"


def test_an_outage_gives_503_and_then_recovers(tandem, database, slow):
    with Gateway(tandem, [slow], "--history", database.address) as gateway:
        responses = gateway.client.responses
        waiting = responses.create(**ASK, background=True).id
        events = responses.create(**ASK, stream=True)
        database.server.stop()
        slow.go_on.set()
        assert list(events)[-1].type == "response.failed"
        for call in [
            ("POST", RESPONSES, ASK | {"stream": True}),
            ("GET", f"{RESPONSES}/{waiting}"),
        ]:
            reply = gateway.request(*call)
            assert refusal(reply) == (503, "history_unavailable") and reply.headers["Retry-After"]
        assert responses.create(**ASK, store=False).output_text == "So be it"

        database.server.start()
        wait_until(
            lambda: (
                gateway.request("GET", f"{RESPONSES}/{waiting}").json().get("status") == "completed"
            )
        )
        database.server.stop()
        database.server.start()
        assert responses.retrieve(responses.create(**ASK).id).status == "completed"


def test_sqlite_is_private_and_refuses_a_newer_schema(tandem, serve, tmp_path):
    file = tmp_path / "history"
    with serve("--history", f"sqlite:{file}"):
        assert {stat.S_IMODE(one.stat().st_mode) for one in tmp_path.iterdir()} == {0o600}
    edit_sqlite(file, "UPDATE tandem_schema SET version = 2 WHERE version = 1")
    done = tandem("serve", MINIATURE, "--port", 0, "--history", f"sqlite:{file}", check=False)
    assert done.returncode == 1 and "version 2" in done.stderr


def test_a_history_that_cannot_be_opened_stops_the_start_and_shows_no_password(
    tandem, postgres, tmp_path
):
    missing = postgres.url("missing").replace("tandem@", "tandem:secret@")
    for address, status in [
        (missing, 1),
        (f"sqlite:{tmp_path}/no/file", 1),
        ("mysql://a:secret@b", 2),
        (through_odbc(postgres.url("missing")) + ";PWD=secret", 1),
        ("odbc:DSN=absent;PWD=secret", 1),
    ]:
        done = tandem("gateway", "--port", 0, "--history", address, check=False)
        assert (
            done.returncode == status and "--history" in done.stderr and "secret" not in done.stderr
        )
