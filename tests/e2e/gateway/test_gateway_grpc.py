"""What is particular to a gateway with gRPC workers. The API's own tests go through one too."""

import contextlib
import hashlib
import io
import json
import signal
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor

import gguf_export
import grpc
import httpx
import pytest
from completions import PAGE, complete, prompt_of
from serve_fixtures import CHAT, COMPLETIONS, MINIATURE, SHORT, TORRENT, make_certificate, refusal
from servers import Gateway
from smg_grpc_proto import sglang_scheduler_pb2 as wire
from smg_grpc_proto import sglang_scheduler_pb2_grpc as service
from smg_grpc_proto.generated import common_pb2 as common
from streams import essence, events_in, stream

GRPC = ("--grpc-port", 0)
CHATS = "/v1/chat/completions"
WATCHFUL = ["--health-check-interval-secs", 0.1, "--health-check-timeout-secs", 1]


def port_of(worker):
    return worker.by_grpc.address.rpartition(":")[2]


def chat_tokens(server):
    body = CHAT | {"max_tokens": 8, "return_token_ids": True}
    reply = server.request("POST", CHATS, body).raise_for_status().json()
    return reply["prompt_token_ids"], reply["choices"][0]["token_ids"]


@pytest.mark.parametrize("heir", ["grpc", "http"])
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_stream_outlives_its_worker(tandem, serve, heir, blow):
    body = TORRENT | {"seed": 1, "echo": True, "n": 32}
    with serve(*GRPC) as first, serve(*GRPC) as second:
        workers = [first.by_grpc, second.by_grpc if heir == "grpc" else second]
        with Gateway(tandem, workers, *WATCHFUL) as gateway:
            url = gateway.url + COMPLETIONS
            with httpx.stream("POST", url, json=body, trust_env=False, timeout=300) as response:
                pieces = response.iter_text()
                text = next(pieces)
                first.process.send_signal(blow)
                text += "".join(pieces)
            first.kill()
            assert gateway.count("resumes_total") == 1
        assert essence(events_in(text)) == essence(stream(second, COMPLETIONS, body))


def test_a_client_that_leaves_stops_the_generation(tandem, serve):
    with serve(*GRPC) as worker, Gateway(tandem, [worker.by_grpc]) as gateway:
        url = gateway.url + COMPLETIONS
        with httpx.stream("POST", url, json=TORRENT | {"n": 64}, trust_env=False) as response:
            next(response.iter_bytes())
        worker.await_log("Generate status=200 .* end=disconnected")
        assert worker.metric("vllm:generation_tokens_total") < 64 * TORRENT["max_tokens"] / 2


