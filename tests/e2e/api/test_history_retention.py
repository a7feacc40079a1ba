"""Where the history is by default, and how long and how much it keeps."""

import json
import stat

import pytest
from fleet_fixtures import model, write_fleet
from history_fixtures import ASK, RESPONSES, edit_sqlite, is_stored, store
from serve_fixtures import refusal
from servers import Gateway, Supervisor, free_port

HEADER = "X-Tandem-History"
LARGE = "x" * 10_000
DAY = 24 * 3600


@pytest.fixture
def at_home(tandem, brief, tmp_path):
    """Makes gateways on one port, for a user whose home is tmp_path."""
    port = free_port()

    def make(*flags, env=None):
        own = {"XDG_STATE_HOME": None, "HOME": tmp_path} | (env or {})
        return Gateway(tandem, [brief], "--port", port, *flags, env=own)

    make.file = tmp_path / f".local/state/tandem/history-127.0.0.1-{port}.sqlite"
    return make


def age(file, days):
    edit_sqlite(file, f"UPDATE tandem_documents SET written = written - {days * DAY}")


def test_by_default_each_address_has_a_private_file_that_outlives_a_kill(serve, tmp_path):
    port, env = free_port(), {"XDG_STATE_HOME": tmp_path / "state"}
    file = tmp_path / f"state/tandem/history-127.0.0.1-{port}.sqlite"
    with serve("--port", port, env=env) as server:
        server.await_log(f"listening on .*; the history is in {file}\n")
        reply = server.request("POST", RESPONSES, ASK)
        assert HEADER not in reply.headers
        conversation = server.client.conversations.create().id
        assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700
        assert {stat.S_IMODE(one.stat().st_mode) for one in file.parent.iterdir()} == {0o600}
        with serve("--port", free_port(), env=env) as other:
            assert not is_stored(other, conversation)
        server.kill()
    with serve("--port", port, env=env) as server:
        assert server.request("GET", f"{RESPONSES}/{reply.json()['id']}").json() == reply.json()
        assert is_stored(server, conversation)


def test_a_fleet_keeps_one_history_and_its_workers_none(tandem, tmp_path):
    words = write_fleet(tmp_path, model()), "--port", free_port()
    env = {"XDG_STATE_HOME": tmp_path}
    with Supervisor(tandem, *words, env=env) as fleet:
        response = store(fleet)
    with Supervisor(tandem, *words, env=env) as fleet:
        assert is_stored(fleet, response)
    assert len(list(tmp_path.glob("tandem/*.sqlite"))) == 1


@pytest.mark.parametrize(
    "env",
    [{"HOME": None}, {"HOME": "/proc"}, {"HOME": "absent"}, {"XDG_STATE_HOME": "/dev/null/state"}],
)
def test_without_a_state_folder_it_is_in_memory_and_says_so(at_home, tmp_path, env):
    env = {"HOME": tmp_path / "absent"} if env.get("HOME") == "absent" else env
    with at_home(env=env) as gateway:
        gateway.await_log("listening on .*; the history is in memory.*no state folder")
        for path, body in [(RESPONSES, ASK | {"stream": True}), ("/v1/conversations", {})]:
            assert gateway.request("POST", path, body).headers[HEADER] == "memory"
        assert gateway.request("GET", f"{RESPONSES}/resp_lost").headers[HEADER] == "memory"
        assert is_stored(gateway, store(gateway))
    assert list(tmp_path.iterdir()) == []


def test_a_port_that_is_chosen_anew_each_time_leaves_no_file(tandem, brief, tmp_path):
    with Gateway(tandem, [brief], env={"XDG_STATE_HOME": tmp_path}) as gateway:
        assert gateway.request("POST", RESPONSES, ASK).headers[HEADER] == "memory"
        assert "give --port or --history" in gateway.log()
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_default_file_stops_the_start_and_is_left_alone(tandem, tmp_path):
    port = free_port()
    file = tmp_path / f"tandem/history-127.0.0.1-{port}.sqlite"
    file.parent.mkdir()
    file.write_text("not a database, though long enough to be taken for one")
    done = tandem("gateway", "--port", port, env={"XDG_STATE_HOME": tmp_path}, check=False)
    assert done.returncode == 1 and str(file) in done.stderr
    assert file.read_text().startswith("not a database")


