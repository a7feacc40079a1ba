"""The worker's gRPC port, as a client made from SGLang's own .proto files sees it."""

import contextlib
import hashlib
import io
import resource
import socket
import zipfile
from pathlib import Path

import grpc
import pytest
from completions import prompt_of
from serve_fixtures import COMPLETIONS, MINIATURE
from servers import wait_until
from smg_grpc_proto import sglang_scheduler_pb2 as wire
from smg_grpc_proto import sglang_scheduler_pb2_grpc as service
from smg_grpc_proto.generated import common_pb2 as common

PROMPT = prompt_of(40)
ENDLESS = {"max_new_tokens": 900, "ignore_eos": True, "n": 64}


def connect(worker):
    options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
    return service.SglangSchedulerStub(grpc.insecure_channel(worker.by_grpc.address, options))


def request_for(sampling=None, prompt=PROMPT, **fields):
    params = wire.SamplingParams(**{"max_new_tokens": 12, "top_k": -1} | (sampling or {}))
    tokens = wire.TokenizedInput(input_ids=prompt)
    return wire.GenerateRequest(tokenized=tokens, sampling_params=params, **fields)


def over_http(worker, **fields):
    body = {"prompt": PROMPT, "max_tokens": 12, "temperature": 0, "return_token_ids": True}
    return worker.request("POST", COMPLETIONS, body | fields).json()["choices"][0]


def failure_of(call):
    with pytest.raises(grpc.RpcError) as caught:
        list(call)
    return caught.value.code(), caught.value.details()


@pytest.fixture(scope="module")
def worker(serve):
    with serve("--grpc-port", 0, "--override-generation-config", '{"seed": 3}') as running:
        yield running


@pytest.fixture(scope="module")
def stub(worker):
    return connect(worker)


def test_a_stream_and_a_whole_answer_have_the_tokens_of_http(worker, stub):
    sampling = {"temperature": 0.7, "top_p": 0.9, "ignore_eos": True}
    own = over_http(worker, **sampling, logprobs=2, echo=True)
    fields = {"return_logprob": True, "top_logprobs_num": 2, "request_id": "r"}
    (whole,) = (one.complete for one in stub.Generate(request_for(sampling, **fields)))
    assert list(whole.output_ids) == own["token_ids"]
    assert (whole.finish_reason, whole.prompt_tokens, whole.completion_tokens) == ("length", 40, 12)
    first, *scores = whole.input_logprobs.token_logprobs
    assert not first.HasField("value")
    logprobs = [score.value for score in scores] + list(whole.output_logprobs.token_logprobs)
    assert logprobs == pytest.approx(own["logprobs"]["token_logprobs"][1:])
    assert {len(top.token_ids) for top in whole.output_logprobs.top_logprobs} == {2}

    *chunks, last = stub.Generate(request_for(sampling, stream=True, request_id="r"))
    assert [id for one in chunks for id in one.chunk.token_ids] == own["token_ids"]
    assert [one.chunk.completion_tokens for one in chunks] == list(range(1, 13))
    assert (last.request_id, list(last.complete.output_ids)) == ("r", own["token_ids"][-1:])
    assert last.complete.cached_tokens >= 32


def test_what_stopped_an_answer_is_named(worker, stub):
    token = over_http(worker)["token_ids"][0]
    (by_token,) = stub.Generate(request_for({"stop_token_ids": [token]}))
    assert (by_token.complete.finish_reason, by_token.complete.matched_token_id) == ("stop", token)

    (letter,) = worker.request("POST", "/tokenize", {"prompt": "a"}).json()["tokens"][-1:]
    sampling = {"logit_bias": {str(letter): 100}, "stop": ["zz", "aaa"]}
    (by_text,) = stub.Generate(request_for(sampling))
    assert (by_text.complete.matched_stop_str, by_text.complete.completion_tokens) == ("aaa", 3)


def test_abort_and_hanging_up_both_end_a_request(worker, stub):
    call = stub.Generate(request_for(ENDLESS, stream=True, request_id="long"))
    next(call)
    assert not stub.Abort(wire.AbortRequest(request_id="other")).success
    assert stub.Abort(wire.AbortRequest(request_id="long")).success
    assert [one.complete.finish_reason for one in call if one.HasField("complete")] == [
        "abort"
    ] * 64

    call = stub.Generate(request_for(ENDLESS, stream=True))
    next(call)
    assert stub.GetLoads(wire.GetLoadsRequest()).loads[0].num_total_reqs == 64
    call.cancel()
    worker.await_log("Generate status=200 .* end=disconnected")
    wait_until(lambda: stub.GetLoads(wire.GetLoadsRequest()).loads[0].num_total_reqs == 0)


