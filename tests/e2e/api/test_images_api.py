"""The Images API with the official client, at a worker, through a gateway and in a fleet."""

import contextlib
import io
import json
import struct
import zlib
from pathlib import Path

import httpx
import numpy as np
import openai
import pytest
from fleet_fixtures import model, profiles, write_fleet
from image_cases import LEAST_PSNR, PROMPT, expected_file, mask, psnr, start_image
from image_fixtures import EDITS, ENDLESS, GENERATIONS, LCM, QUICK, SD1, file_of, opened
from PIL import Image, ImageOps
from raw_http import Connection, post
from serve_fixtures import CHAT, assert_serves, refusal
from servers import Gateway, Server, Supervisor, wait_until

PNG = file_of(start_image())
AS_KEPT = {"seed": 42, "num_inference_steps": 7}


def painter(tandem, *flags, source=SD1):
    return Server(tandem, source, "--threads", 1, "--served-model-name", "sd", *flags)


@pytest.fixture(scope="module")
def servers(tandem, serve):
    with (
        painter(tandem) as worker,
        serve() as text,
        Gateway(tandem, [worker, text]) as gateway,
    ):
        yield {"worker": worker, "gateway": gateway}


@pytest.fixture(params=["worker", "gateway"])
def server(servers, request):
    return servers[request.param]


def edit(server, image=PNG, **fields):
    fields = {"steps": 2, "seed": 1} | fields
    return opened(
        server.client.images.edit(image=image, prompt="a", extra_body=fields).data[0].b64_json
    )


def test_the_client_generates_diffusers_picture_and_the_next_seeds(server):
    extra = AS_KEPT | {"guidance_scale": 3, "scheduler": "euler"}
    reply = server.client.images.generate(
        model="sd", prompt=PROMPT, n=2, size="64x64", extra_body=extra
    )
    first, second = (opened(item.b64_json) for item in reply.data)
    assert psnr(first, Image.open(expected_file("sd1-euler"))) >= LEAST_PSNR
    assert (reply.size, reply.output_format, reply.usage.input_tokens) == ("64x64", "png", 10)

    again = server.request("POST", GENERATIONS, json.loads(second.text["tandem"])).json()["data"]
    assert again == [{"seed": 43, "b64_json": reply.data[1].b64_json}]
    assert psnr(first, second) < 20


def test_the_client_edits_with_and_without_a_mask(server):
    images = server.client.images
    reply = images.edit(
        model="sd", image=PNG, prompt=PROMPT, extra_body=AS_KEPT | {"strength": 0.75}
    )
    assert psnr(opened(reply.data[0].b64_json), Image.open(expected_file("sd1-edit"))) >= LEAST_PSNR

    transparent = start_image()
    transparent.putalpha(ImageOps.invert(mask()))
    extra = AS_KEPT | {"scheduler": "euler_a", "strength": 0.6}
    reply = images.edit(image=[PNG], mask=file_of(transparent), prompt=PROMPT, extra_body=extra)
    assert psnr(opened(reply.data[0].b64_json), Image.open(expected_file("sd1-mask"))) >= LEAST_PSNR


@pytest.mark.parametrize("kind", ["generation", "edit"])
def test_a_stream_has_previews_and_then_the_same_picture(server, kind):
    call = server.client.images.edit if kind == "edit" else server.client.images.generate
    asked = {"prompt": "a", "extra_body": {"seed": 5, "steps": 8}} | (
        {"image": PNG} if kind == "edit" else {}
    )
    *previews, last = call(**asked, stream=True, partial_images=2)
    assert [(one.type, one.partial_image_index) for one in previews] == [
        (f"image_{kind}.partial_image", index) for index in range(2)
    ]
    assert (last.type, last.b64_json) == (f"image_{kind}.completed", call(**asked).data[0].b64_json)
    early, late = (psnr(opened(one.b64_json), opened(last.b64_json)) for one in previews)
    assert early < late < np.inf


def test_other_formats_and_urls_hold_the_same_picture(servers):
    def data(**fields):
        return servers["worker"].request("POST", GENERATIONS, QUICK | fields).json()["data"][0]

    png = data()["b64_json"]
    assert data(response_format="url")["url"] == f"data:image/png;base64,{png}"
    for kind in ("jpeg", "webp"):
        fine, coarse = (
            data(output_format=kind, output_compression=q)["b64_json"] for q in (100, 5)
        )
        assert opened(fine).format == kind.upper() and len(coarse) < len(fine)
        assert psnr(opened(fine).convert("L"), opened(png).convert("L")) > 30


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(servers, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo = file_of(start_image(64, 72), "jpeg", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(photo)))
    assert (
        psnr(edit(servers["worker"], photo), edit(servers["worker"], file_of(upright)))
        >= LEAST_PSNR
    )