def test_responses_expire_after_30_days_but_no_chain_in_use_and_no_conversation(at_home):
    with at_home() as gateway:
        conversation = gateway.client.conversations.create().id
        lone, first = store(gateway), store(gateway)
        age(at_home.file, 29)
        last = store(gateway, previous_response_id=first)
        assert is_stored(gateway, lone)
        age(at_home.file, 2)
        assert not is_stored(gateway, lone)
        assert is_stored(gateway, first) and is_stored(gateway, last)
    age(at_home.file, 29)
    with at_home():
        assert edit_sqlite(at_home.file, "SELECT id FROM tandem_documents") == [(conversation,)]
        assert edit_sqlite(at_home.file, "SELECT * FROM tandem_items") == []


def test_a_file_that_the_user_names_keeps_everything(at_home, tmp_path):
    with at_home("--history", f"sqlite:{tmp_path}/own") as gateway:
        response = store(gateway)
    age(tmp_path / "own", 1000)
    with at_home("--history", f"sqlite:{tmp_path}/own", "--history-size", "1M") as gateway:
        assert is_stored(gateway, response)


@pytest.mark.parametrize("flags", [[], ["--history", "memory"]], ids=["file", "memory"])
def test_a_key_that_is_over_its_limit_evicts_only_its_own(at_home, flags):
    with at_home(*flags, "--history-size", "50K", "--api-key", "ann", "bob") as gateway:
        anns = [store(gateway, "ann", input=LARGE) for _ in range(3)]
        bobs = [store(gateway, "bob", input=LARGE) for _ in range(12)]
        assert [is_stored(gateway, id, "bob") for id in bobs] == 8 * [False] + 4 * [True]
        body = {"items": [{"role": "user", "content": LARGE}]}
        for _ in range(12):
            gateway.request("POST", "/v1/conversations", body, {"x-api-key": "bob"})
        assert all(is_stored(gateway, id, "ann") for id in anns)


def test_a_full_file_refuses_more_sooner_than_break_a_conversation_or_a_chain(at_home):
    body = {"items": [{"role": "user", "content": LARGE}]}
    with at_home("--history-size", "50K") as gateway:
        conversation = gateway.request("POST", "/v1/conversations", body).json()["id"]
        chain = [None]
        for _ in range(3):
            chain.append(store(gateway, input=LARGE, previous_response_id=chain[-1]))
        more = ASK | {"input": LARGE, "previous_response_id": chain[-1]}
        refused = gateway.request("POST", RESPONSES, more)
        assert refusal(refused)[0] == 400 and "--history-size" in refused.text
        assert all(is_stored(gateway, id) for id in [conversation, *chain[1:]])
        gateway.client.conversations.delete(conversation)
        assert gateway.request("POST", RESPONSES, more).status_code == 200


def test_a_limit_counts_what_a_file_held_before_it_was_set(at_home, tmp_path):
    flags = "--history", f"sqlite:{tmp_path}/own"
    with at_home(*flags) as gateway:
        old = [store(gateway, input=LARGE) for _ in range(4)]
    with at_home(*flags, "--history-size", "50K") as gateway:
        new = store(gateway, input=LARGE)
        assert [is_stored(gateway, id) for id in [*old, new]] == [False] + 4 * [True]


def test_a_chain_gives_the_prompt_of_the_whole_request_on_any_server(tandem, brief, history):
    def prompt():
        return json.loads(brief.calls[-1].body)["messages"]

    whole, chain = [], [None]
    with Gateway(tandem, [brief], *history) as gateway:
        for turn in range(5):
            chain.append(store(gateway, input=f"Turn {turn}", previous_response_id=chain[-1]))
            whole.append({"role": "user", "content": f"Turn {turn}"})
            assert prompt() == whole
            whole.append({"role": "assistant", "content": "So"})
        if history[1] == "memory":
            return
        with Gateway(tandem, [brief], *history) as other:
            store(other, previous_response_id=chain[-1])
            assert prompt()[:-1] == whole
            other.client.responses.delete(chain[2])
        refused = gateway.request("POST", RESPONSES, ASK | {"previous_response_id": chain[-1]})
        assert refusal(refused) == (400, "previous_response_not_found") and chain[2] in refused.text


@pytest.mark.parametrize(("days", "is_kept"), [(39, False), (41, True), (-1, True)])
@pytest.mark.parametrize("is_named", [False, True])
def test_the_expiry_of_a_file_can_be_chosen(at_home, days, is_kept, is_named):
    with at_home() as gateway:
        old = store(gateway)
    age(at_home.file, 40)
    named = ["--history", f"sqlite:{at_home.file}"] * is_named
    with at_home(*named, f"--history-expiry={days}") as gateway:
        assert is_stored(gateway, old) == is_kept
