"""Real speech, from Debian's pocketsphinx-testdata: LibriVox's reading of Jane Austen."""

import re
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path("/usr/share/pocketsphinx/test/data/librivox")
CLIPS = sorted(FOLDER.glob("*.wav"))
TINY = "openai/whisper-tiny"
RATE = 16000

needs_recordings = pytest.mark.skipif(
    not CLIPS or not shutil.which("ffmpeg"), reason="it needs pocketsphinx-testdata and ffmpeg"
)


def samples_of(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.asarray(samples).astype(np.int16).tobytes())
    return path


def convert(source, target, *options):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", "-i", source, *map(str, options), target], check=True
    )
    return target


def said_in(clip):
    return re.search(rf"<s> (.*) </s> \({clip.stem}\)", (FOLDER / "transcription").read_text())[1]


def words_of(text):
    return re.findall(r"[a-z0-9']+", text.lower().replace("mr.", "mister"))


def word_errors(heard, said):
    """Returns the edit distance between two lists of words."""
    row = list(range(len(said) + 1))
    for word in heard:
        above, row = row, [row[0] + 1]
        for index, wanted in enumerate(said):
            row.append(min(above[index] + (word != wanted), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


def passage(path):
    """Writes all the clips with pauses between them, which is more than one window."""
    pause = np.zeros(3 * RATE)
    return write_wav(
        path, np.concatenate([part for clip in CLIPS for part in (samples_of(clip), pause)])
    )
