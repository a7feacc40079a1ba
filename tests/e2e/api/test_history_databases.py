"""How the history uses its database: locks, timeouts, rights and the number of queries."""

import contextlib
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from history_fixtures import ASK, RESPONSES, is_stored, store, through_odbc
from serve_fixtures import refusal
from servers import Gateway, wait_until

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


def test_old_responses_expire_unless_a_newer_one_continues_them(tandem, brief, database):
    with Gateway(tandem, [brief], "--history", database.address) as gateway:
        chains = [[store(gateway, input="NUL \0")] for _ in range(2)]
        for chain in chains * 2:
            chain.append(store(gateway, previous_response_id=chain[-1]))
        conversation = gateway.client.conversations.create().id
        # These are more than one page of the sweep.
        rows = ", ".join(f"SELECT {n} AS n" for n in range(35)).replace(",", " UNION")
        database.sql(
            "INSERT INTO tandem_documents SELECT owner, concat('resp_0', a.n, 'x', b.n), 'text', "
            f"0, 0 FROM tandem_documents, ({rows}) a, ({rows}) b WHERE id = '{conversation}'"
        )
        database.sql("UPDATE tandem_documents SET written = written - 3 * 86400")
        ended, living = chains
        living.append(store(gateway, previous_response_id=living[-1]))
        with Gateway(tandem, [brief], "--history", database.address, "--history-expiry", 2):
            wait_until(lambda: database.sql("SELECT count(*) FROM tandem_documents") == "5")
        assert all(is_stored(gateway, id) for id in [*living, conversation])
        assert not any(is_stored(gateway, id) for id in ended)
        assert database.sql("SELECT count(*) FROM tandem_items") == "4"


def test_gateways_that_start_together_make_the_tables_once(tandem, brief, database):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(4) as starters:
        gateways = [Gateway(tandem, [brief], "--history", database.address) for _ in range(4)]
        first, *others = starters.map(stack.enter_context, gateways)
        kept = store(first)
        assert all(is_stored(other, kept) for other in others)


def test_postgres_has_the_same_tables_with_and_without_odbc(tandem, brief, postgres):
    url = postgres.new_database()
    with (
        Gateway(
            tandem, [brief], "--history-backend", "postgres", "--postgres-db-url", url
        ) as native,
        Gateway(tandem, [brief], "--history", through_odbc(url)) as odbc,
    ):
        odbc.await_log("the history is in PostgreSQL, through ODBC")
        assert is_stored(native, store(odbc, previous_response_id=store(native)))


def test_a_slip_in_a_connection_string_shows_no_password(tandem):
    done = tandem("gateway", "--port=0", "--history", "odbc:Driver={Nope;PWD=hush", check=False)
    assert "odbcinst -q -d" in done.stderr and "hush" not in done.stderr


def test_smgs_flags_for_oracle_reach_the_driver_with_that_name(tandem, brief, postgres, tmp_path):
    """There is no Oracle here, so PostgreSQL's driver takes its name. It knows UID, but not DBQ."""
    flags = (
        "--history-backend",
        "oracle",
        "--oracle-dsn",
        "(description=(a=b))",
        "--oracle-pool-max",
        4,
    )
    env = {"ATP_USER": "tandem", "ATP_PASSWORD": "hush;}", "ODBCSYSINI": tmp_path}
    done = tandem("gateway", "--port=0", *flags, env=env, check=False)
    assert done.returncode == 1 and "no driver in odbcinst.ini has Oracle" in done.stderr

    (tmp_path / "odbcinst.ini").write_text("[Oracle 23 ODBC driver]\nDriver=psqlodbcw.so\n")
    name = postgres.new_database().rpartition("/")[2]
    env |= {"PGHOST": "127.0.0.1", "PGPORT": postgres.port, "PGDATABASE": name}
    with Gateway(tandem, [brief], *flags, env=env) as gateway:
        assert is_stored(gateway, store(gateway))
    assert "hush" not in done.stderr + gateway.log()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--history-backend redis", "Use postgres"),
        ("--history-backend postgres", "needs --postgres-db-url"),
        ("--history-backend oracle", "needs --oracle-dsn"),
        ("--oracle-dsn a", "need --history-backend oracle"),
        ("--history-backend memory --history memory", "Keep one"),
        ("--history memory --history-expiry 1", "needs a database"),
        ("--history-expiry 0", "above 0"),
        ("--history odbc:a --history-size 1G", "Use --history-expiry"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(tandem, flags, cause):
    env = dict.fromkeys(["POSTGRES_DB_URL", "ATP_DSN", "ATP_TNS_ALIAS"])
    done = tandem("gateway", "--port=0", *flags.split(), env=env, check=False)
    assert done.returncode == 2 and cause in done.stderr