def test_it_describes_itself_and_hands_out_its_tokenizer(stub):
    assert stub.HealthCheck(wire.HealthCheckRequest()).healthy
    info = stub.GetModelInfo(wire.GetModelInfoRequest())
    assert (info.served_model_name, info.is_generation) == ("m", True)
    assert info.max_context_length > 0 and info.vocab_size > 0 and info.eos_token_ids
    assert stub.GetServerInfo(wire.GetServerInfoRequest()).server_args["served_model_name"] == "m"

    chunks = list(stub.GetTokenizer(common.GetTokenizerRequest()))
    archive = b"".join(chunk.data for chunk in chunks)
    assert chunks[-1].sha256 == hashlib.sha256(archive).hexdigest()
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        assert files.read("tokenizer.json") == (MINIATURE / "tokenizer.json").read_bytes()
        assert not any(name.endswith(".safetensors") for name in files.namelist())


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (request_for(prompt=[]), "empty"),
        (request_for(prompt=[2**32 - 1]), "vocabulary"),
        (request_for(prompt=[5] * 100_000), "maximum context length"),
        (request_for({"temperature": float("nan")}), "temperature"),
        (request_for({"n": 129}), "n is 129"),
        (request_for({"ebnf_grammar": "root ::= x"}), "ebnf_grammar"),
        (request_for({"regex": r"(a)\1"}), "back-reference"),
        (request_for({"logit_bias": {"x": 1}}), "logit_bias"),
        (request_for({"logit_bias": {"5": float("nan")}}), "logit_bias"),
        (request_for({"stop": [""]}), "stop string"),
        (request_for(lora_id="a"), "lora_id"),
        (request_for({"custom_params": {"a": 1}}), "custom_params"),
        (request_for(disaggregated_params={"bootstrap_room": 1}), "disaggregated_params"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_refused_with_its_cause(stub, wrong, cause):
    code, message = failure_of(stub.Generate(wrong))
    assert code == grpc.StatusCode.INVALID_ARGUMENT and cause in message


def test_a_method_that_it_lacks_is_unimplemented(stub):
    assert stub.Embed.future(wire.EmbedRequest()).code() == grpc.StatusCode.UNIMPLEMENTED


def test_the_key_and_the_limits_of_http_hold_here_too(serve):
    flags = ["--api-key", "k", "--max-num-seqs", 64, "--max-queued-requests", 0]
    with serve("--grpc-port", 0, *flags, "--write-timeout", 2, "--max-body-size", "1K") as worker:
        stub, key = connect(worker), [("authorization", "Bearer k")]
        assert stub.HealthCheck(wire.HealthCheckRequest()).healthy
        assert failure_of(stub.Generate(request_for()))[0] == grpc.StatusCode.UNAUTHENTICATED
        _, message = failure_of(stub.Generate(request_for(prompt=[200] * 900), metadata=key))
        assert "larger than max" in message

        unread = stub.Generate(request_for(ENDLESS, stream=True), metadata=key)
        next(unread)
        code, message = failure_of(stub.Generate(request_for(), metadata=key))
        assert code == grpc.StatusCode.RESOURCE_EXHAUSTED and "busy" in message
        worker.await_log("end=write_timeout")


def test_an_abort_needs_an_id_and_passes_a_full_server(serve):
    with serve("--grpc-port", 0, "--max-connections", 1) as worker:
        stub = connect(worker)
        call = stub.Generate(request_for(ENDLESS, stream=True, request_id="long"))
        next(call)
        assert "limit of calls" in failure_of(stub.Generate(request_for()))[1]
        assert stub.Abort.future(wire.AbortRequest()).code() == grpc.StatusCode.INVALID_ARGUMENT
        assert stub.Abort(wire.AbortRequest(request_id="long")).success


def silent_connection(worker):
    host, _, port = worker.by_grpc.address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout=60)


def is_healthy(worker):
    return connect(worker).HealthCheck(wire.HealthCheckRequest(), timeout=60).healthy


def test_connections_are_limited_and_silent_ones_are_closed(serve):
    with serve("--grpc-port", 0, "--max-connections", 2, "--read-timeout", 2) as worker:
        with silent_connection(worker) as first, silent_connection(worker) as second:
            with silent_connection(worker) as surplus:
                assert surplus.recv(1) == b""
            worker.await_log("the gRPC port has its limit of 2 connections")
            for silent in (first, second):
                assert silent.makefile("rb").read() != b""  # The server's settings.
        assert is_healthy(worker)


def test_the_port_outlasts_a_lack_of_descriptors(serve):
    with serve("--grpc-port", 0) as worker:
        few = len(list(Path(f"/proc/{worker.process.pid}/fd").iterdir())) + 4
        resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (few, few))
        with contextlib.ExitStack() as held:
            for _ in range(12):
                held.enter_context(silent_connection(worker))
            worker.await_log("cannot accept connections")
        assert is_healthy(worker)


def test_a_port_that_is_taken_is_an_error(tandem, worker):
    port = worker.by_grpc.address.rpartition(":")[2]
    done = tandem("serve", MINIATURE, "--port", 0, "--grpc-port", port, check=False)
    assert done.returncode == 1 and "--grpc-port" in done.stderr


def test_with_require_reasoning_a_pattern_binds_only_the_answer(agent_worker):
    def output(**fields):
        request = request_for({"regex": "yes", "logit_bias": {"65": 100}}, **fields)
        return bytes(next(connect(agent_worker).Generate(request)).complete.output_ids)

    assert (output(), output(require_reasoning=True)) == (b"yes", b"A" * 12)
