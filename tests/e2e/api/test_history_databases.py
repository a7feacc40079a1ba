"""How the history uses its database: locks, timeouts, rights and the number of queries."""

import contextlib
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from history_fixtures import ASK, RESPONSES, is_stored, store
from serve_fixtures import refusal
from servers import Gateway

UNAVAILABLE = (503, "history_unavailable")


def on_insert(postgres, url, action):
    """Makes the database do this for each item that holds the word "poison"."""
    postgres.sql(
        url,
        f"CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; RETURN NEW; "
        "END $$; CREATE TRIGGER act BEFORE INSERT ON tandem_items FOR EACH ROW WHEN (NEW.body LIKE "
        "'%poison%') EXECUTE FUNCTION act()",
    )


def test_a_locked_sqlite_fails_all_writers_at_one_deadline(tandem, brief, tmp_path):
    with (
        Gateway(tandem, [brief], "--history", f"sqlite:{tmp_path}/history") as gateway,
        contextlib.closing(sqlite3.connect(tmp_path / "history")) as other,
        ThreadPoolExecutor(40) as clients,
    ):
        kept = store(gateway)
        other.execute("BEGIN IMMEDIATE")
        waiting = clients.submit(store, gateway)
        assert is_stored(gateway, kept) and not waiting.done()
        other.rollback()
        assert is_stored(gateway, waiting.result())

        other.execute("BEGIN IMMEDIATE")
        start = time.monotonic()
        replies = clients.map(lambda _: gateway.request("POST", RESPONSES, ASK), range(40))
        assert set(map(refusal, replies)) == {UNAVAILABLE}
        # The deadline is 9 s, so this allows for a slow machine, but not for a second wait.
        assert time.monotonic() - start < 17
        other.rollback()
        assert is_stored(gateway, store(gateway))


def test_a_query_that_times_out_is_cancelled_and_is_no_outage(tandem, brief, postgres):
    url = postgres.new_database()
    with Gateway(tandem, [brief], "--history", url) as gateway:
        on_insert(postgres, url, "PERFORM pg_sleep(600)")
        assert refusal(gateway.request("POST", RESPONSES, ASK | {"input": "poison"})) == UNAVAILABLE
        assert is_stored(gateway, store(gateway))
        sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        assert postgres.sql(url, sleepers) == "0"


@pytest.mark.parametrize(
    ("action", "status"), [("RAISE 'no'", 503), ("PERFORM NEW.body::integer", 400)]
)
def test_one_bad_statement_fails_only_its_request(tandem, brief, postgres, action, status):
    url = postgres.new_database()
    with Gateway(tandem, [brief], "--history", url) as gateway:
        on_insert(postgres, url, action)
        for _ in range(3):
            assert (
                refusal(gateway.request("POST", RESPONSES, ASK | {"input": "poison"}))[0] == status
            )
            assert is_stored(gateway, store(gateway))
        assert postgres.sql(url, "SELECT count(*) FROM tandem_documents") == "3"


def test_a_role_that_may_not_create_tables_uses_those_that_are_there(tandem, brief, postgres):
    url = postgres.new_database()
    postgres.sql(url, "CREATE ROLE writer LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    limited = url.replace("tandem@", "writer@")
    done = tandem("gateway", "--port", 0, "--history", limited, check=False)
    assert done.returncode == 1 and "permission denied" in done.stderr
    with Gateway(tandem, [brief], "--history", url):
        postgres.sql(
            url,
            "GRANT SELECT, INSERT, UPDATE, DELETE ON tandem_documents, tandem_items TO writer; "
            "GRANT SELECT ON tandem_schema TO writer; "
            "GRANT USAGE ON tandem_items_position_seq TO writer",
        )
    with Gateway(tandem, [brief], "--history", limited) as gateway:
        assert is_stored(gateway, store(gateway, previous_response_id=store(gateway)))
