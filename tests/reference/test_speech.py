"""Whisper against transformers, on real weights and real speech."""

import json

import pytest
import torch
import transformers
from model_runs import EXACT
from recordings import CLIPS, RATE, TINY, needs_recordings, passage, samples_of

pytestmark = needs_recordings


def ours(tandem, folder, file, *flags):
    return json.loads(tandem("transcribe", folder, file, "--json", *EXACT, *flags).stdout)


def theirs(folder, file, **options):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32
    )
    sound = samples_of(file) / 32768
    long = {"truncation": False, "padding": "longest"} if len(sound) > 30 * RATE else {}
    inputs = transformers.WhisperFeatureExtractor()(
        sound, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **long
    )
    output = model.generate(
        **inputs,
        return_timestamps=True,
        return_segments=True,
        condition_on_prev_tokens=True,
        **options,
    )
    return output["segments"][0]


def text_tokens(segments):
    return [[int(token) for token in one["tokens"] if token < 50257] for one in segments]


@pytest.mark.parametrize("model", [TINY, "openai/whisper-base"])
def test_greedy_tokens_and_times_are_those_of_transformers(tandem, hub_model, model, tmp_path):
    for file in [*CLIPS, passage(tmp_path / "passage.wav")]:
        got, expected = ours(tandem, hub_model(model), file), theirs(hub_model(model), file)
        assert text_tokens(got["segments"]) == text_tokens(expected)
        for one, wanted in zip(got["segments"], expected, strict=True):
            times = [min(float(wanted[key]), got["duration"]) for key in ("start", "end")]
            assert [one["start"], one["end"]] == pytest.approx(times, abs=0.011)


def test_a_language_and_the_task_of_translating_are_obeyed(tandem, hub_model):
    folder = hub_model(TINY)
    got = ours(tandem, folder, CLIPS[0], "--language", "de", "--translate")
    expected = theirs(folder, CLIPS[0], language="de", task="translate")
    assert text_tokens(got["segments"]) == text_tokens(expected)


def test_words_start_about_where_transformers_says(tandem, hub_model):
    """It aligns the tokens with their timestamps, where tandem aligns the text alone."""
    folder = hub_model(TINY)
    words = ours(tandem, folder, CLIPS[0], "--words")["words"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    starts = []
    for segment in theirs(folder, CLIPS[0], return_token_timestamps=True):
        pieces = [tokenizer.decode([token]) for token in segment["tokens"]]
        times = segment["token_timestamps"].tolist()
        starts += [
            time for piece, time in zip(pieces[1:], times, strict=False) if piece.startswith(" ")
        ]
    gaps = sorted(abs(word["start"] - start) for word, start in zip(words, starts, strict=True))
    print("gaps between the starts of words:", gaps)
    assert gaps[len(gaps) * 3 // 4] < 0.1