def test_ordinary_files_of_any_size_and_kind_just_work(servers):
    def same(file, picture, **fields):
        worker = servers["worker"]
        return psnr(edit(worker, file, **fields), edit(worker, file_of(picture))) > 40

    picture, odd = start_image(), start_image(77, 70)
    assert same(file_of(picture, "webp", lossless=True), picture)
    assert same(file_of(picture.convert("L")), picture.convert("L").convert("RGB"))
    assert same(file_of(picture.quantize()), picture.quantize().convert("RGB"))
    assert same(file_of(Image.new("RGBA", (64, 64))), Image.new("RGB", (64, 64), "white"))
    assert same(file_of(odd), odd.resize((72, 64), Image.LANCZOS))
    assert same(PNG, picture.resize((80, 96), Image.LANCZOS), size="80x96")
    assert not same(PNG, Image.fromarray(np.asarray(picture)[::-1]))


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        *(
            ({"size": size}, "size")
            for size in ["", "64", "0x0", "-64x64", "65x64", "56x64", "64x64x1"]
        ),
        ({"size": "99999999999x64"}, "4096"),
        ({"size": "2048x2048"}, "--max-generated-image-size"),
        ({"prompt": None}, "'prompt' is missing"),
        ({"prompt": "a " * 76}, "truncate_prompt"),
        ({"prompt": "a" * 40_000, "truncate_prompt": True}, "32000"),
        ({"steps": 201}, "200"),
        ({"n": 11}, "'n'"),
        ({"guidance_scale": -1}, "guidance"),
        ({"seed": 2**32}, "'seed'"),
        ({"scheduler": "heun"}, "euler_a"),
        ({"partial_images": 1}, "'stream'"),
        ({"background": "transparent"}, "opaque"),
        ({"strength": 0.5}, "needs an image"),
        ({"image": "abc"}, EDITS),
        ({"lora": {"name": "a"}}, "LoRA"),
    ],
)
def test_a_bad_request_gets_400(server, fields, named):
    response = server.request("POST", GENERATIONS, QUICK | fields)
    assert refusal(response)[0] == 400
    assert named in response.json()["error"]["message"]


def claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


UPLOADS = {
    "empty": ({"image": b""}, "not a PNG"),
    "bmp": ({"image": file_of(start_image(), "bmp")}, "not a PNG"),
    "cut-png": ({"image": PNG[:100]}, "cannot be read"),
    "cut-jpeg": ({"image": file_of(start_image(), "jpeg")[:-200]}, "cannot be read"),
    "cut-webp": ({"image": file_of(start_image(), "webp")[:-50]}, "cannot be read"),
    "huge": ({"image": claiming(60_000, 60_000)}, "64000000 pixels"),
    "large": ({"image": file_of(Image.new("1", (64, 64))), "size": "3000x2000"}, "smaller size"),
    "small": ({"image": file_of(start_image(5, 5))}, "from 64"),
    "two": ({"image": [PNG, PNG]}, "more than one"),
    "other-mask": ({"image": PNG, "mask": file_of(mask(32, 32))}, "image's size"),
    "blank-mask": ({"image": PNG, "mask": file_of(Image.new("L", (64, 64)))}, "nothing to paint"),
    "weak": ({"image": PNG, "extra_body": {"strength": 0.1, "steps": 4}}, "leaves none"),
    "wordy": ({"image": PNG, "extra_body": {"steps": "many"}}, "an integer"),
}


@pytest.mark.parametrize("case", UPLOADS)
def test_a_bad_upload_gets_400(server, case):
    fields, named = UPLOADS[case]
    with pytest.raises(openai.BadRequestError, match=named):
        server.client.images.edit(prompt="a", **fields)


@pytest.mark.parametrize(
    ("content_type", "body", "named"),
    [
        ("application/json", b"{}", "multipart/form-data"),
        ("multipart/form-data", b"--b--", "boundary"),
        ("multipart/form-data; boundary=b", b"--b--", "'image' is missing"),
        ('Multipart/Form-Data; Boundary="b"', b"--b\r\n\r\nabc", "cut short"),
        ("multipart/form-data; boundary=b", b"--b\r\nA: b\r\n\r\n\r\n--b--", "without a name"),
        (
            "multipart/form-data; boundary=b",
            b"--b\r\ncontent-disposition: form-data; name=a\r\n\r\n\r\n" * 65 + b"--b--",
            "more than 64",
        ),
    ],
)
def test_a_malformed_form_gets_400(server, content_type, body, named):
    response = server.request("POST", EDITS, body, {"Content-Type": content_type})
    assert refusal(response)[0] == 400
    assert named in response.json()["error"]["message"]


