"""One worker computes the prompt and another answers, with the tokens that either gives alone."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from model_runs import LATENT_OR_SPARSE
from serve_fixtures import COMPLETIONS, MINIATURE, SHORT, make_certificate, refusal
from servers import Gateway, wait_until
from stand_ins import StandIn

PAGE, PAGES = 32, "/tandem/pages"
COMPUTED, RECEIVED = "tandem:computed_tokens_total", "tandem:pages_received_total"
KEY = {"X-Tandem-Peer-Key": "p"}
FAILURES = "tandem:remote_prefill_failures_total"


@pytest.fixture(scope="module")
def alone(serve):
    with serve() as running:
        yield running


@pytest.fixture(scope="module")
def prefill(serve):
    with serve("--role", "prefill") as running:
        yield running


@pytest.fixture
def decode(serve):
    # Guesses would count among the computed tokens.
    with serve("--role", "decode", "--draft", "off") as running:
        yield running


def split(tandem, prefill, decode, *flags):
    return Gateway(tandem, [], *flags, prefill=[prefill], decode=[decode])


def like(worker, script=None):
    """A stand-in that the gateway takes for a tandem worker with the same numerics."""
    fingerprint = worker.client.models.retrieve("m").fingerprint
    return StandIn(script, owner="tandem", fingerprint=fingerprint)


def asking(length, start=0, **fields):
    prompt = [(start + 7 * index) % 256 for index in range(length)]
    return SHORT | {"prompt": prompt, "seed": 1, "logprobs": 2} | fields


def answer(server, body, headers=None):
    return server.request("POST", COMPLETIONS, body, headers).raise_for_status().json()


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("name", ["qwen35", "gemma4", *LATENT_OR_SPARSE])
def test_every_kind_of_state_travels_with_the_pages(tandem, serve, name):
    model = MINIATURE.with_name(name)
    first, longer = asking(300, max_tokens=40), asking(700, max_tokens=40)
    with (
        serve(model=model) as alone,
        serve("--role", "prefill", model=model) as prefill,
        serve("--role", "decode", "--draft", "off", model=model) as decode,
        split(tandem, prefill, decode) as gateway,
    ):
        for body in (first, longer):
            assert answer(gateway, body)["choices"] == answer(alone, body)["choices"]
        assert decode.metric(COMPUTED) == 300 % PAGE + 700 % PAGE + 2 * 39
        assert prefill.metric(COMPUTED) == 700 // PAGE * PAGE
        assert (decode.metric(RECEIVED) > 700 // PAGE) == (name in ("qwen35", "gemma4", "qwen4"))
        assert decode.metric(FAILURES) == 0


@pytest.mark.parametrize("length", [1, 32, 33, 64, 700])
def test_the_decode_worker_computes_at_most_one_page(tandem, alone, prefill, decode, length):
    body = asking(length, length, n=2)
    with split(tandem, prefill, decode) as gateway:
        reply = answer(gateway, body)
    assert reply["choices"] == answer(alone, body)["choices"] and cached(reply) == 0
    pages = (length - 1) // PAGE
    assert (decode.metric(RECEIVED), decode.metric(FAILURES)) == (pages, 0)
    # The second answer may compute the prompt's last few tokens too.
    assert decode.metric(COMPUTED) <= length - pages * PAGE + 8 + 2 * 3


def test_only_the_pages_that_are_lacking_move_and_a_salt_keeps_them_apart(tandem, prefill, decode):
    with split(tandem, prefill, decode) as gateway:
        before = prefill.metric("tandem:pages_sent_total")
        for body, pages, tokens in (
            (asking(100, 3), 3, 0),
            (asking(200, 3), 6, 96),
            (asking(200, 3), 6, 199),
            (asking(200, 3, cache_salt="other"), 12, 0),
        ):
            assert cached(answer(gateway, body)) == tokens
            assert prefill.metric("tandem:pages_sent_total") - before == pages
            assert decode.metric(RECEIVED) == pages


def test_no_page_is_lost_in_a_crowd_with_little_memory(tandem, serve, alone):
    small = ("--max-model-len", 320, "--max-num-seqs", 2)
    bodies = [asking(290, number, max_tokens=20) for number in range(40)]
    bodies.append(
        asking(0, max_tokens=20, prompt=[asking(290, 50 + n)["prompt"] for n in range(4)])
    )
    with (
        serve("--role", "prefill", "--max-model-len", 320, "--max-num-seqs", 1) as prefill,
        serve("--role", "decode", "--draft", "off", *small) as decode,
        split(tandem, prefill, decode) as gateway,
        ThreadPoolExecutor(len(bodies)) as pool,
    ):
        got = list(pool.map(lambda body: answer(gateway, body)["choices"], bodies))
        assert (decode.metric(RECEIVED), decode.metric(FAILURES)) == (44 * 9, 0)
        assert decode.metric(COMPUTED) == 44 * (2 + 19)
        wait_until(lambda: not prefill.metric("tandem:kv_pages", state="held"))
        assert not decode.metric("tandem:kv_pages", state="held")
    assert got == [answer(alone, body)["choices"] for body in bodies]


def test_a_backlog_at_one_prefill_worker_holds_up_no_other(serve):
    def script(call):
        call.start_stream()
        while not done.wait(0.2):
            call.send(b".")
        call.hang_up()

    def through(peer, body):
        return answer(decode, body, KEY | {"X-Tandem-Prefill": peer.url})

    done = threading.Event()
    with (
        serve("--role", "prefill", "--peer-key", "p") as prefill,
        serve("--role", "decode", "--peer-key", "p") as decode,
        StandIn(script) as slow,
        ThreadPoolExecutor(20) as pool,
    ):
        try:
            waiting = [pool.submit(through, slow, asking(100, start)) for start in range(20)]
            wait_until(lambda: len(slow.calls) >= 16)
            through(prefill, asking(100, 50))
            assert cached(through(slow, asking(100, 50))) == 99
            assert len(slow.calls) == 16 and not any(one.done() for one in waiting)
        finally:
            done.set()
        assert all(one.result()["choices"] for one in waiting)


def flip_a_bit(stream):
    middle = len(stream) // 2
    return stream[:middle] + bytes([stream[middle] ^ 1]) + stream[middle + 1 :]


@pytest.mark.parametrize(
    ("spoil", "pages", "cause"),
    [
        (flip_a_bit, 2, "a page arrived damaged"),
        (lambda stream: stream[: len(stream) // 2], 2, "its pages ended early"),
        (lambda stream: b"<html>", 0, "something other than the pages"),
        (lambda stream: b'.E{"error": {"message": "no\\nroom"}}', 0, r"no\nroom"),
    ],
)
def test_a_spoilt_transfer_changes_no_token(tandem, alone, prefill, decode, spoil, pages, cause):
    def script(call):
        stream = spoil(prefill.request("POST", call.path, call.body, dict(call.headers)).content)
        call.start_stream()
        for start in range(0, len(stream), 999):
            call.send(stream[start : start + 999])
        call.send(b"")

    body = asking(5 * PAGE + 1)
    with like(decode, script) as spoiler, split(tandem, spoiler, decode) as gateway:
        assert answer(gateway, body)["choices"] == answer(alone, body)["choices"]
    assert (decode.metric(RECEIVED), decode.metric(FAILURES)) == (pages, 1)
    assert cause in decode.log()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_requests_outlive_the_prefill_worker(tandem, serve, alone, decode, blow):
    with serve("--role", "prefill") as victim, split(tandem, victim, decode) as gateway:
        victim.process.send_signal(blow)
        for body in asking(100), asking(100, 1):
            assert answer(gateway, body)["choices"] == answer(alone, body)["choices"]
        victim.kill()
        gateway.await_log(f"worker {victim.url} is down")
    assert decode.metric(FAILURES) >= 1 and decode.metric(RECEIVED) == 0
    assert decode.log().count("silent for 5 s") == (blow == signal.SIGSTOP), decode.log()


def test_the_prefill_worker_answers_when_no_decode_worker_can(tandem, alone, prefill, decode):
    with split(tandem, prefill, decode) as gateway:
        decode.kill()
        assert answer(gateway, asking(100))["choices"] == answer(alone, asking(100))["choices"]
        assert gateway.count("worker_failures_total", decode) == 1


def test_a_worker_with_other_numerics_is_passed_over(tandem, serve, prefill, decode):
    with serve("--role", "prefill", "--kv", "f16") as unlike:
        with Gateway(tandem, [], prefill=[unlike, prefill], decode=[decode]) as gateway:
            for start in range(4):
                answer(gateway, asking(100, start))
        assert decode.metric(RECEIVED) == 4 * 3
        with split(tandem, unlike, decode) as gateway:
            answer(gateway, asking(100, 9))
        assert unlike.metric(COMPUTED) == 0 and "computes its own prompts" in gateway.log()


@pytest.mark.parametrize("flags", [[], ["--role", "decode", "--peer-key", "other"]])
def test_a_worker_that_would_not_take_pages_still_answers(tandem, serve, alone, prefill, flags):
    with serve(*flags) as odd, split(tandem, prefill, odd, "--disable-retries") as gateway:
        assert answer(gateway, asking(100))["choices"] == answer(alone, asking(100))["choices"]
    assert "would not take pages" in gateway.log()


def test_a_client_that_leaves_ends_the_transfer(tandem, decode):
    def script(call):
        call.start_stream()
        call.await_hang_up()

    with like(decode, script) as slow, split(tandem, slow, decode) as gateway:
        with httpx.stream("POST", gateway.url + COMPLETIONS, json=asking(100, stream=True)):
            wait_until(lambda: slow.calls)
        wait_until(lambda: slow.hang_ups)
    assert decode.metric(COMPUTED) == decode.metric(FAILURES) == 0


def test_a_client_cannot_name_a_peer(tandem, serve, alone, decode):
    with like(decode) as bait, serve("--role", "decode", "--peer-key", "p") as keyed:
        named = {"X-Tandem-Prefill": bait.url}
        for server, headers, code in (
            (alone, named, "wrong_role"),
            (keyed, named, "peer_key_required"),
            (keyed, named | {"X-Tandem-Peer-Key": "q"}, "peer_key_required"),
            (decode, named, "peer_key_required"),
        ):
            assert refusal(server.request("POST", COMPLETIONS, asking(100), headers)) == (403, code)
        port = int(bait.url.rpartition(":")[2])
        body = asking(100, bootstrap_host="127.0.0.1", bootstrap_port=port, bootstrap_room=1)
        with Gateway(tandem, [], decode=[decode]) as gateway:
            answer(gateway, body, named)
            gateway.await_log("prefill=none")
        assert bait.calls == []


def test_the_pair_works_with_keys_and_tls_and_joins_at_run_time(tandem, serve, alone, tmp_path):
    certificate, key = make_certificate(tmp_path)
    keys = ("--api-key", "k", "--peer-key", "p")
    tls, trust = (
        ("--ssl-certfile", certificate, "--ssl-keyfile", key),
        ("--ca-cert-path", certificate),
    )
    with (
        serve("--role", "prefill", *keys, *tls, certificate=certificate) as prefill,
        serve("--role", "decode", *keys, *trust) as decode,
        Gateway(
            tandem,
            [],
            "--worker-api-key",
            "k",
            "--admin-api-key",
            "a",
            *trust,
            env={"TANDEM_PEER_KEY": "p"},
        ) as gateway,
    ):
        gateway.headers = {"Authorization": "Bearer a"}
        for role, worker in {"prefill": prefill, "decode": decode}.items():
            gateway.request("POST", "/workers", {"url": worker.url, "worker_type": role})
            gateway.await_log(f"worker {worker.url} is ready")
        listed = gateway.request("GET", "/workers").json()["workers"]
        assert [worker["worker_type"] for worker in listed] == ["prefill", "decode"]
        assert answer(gateway, asking(100))["choices"] == answer(alone, asking(100))["choices"]
        decode.await_log("status=200.*prompt_tokens=100")
        prefill.await_log(f"{PAGES} status=200")
        assert "failed" not in decode.log()
        as_client = prefill.request("POST", PAGES, {}, {"Authorization": "Bearer k"})
        assert refusal(as_client) == (403, "peer_key_required")


def test_a_wrong_request_for_pages_is_refused(tandem, prefill, decode):
    with like(decode) as spy, split(tandem, spy, decode) as gateway:
        answer(gateway, asking(100))
    sound = json.loads(spy.calls[0].body)
    key = {name: spy.calls[0].headers[name] for name in KEY}
    assert prefill.request("POST", PAGES, sound, key).status_code == 200
    for change, status in (
        ({"version": 2}, 409),
        ({"fingerprint": "0" * 64}, 409),
        ({"tokens": [1] * 33}, 400),
        ({"tokens": []}, 400),
        ({"tokens": [9999] * 32}, 400),
        ({"first_page": 3}, 400),
    ):
        assert refusal(prefill.request("POST", PAGES, sound | change, key))[0] == status
    assert decode.request("POST", PAGES, sound).status_code == 404


def test_the_local_key_is_private_and_a_fault_in_it_is_explained(tandem, serve, tmp_path):
    env = {"XDG_CACHE_HOME": tmp_path}
    with serve("--role", "decode", env=env):
        (file,) = (tmp_path / "tandem").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text("")
    done = tandem("serve", MINIATURE, "--port", 0, "--role", "decode", env=env, check=False)
    assert done.returncode == 1 and "is damaged). Give one with --peer-key" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--role", "decode", "--host", "0.0.0.0"], "--role needs --peer-key"),
        (["--peer-key", "p"], "--peer-key needs --role"),
        (["--role", "prefill", "--peer-key", "a b"], "--peer-key is not a key"),
    ],
)
def test_a_role_that_could_not_tell_peers_from_clients_does_not_start(tandem, flags, cause):
    done = tandem("serve", MINIATURE, "--port", 0, *flags, check=False)
    assert done.returncode == 2 and cause in done.stderr
