"""A chat with images, through each way in which a gateway moves work between workers."""

import json

import openai
import pytest
from pictures import MESSAGES, SEEING, data_url, noise, turn
from servers import Gateway, wait_until
from stand_ins import StandIn, breaking
from streams import essence, stream

CHAT = "/v1/chat/completions"
MODEL = SEEING / "qwen3-vl"
ENCODED = "tandem:images_encoded_total"
BODY = {"model": "m", "messages": MESSAGES, "seed": 1, "max_tokens": 12, "ignore_eos": True}
BODY |= {"logprobs": True, "return_token_ids": True, "stream": True}


def test_a_broken_stream_goes_on_at_a_worker_that_has_not_seen_its_images(tandem, serve):
    quick = ["--retry-initial-backoff-ms", 1, "--disable-circuit-breaker"]
    with (
        serve(model=MODEL) as one,
        serve(model=MODEL) as two,
        breaking(one, 3) as first,
        breaking(two, 3) as second,
        Gateway(tandem, [first, second], *quick) as gateway,
    ):
        resumed = stream(gateway, CHAT, BODY)
        assert gateway.count("resumes_total") >= 3
        assert one.metric(ENCODED) == two.metric(ENCODED) == 3
        assert essence(resumed) == essence(stream(one, CHAT, BODY))


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("name", ["qwen35", "gemma3"])
def test_the_prefill_worker_reads_the_images_for_the_decode_worker(tandem, serve, name, protocol):
    body = BODY | {"messages": [*MESSAGES, turn("Describe each of them. " * 3)]}
    with (
        serve(model=SEEING / name) as alone,
        serve("--role", "prefill", "--grpc-port", 0, model=SEEING / name) as prefill,
        serve("--role", "decode", "--grpc-port", 0, model=SEEING / name) as decode,
    ):
        first, second = (one.by_grpc if protocol == "grpc" else one for one in (prefill, decode))
        with Gateway(tandem, [], prefill=[first], decode=[second]) as gateway:
            assert essence(stream(gateway, CHAT, body)) == essence(stream(alone, CHAT, body))
        assert decode.metric("tandem:pages_received_total") > 4
        assert (prefill.metric(ENCODED), decode.metric(ENCODED)) == (3, 0)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_cache_aware_sends_an_image_to_the_worker_that_has_it(tandem, serve, protocol):
    def cached_tokens(server, seed, *later):
        messages = [turn(noise(150, 100, seed), "What is this?"), *later]
        reply = server.client.chat.completions.create(model="m", messages=messages, max_tokens=1)
        return reply.usage.prompt_tokens_details.cached_tokens

    def polls(worker):
        return worker.log().lower().count("holdings status=200")

    options = {"model": MODEL, "env": {"TANDEM_LOG": "debug"}}
    with serve("--grpc-port", 0, **options) as one, serve("--grpc-port", 0, **options) as two:
        for seed, worker in enumerate([one, two, two, one]):
            assert cached_tokens(worker, seed) == 0
        workers = [worker.by_grpc if protocol == "grpc" else worker for worker in (one, two)]
        with Gateway(tandem, workers, policy="cache_aware") as gateway:
            gateway.client.completions.create(model="m", prompt="Hi", max_tokens=1)
            wait_until(lambda: min(polls(one), polls(two)) >= 2)
            assert all(cached_tokens(gateway, seed, turn("More")) >= 64 for seed in (1, 2, 0, 3))
        assert one.metric(ENCODED) == two.metric(ENCODED) == 2


def test_another_server_gets_the_images_and_a_chat_outlives_its_refusal(tandem):
    sent = []

    def script(call):
        sent.append(json.loads(call.body)["messages"][0]["content"])
        if b"image_url" in call.body:
            call.reply(400, {"error": {"message": "This model reads no images."}})
            return
        call.start_stream()
        chunk = {"choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}]}
        call.send(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
        call.send(b"")

    url = data_url(noise(9, 9))
    shown = [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
    later = [{"role": "assistant", "content": "ab"}, {"role": "user", "content": "More"}]
    with StandIn(script) as worker, Gateway(tandem, [worker]) as gateway:
        with pytest.raises(openai.BadRequestError, match="reads no images"):
            gateway.client.responses.create(model="m", input=shown)
        assert gateway.client.responses.create(model="m", input=shown + later).output_text == "Yes"
    assert sent == [[{"type": "image_url", "image_url": {"url": url}}]] * 2 + ["[image omitted]"]
