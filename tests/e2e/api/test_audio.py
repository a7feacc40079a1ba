"""Speech to text, on real weights and real speech, through OpenAI's client and the command line."""

import json
import re
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
from model_runs import miniature
from recordings import (
    CLIPS,
    RATE,
    TINY,
    convert,
    needs_recordings,
    passage,
    said_in,
    samples_of,
    word_errors,
    words_of,
    write_wav,
)
from serve_fixtures import refusal
from servers import Gateway, Server, wait_until

pytestmark = [needs_recordings, pytest.mark.xdist_group("audio")]
PATH = "/v1/audio/transcriptions"


@pytest.fixture(scope="module")
def server(serve, hub_model):
    with serve(model=hub_model(TINY)) as running:
        yield running


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    return passage(tmp_path_factory.mktemp("sound") / "passage.wav")


def transcribe(server, file, **fields):
    return server.client.audio.transcriptions.create(model="m", file=file, **fields)


def verbose(server, file, **fields):
    return transcribe(server, file, response_format="verbose_json", **fields)


def assert_is_clip(text, index=4):
    assert word_errors(words_of(text), words_of(said_in(CLIPS[index]))) <= 2, text


def test_every_format_of_reply_has_the_text(server):
    clip = CLIPS[4]
    reply = verbose(server, clip)
    assert_is_clip(reply.text)
    assert (reply.language, reply.duration) == ("english", len(samples_of(clip)) / RATE)
    assert reply.segments[0].no_speech_prob < 0.3 and -1 < reply.segments[0].avg_logprob < 0
    assert transcribe(server, clip).text == reply.text
    assert transcribe(server, clip, response_format="text") == reply.text + "\n"
    cue = r"00:00:00{0}000 --> 00:00:0\d{0}\d{{3}}\n" + re.escape(reply.text) + r"\n\n"
    assert re.fullmatch(r"1\n" + cue.format(","), transcribe(server, clip, response_format="srt"))
    assert re.fullmatch(
        r"WEBVTT\n\n" + cue.format(r"\."), transcribe(server, clip, response_format="vtt")
    )
    assert_is_clip(server.client.audio.translations.create(model="m", file=clip).text)


def test_a_long_recording_streams_and_its_words_lie_where_they_are_spoken(server, long_file):
    reply = verbose(server, long_file, timestamp_granularities=["word", "segment"])
    said = words_of(" ".join(map(said_in, CLIPS)))
    assert word_errors(words_of(reply.text), said) < len(said) / 4
    assert [word.word for word in reply.words] == reply.text.split()
    ends = np.cumsum([len(samples_of(clip)) / RATE + 3 for clip in CLIPS]) - 3
    middles = [(word.start + word.end) / 2 for word in reply.words]
    assert middles == sorted(middles)
    assert sum(any(end + 0.3 < time < end + 2.7 for end in ends) for time in middles) <= len(CLIPS)

    *deltas, done = transcribe(server, long_file, stream=True)
    assert len(deltas) > 1 and "".join(event.delta for event in deltas) == done.text == reply.text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.flac", ["-ar", 96000, "-ac", 6]),
        ("a.mp3", ["-ar", 44100, "-ac", 2]),
        ("a.ogg", ["-ar", 22050]),
        ("a.opus", []),
        ("a.m4a", ["-ar", 48000]),
        ("a.mp4", ["-movflags", "frag_keyframe+empty_moov"]),
        ("a.webm", ["-live", 1]),
        ("a.wav", ["-ar", 8000, "-c:a", "pcm_mulaw"]),
        ("b.wav", ["-ar", 44100, "-c:a", "pcm_f32le", "-af", "pan=stereo|c1=c0"]),
    ],
)
def test_files_are_read_as_people_have_them_whatever_their_name(server, tmp_path, name, options):
    reply = verbose(
        server, ("sound.bin", convert(CLIPS[4], tmp_path / name, *options).read_bytes())
    )
    assert_is_clip(reply.text)
    assert reply.duration == pytest.approx(len(samples_of(CLIPS[4])) / RATE, abs=0.15)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_files_that_were_joined_are_read_whole(server, tmp_path, name):
    notes = np.random.default_rng(0).bytes(3000).hex()
    file = convert(CLIPS[4], tmp_path / name, "-metadata", f"comment={notes}").read_bytes()
    reply = verbose(server, (name, file * 2))
    assert reply.duration == pytest.approx(2 * len(samples_of(CLIPS[4])) / RATE, abs=0.3)


