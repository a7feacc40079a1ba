"""Counts word errors on ten minutes of real speech, and races faster-whisper.

The speech is Debian's asterisk-core-sounds-en-wav: one voice reading telephone prompts, at 8 kHz.
The first round has them in the order of their script, and each other round in a shuffled one.
"""

import argparse
import functools
import gzip
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from fixtures import ROOT
from recordings import RATE, convert, samples_of, word_errors, words_of, write_wav

SOUNDS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
SCRIPT = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
PROGRAM = ROOT / "build/bin/tandem"


def write_recording(path, seconds, order):
    """Returns the words. Prompts with digits or signs are left out, since spellings vary."""
    prompts = re.findall(
        r"(?m)^([\w-]+): ([A-Za-z ,.'?!]+)$",
        gzip.decompress(SCRIPT.read_bytes()).decode(errors="replace"),
    )
    if order > 0:
        random.Random(order).shuffle(prompts)
    parts, said = [], []
    for name, text in prompts:
        if (
            len(text.split()) >= 4
            and (SOUNDS / f"{name}.wav").exists()
            and sum(map(len, parts)) < seconds * RATE / 2
        ):
            parts += [samples_of(SOUNDS / f"{name}.wav"), np.zeros(RATE // 4)]
            said += words_of(text)
    convert(
        write_wav(path.with_name("slow.wav"), np.concatenate(parts)),
        path,
        "-af",
        f"asetrate={RATE // 2},aresample={RATE}",
    )
    return said


def with_tandem(model, file, threads, *flags):
    """Returns the text, and the seconds after loading."""
    command = [PROGRAM, "transcribe", model, file, "-l", "en", "-t", str(threads), "--json", *flags]
    start = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loading = float(re.search(r"loaded .* in ([\d.]+) s:", done.stderr)[1])
    return json.loads(done.stdout)["text"], time.monotonic() - start - loading


def load_peer(model, folder, threads):
    import ctranslate2
    import faster_whisper

    converter = ctranslate2.converters.TransformersConverter(model, copy_files=["tokenizer.json"])
    converted = converter.convert(str(folder / "peer"), quantization="int8")
    return faster_whisper.WhisperModel(
        converted, device="cpu", compute_type="int8", cpu_threads=threads
    )


def with_peer(peer, file):
    start = time.monotonic()
    segments, _ = peer.transcribe(str(file), language="en", beam_size=1, best_of=1)
    return "".join(segment.text for segment in segments), time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="openai/whisper-base")
    parser.add_argument("--seconds", type=int, default=600, help="of speech; default: 600")
    parser.add_argument("--rounds", type=int, default=3, help="of the race; default: 3")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--f32", action="store_true", help="also count the errors in f32")
    options = parser.parse_args()

    def report(name, text, seconds):
        errors = 100 * word_errors(words_of(text), said) / len(said)
        print(f"  {name}: {errors:.2f}% word errors, {seconds:.1f} s", flush=True)
        return seconds

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "speech.wav"
        peer = load_peer(options.model, Path(scratch), options.threads)
        ours = functools.partial(with_tandem, options.model, file, options.threads)
        ratios = []
        for order in range(options.rounds):
            said = write_recording(file, options.seconds, order)
            print(f"{len(samples_of(file)) / RATE:.0f} s, {len(said)} words")
            theirs = report("faster-whisper", *with_peer(peer, file))
            ratios.append(theirs / report("tandem", *ours()))
            if options.f32:
                report("tandem in f32", *ours("--weights=f32", "--kv=f32"))
        print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