def test_the_operators_settings_reach_the_gateway_also_after_a_restart(tandem, serve, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{{ greeting }} {{ messages[0].content }}")

    def flags(greeting):
        arguments = json.dumps({"greeting": greeting})
        text = ["--chat-template", template, "--default-chat-template-kwargs", arguments]
        return [*text, "--override-generation-config", '{"seed": 4, "temperature": 3}']

    with serve(*GRPC, *flags("Ho")) as old, Gateway(tandem, [old.by_grpc]) as gateway:
        before = chat_tokens(gateway)
        assert before == chat_tokens(old)
        old.kill()
        with serve("--grpc-port", port_of(old), *flags("Good day")) as new:
            assert chat_tokens(gateway) == chat_tokens(new) != before


def test_a_gguf_files_tokenizer_and_template_reach_the_gateway(tandem, serve, tmp_path):
    with serve(*GRPC, model=gguf_export.export(MINIATURE, tmp_path / "model.gguf")) as worker:
        with Gateway(
            tandem, [worker.by_grpc], env={"TMPDIR": tmp_path / "missing"}, ready=False
        ) as gateway:
            gateway.await_log("waiting for worker .* Set TMPDIR")
        with Gateway(tandem, [worker.by_grpc]) as gateway:
            body = {"prompt": "héllo wörld"}
            replies = [one.request("POST", "/tokenize", body).json() for one in (gateway, worker)]
            assert replies[0] == replies[1] and replies[0]["tokens"]
            assert chat_tokens(gateway)[0] == chat_tokens(worker)[0]


def test_a_split_pair_works_over_tls_with_keys(tandem, serve, tmp_path):
    certificate, key = make_certificate(tmp_path)
    tls = ("--ssl-certfile", certificate, "--ssl-keyfile", key, *GRPC, "--api-key", "k")
    trust = ("--ca-cert-path", certificate)
    options = {"certificate": certificate, "api_key": "k"}
    with (
        serve(*tls, "--role", "prefill", **options) as prefill,
        serve(*tls, *trust, "--role", "decode", **options) as decode,
    ):
        pair = {"prefill": [prefill.by_grpc], "decode": [decode.by_grpc]}
        with Gateway(tandem, [], *trust, "--worker-api-key", "k", **pair) as gateway:
            prompt = prompt_of(5 * PAGE + 3)
            assert complete(gateway, prompt).bits == complete(prefill, prompt).bits
            assert decode.metric("tandem:pages_received_total") == 5
        for flags, cause in [(trust, "--worker-api-key"), ((), "Ssl handshake failed")]:
            with Gateway(tandem, [decode.by_grpc], *flags, ready=False) as gateway:
                gateway.await_log(f"waiting for worker grpcs://.*{cause}")


def test_a_worker_joins_at_run_time_and_is_profiled(tandem, serve, tmp_path):
    profiler = json.dumps({"profiler": "trace", "dir": str(tmp_path)})
    with serve(*GRPC, "--profiler-config", profiler) as worker, Gateway(tandem, []) as gateway:
        for wrong in (worker.by_grpc.url + "/v1", "grpc://127.0.0.1"):
            assert refusal(gateway.request("POST", "/workers", {"url": wrong}))[0] == 400
        gateway.request("POST", "/workers", {"url": worker.by_grpc.url}).raise_for_status()
        gateway.await_log("is ready")
        (listed,) = gateway.request("GET", "/workers").json()["workers"]
        assert (listed["url"], listed["connection_mode"]) == (worker.by_grpc.url, "grpc")

        gateway.request("POST", "/start_profile", {"profile_prefix": "p"}).raise_for_status()
        gateway.request("POST", COMPLETIONS, SHORT, {"X-Request-Id": "mine"}).raise_for_status()
        (stopped,) = gateway.request("POST", "/stop_profile").json()["workers"]
        assert sorted(stopped["response"]["files"]) == sorted(map(str, tmp_path.glob("p*"))) != []
        worker.await_log("request id=mine .*Generate")
        assert refusal(gateway.request("POST", "/v1/embeddings", {"model": "m"}))[0] == 404


class Foreign(service.SglangSchedulerServicer):
    """A worker that knows only SGLang's fields, and repeats the prompt's last token."""

    def HealthCheck(self, _request, _context):
        return wire.HealthCheckResponse(healthy=True)

    def GetModelInfo(self, _request, _context):
        return wire.GetModelInfoResponse(
            model_path="m", max_context_length=100, vocab_size=200, eos_token_ids=[2]
        )

    def GetTokenizer(self, _request, _context):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as files:
            files.write(MINIATURE / "tokenizer.json", "tokenizer.json")
        data = archive.getvalue()
        yield common.GetTokenizerChunk(data=data, sha256=hashlib.sha256(data).hexdigest())

    def Generate(self, request, context):
        count = request.sampling_params.max_new_tokens
        for _ in range(min(count, 5)):
            yield wire.GenerateResponse(chunk={"token_ids": request.tokenized.input_ids[-1:]})
        if count > 5:
            context.abort(grpc.StatusCode.INTERNAL, "out of order")
        yield wire.GenerateResponse(complete={"finish_reason": "length"})


@contextlib.contextmanager
def foreign_worker():
    server = grpc.server(ThreadPoolExecutor(4))
    service.add_SglangSchedulerServicer_to_server(Foreign(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield types.SimpleNamespace(url=f"grpc://127.0.0.1:{port}")
    finally:
        server.stop(0)


def test_a_worker_that_is_not_tandem_serves_and_its_failure_is_an_event(tandem):
    with foreign_worker() as worker, Gateway(tandem, [worker]) as gateway:

        def post(**fields):
            return gateway.request("POST", COMPLETIONS, {"prompt": "a", "max_tokens": 5} | fields)

        assert post().json()["choices"][0]["text"] == "aaaaa"
        stopped = post(stop="aa", max_tokens=9).json()
        assert stopped["choices"][0]["finish_reason"] == "stop"
        assert stopped["usage"]["completion_tokens"] == 2
        for wrong, cause in [
            ({"cache_salt": "mine"}, "cache_salt"),
            ({"ignore_eos": True, "stop_token_ids": [7]}, "ignore_eos"),
            ({"prompt": [200]}, "token 200"),
            ({"prompt": [5] * 100}, "context"),
        ]:
            reply = post(**wrong)
            assert reply.status_code == 400 and cause in reply.text
        broken = post(max_tokens=9, stream=True).text
        assert broken.count('"text":"a"') == 5 and "out of order" in broken