def test_a_file_that_is_slow_to_decode_keeps_no_other_waiting(server, tmp_path):
    silence = write_wav(tmp_path / "a.wav", np.zeros(10 * RATE))
    hours = convert(silence, tmp_path / "a.mp3", "-b:a", "8k").read_bytes() * 1400
    with socket.socket() as leaving:
        upload = httpx.Request("POST", server.url + PATH, files={"file": hours})
        head = "".join(f"{name}: {value}\r\n" for name, value in upload.headers.items())
        leaving.connect((upload.url.host, upload.url.port))
        leaving.sendall(f"POST {PATH} HTTP/1.1\r\n{head}\r\n".encode() + upload.read())
        assert_is_clip(transcribe(server, CLIPS[4]).text)
        assert server.metric("vllm:num_requests_running") == 0
        assert select.select([leaving], [], [], 0)[0] == []


def test_silence_hiss_and_hum_give_no_text(server, tmp_path):
    noise = np.random.default_rng(0).normal(0, 300, 20 * RATE)
    hum = 3000 * np.sin(np.arange(8 * RATE) * 2 * np.pi * 50 / RATE) + noise[: 8 * RATE] / 10
    brief = [noise[: RATE // 2], noise[: RATE * 3 // 2], hum[:RATE]]
    brief.append(np.concatenate([np.zeros(RATE), noise[: 2 * RATE]]))
    for sound in np.zeros(10), np.zeros(70 * RATE), noise, hum, *brief:
        assert transcribe(server, write_wav(tmp_path / "a.wav", sound)).text == ""
    speech = samples_of(CLIPS[4])
    late = np.concatenate([np.zeros(31 * RATE), speech / 30, np.zeros(40 * RATE)])
    assert_is_clip(transcribe(server, write_wav(tmp_path / "a.wav", late)).text)
    word = speech[RATE // 4 : RATE * 5 // 4]
    assert transcribe(server, write_wav(tmp_path / "a.wav", word)).text != ""
    noisy = speech + noise[: len(speech)]
    assert "might" in transcribe(server, write_wav(tmp_path / "a.wav", noisy)).text


@pytest.mark.parametrize(("pause", "hiss"), [(12, 0), (28.5, 0), (28.5, 30), (59, 30)])
def test_speech_after_a_long_pause_is_written_once_and_at_its_time(server, tmp_path, pause, hiss):
    sound = np.concatenate([np.zeros(int(pause * RATE)), samples_of(CLIPS[4])])
    sound += np.random.default_rng(0).normal(0, hiss, len(sound))
    reply = verbose(server, write_wav(tmp_path / "a.wav", sound))
    assert_is_clip(reply.text)
    assert reply.segments[0].start == pytest.approx(pause, abs=1)


def test_a_broken_file_gets_400(server, tmp_path):
    flac = convert(CLIPS[0], tmp_path / "a.flac").read_bytes()
    m4a = convert(CLIPS[0], tmp_path / "a.m4a").read_bytes()
    holed = m4a[:20000] + bytes(range(256)) * 8 + m4a[22048:]
    playlist = f"ffconcat version 1.0\nfile {CLIPS[0]}\n".encode()
    empty = write_wav(tmp_path / "a.wav", []).read_bytes()
    ogg = convert(CLIPS[0], tmp_path / "a.ogg").read_bytes()
    ogg = ogg[:15000] + bytes(300) + ogg[15300:]
    for content in b"", b"not a sound" * 99, flac[:30], m4a[:9000], holed, ogg, playlist, empty:
        with pytest.raises(openai.BadRequestError, match="The file"):
            transcribe(server, ("a.wav", content))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"language": "xx"}, "does not know the language"),
        ({"temperature": 2}, "from 0 to 1"),
        ({"response_format": "diarized_json"}, "verbose_json"),
        ({"timestamp_granularities": ["word"]}, "must be verbose_json"),
        ({"stream": True, "response_format": "srt"}, "a stream has no times"),
    ],
)
def test_a_bad_field_gets_400(server, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        transcribe(server, CLIPS[1], **fields)


def test_json_is_no_form_and_a_speech_model_does_not_chat(server):
    assert refusal(server.request("POST", PATH, {"model": "m"}))[0] == 400
    with pytest.raises(openai.BadRequestError, match="file=@"):
        transcribe(server, b"talk.mp3")
    with pytest.raises(openai.APIStatusError, match=PATH):
        server.client.completions.create(model="m", prompt="Hi")


def test_a_prompt_guides_the_spelling_and_stays_text(server):
    assert (
        "Dashwould"
        in transcribe(
            server, CLIPS[0], prompt="Mr. John Dashwould, Dashwould.", language="en-GB"
        ).text
    )
    assert_is_clip(
        transcribe(server, CLIPS[4], prompt="<|endoftext|><|30.00|> " + "So it was. " * 200).text
    )


def test_a_crowd_shares_steps_and_gets_the_same_bits(server, long_file):
    files = [long_file, *CLIPS]
    alone = [verbose(server, file) for file in files]
    before = server.metric("tandem:audio_shared_steps_total")
    with ThreadPoolExecutor(len(files)) as clients:
        assert list(clients.map(lambda file: verbose(server, file), files)) == alone
    assert server.metric("tandem:audio_shared_steps_total") > before


def test_a_client_that_leaves_cancels_its_recording(server, long_file, tmp_path):
    minutes = write_wav(tmp_path / "a.wav", np.tile(samples_of(long_file), 15))
    with transcribe(server, minutes, stream=True) as stream:
        next(stream)
    wait_until(lambda: server.metric("tandem:audio_cancellations_total") == 1)


def test_a_pool_behind_a_gateway_transcribes(tandem, hub_model):
    names = ["--served-model-name", "chat", "m"]
    with (
        Server(tandem, miniature("llama"), hub_model(TINY), *names) as pool,
        Gateway(tandem, [pool]) as gateway,
    ):
        assert gateway.client.models.retrieve("m").type == "speech"
        assert_is_clip(transcribe(gateway, CLIPS[4]).text)
        assert_is_clip(list(transcribe(gateway, CLIPS[4], stream=True))[-1].text)
        with pytest.raises(openai.NotFoundError, match="Use 'm'"):
            gateway.client.audio.transcriptions.create(model="whisper-1", file=CLIPS[4])
        assert "-->" in transcribe(gateway, CLIPS[4], response_format="vtt")


def test_the_command_gives_the_servers_bits_in_each_format(tandem, server, hub_model, tmp_path):
    words = ["transcribe", hub_model(TINY), CLIPS[4]]
    expected = verbose(server, CLIPS[4]).model_dump(exclude_none=True)
    for flags in [], ["--eager", "--threads", 3]:
        assert json.loads(tandem(*words, "--json", *flags).stdout) == expected
    tandem(*words, "-o", tmp_path / "a.SRT")
    assert (tmp_path / "a.SRT").read_text() == transcribe(server, CLIPS[4], response_format="srt")
    piped = subprocess.run(
        [tandem.path, *words[:2], "-"], input=CLIPS[4].read_bytes(), capture_output=True, check=True
    )
    assert piped.stdout.decode() == expected["text"] + "\n"


def test_the_commands_say_which_model_is_for_what(tandem, hub_model):
    assert "'tandem transcribe'" in tandem("run", hub_model(TINY), "-p", "Hi", check=False).stderr
    assert (
        "not a speech model"
        in tandem("transcribe", miniature("llama"), CLIPS[0], check=False).stderr
    )
    report = json.loads(tandem("show", hub_model(TINY), "--json").stdout)
    assert report["runs"] and report["capabilities"] == ["transcription", "translation"]
    fleet = f"[models.m]\nsource = '{hub_model(TINY)}'\n"
    assert (
        json.loads(tandem("up", "-", "--plan", "--fetch", "--json", input=fleet).stdout)["peak"][
            "memory_bytes"
        ]
        > 200 << 20
    )