def test_each_type_of_model_refuses_the_others_routes(servers):
    gateway = servers["gateway"]
    assert {one.id: one.type for one in gateway.client.models.list()} == {
        "sd": "image",
        "m": "text",
    }
    assert_serves(gateway)
    wrong = {
        GENERATIONS: QUICK | {"model": "m"},
        "/v1/chat/completions": CHAT | {"model": "sd"},
        "/tokenize": {"model": "sd", "prompt": "a"},
        "/v1/responses": {"model": "sd", "input": "a"},
    }
    for path, body in wrong.items():
        assert refusal(gateway.request("POST", path, body)) == (400, "wrong_model_type")
    with pytest.raises(openai.NotFoundError):
        gateway.client.images.edit(model="other", image=PNG, prompt="a")


def test_a_full_queue_refuses_and_a_client_that_leaves_frees_its_place(tandem):
    with (
        painter(tandem, "--max-queued-requests", 1) as worker,
        Gateway(tandem, [worker]) as gateway,
    ):
        with contextlib.ExitStack() as clients:
            for name in ("running", "waiting"):
                clients.enter_context(Connection(gateway, post(GENERATIONS, ENDLESS)))
                wait_until(lambda name=name: worker.metric(f"vllm:num_requests_{name}") == 1)
            response = worker.request("POST", GENERATIONS, QUICK)
            assert refusal(response) == (429, "queue_full") and response.headers["Retry-After"]
            assert worker.request("GET", "/health").status_code == 200
        wait_until(lambda: worker.metric("tandem:image_cancellations_total") == 2)
        assert gateway.request("POST", GENERATIONS, QUICK).status_code == 200
        assert worker.metric("tandem:images_total") == 1


def test_a_stream_outlives_a_worker_that_dies_before_its_first_picture(tandem):
    body = QUICK | {"steps": 40, "size": "256x256", "stream": True}
    with painter(tandem) as one, painter(tandem) as two, Gateway(tandem, [one, two]) as gateway:
        with httpx.stream(
            "POST", gateway.url + GENERATIONS, json=body, trust_env=False, timeout=300
        ) as response:
            lines = response.iter_lines()
            assert next(line for line in lines if line.startswith(": step")) == ": step 0/41"
            busy = one if one.metric("vllm:num_requests_running") else two
            busy.kill()
            events = [line for line in lines if line.startswith("event:")]
        assert events == ["event: image_generation.completed"]
        assert gateway.count("retries_total") == 1


def test_a_shutdown_ends_a_picture_with_an_error(tandem):
    with (
        painter(tandem, "--shutdown-timeout", 0) as worker,
        Connection(worker, post(GENERATIONS, ENDLESS)) as client,
    ):
        wait_until(lambda: worker.metric("tandem:image_steps_total") > 0)
        worker.stop()
        assert b"shutting_down" in client.read_to_close()


def test_the_operators_defaults_and_the_tracer_apply(tandem, tmp_path):
    config = json.dumps({"profiler": "trace", "dir": str(tmp_path)})
    with painter(
        tandem, "--size", "72x64", "--steps", 2, "--profiler-config", config, source=LCM
    ) as worker:
        worker.request("POST", "/start_profile").raise_for_status()
        picture = opened(worker.client.images.generate(prompt="a").data[0].b64_json)
        assert (picture.size, worker.metric("tandem:image_steps_total")) == ((72, 64), 2)
        trace, _ = worker.request("POST", "/stop_profile").json()["files"]
    names = {
        event["name"].split()[0] for event in json.loads(Path(trace).read_text())["traceEvents"]
    }
    assert {"diffusion_forward", "convolve", "group_norm", "attention"} <= names


def test_a_fleet_serves_both_types(tandem, tmp_path):
    models = model(), model("sd", source=str(SD1), steps=2)
    file = write_fleet(tmp_path, *models, profiles(both="{model = 'm'}, {model = 'sd'}"))
    with Supervisor(tandem, file) as fleet:
        assert_serves(fleet)
        picture = opened(fleet.client.images.generate(prompt="a").data[0].b64_json)
        assert json.loads(picture.text["tandem"])["num_inference_steps"] == 2
        assert edit(fleet, model="sd").size == (64, 64)

    write_fleet(tmp_path, models[1], profiles(split="{backend = 'pd'}"))
    assert "it is an image model" in tandem("up", file, check=False).stderr
