"""Runs the stages of a check within ten minutes, builds its programs, and prints its speeds."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SECONDS = 570


class Stages:
    """Runs commands against one deadline, and keeps what came of each stage."""

    def __init__(self):
        self.deadline = time.monotonic() + SECONDS
        self.done = []

    def run(self, command, seconds):
        """The status, which is None if time ran out, and the output."""
        seconds = max(0, min(seconds, self.deadline - time.monotonic()))
        # Not a pipe, which a stray child could hold open past the deadline.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                [str(word) for word in command], stdout=log, stderr=log, start_new_session=True
            )
            try:
                status, ending = process.wait(seconds), ""
            except subprocess.TimeoutExpired:
                status, ending = None, f"\nit did not finish in {seconds:.0f} s"
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            return status, log.read() + ending

    def note(self, stage, outcome, output=""):
        lines = [line for line in output.splitlines() if line and not line.startswith("ok ")]
        shown = (
            lines[-60:] if outcome == "FAILED" else [x for x in lines if x.startswith("skipped")]
        )
        for line in shown:
            print(line)
        detail = lines[-1] if lines else ""
        self.done.append({"stage": stage, "outcome": outcome, "detail": detail})
        print(f"{outcome:8}{stage}{': ' if detail else ''}{detail}", flush=True)
        return outcome == "passed"


def build(stages, folder, cuda, targets=("all",)):
    if not shutil.which("cmake"):
        return stages.note("build", "FAILED", "cmake is not on PATH")
    is_new = not (folder / "CMakeCache.txt").exists()
    generator = ["-G", "Ninja"] if is_new and shutil.which("ninja") else []
    for command in (
        ["cmake", "-S", HERE, "-B", folder, f"-DTANDEM_CUDA={cuda}", *generator],
        [
            "cmake",
            "--build",
            folder,
            "--parallel",
            len(os.sched_getaffinity(0)),
            "--target",
            *targets,
        ],
    ):
        status, output = stages.run(command, 300)
        if status != 0:
            out_of_time = time.monotonic() >= stages.deadline
            return stages.note("build", "skipped" if out_of_time else "FAILED", output)
    return stages.note("build", "passed")


def print_speed_table(titles, rows):
    """Each row is a name and its cells."""
    print()
    for name, cells in [("tokens a second", titles), *rows]:
        print(f"{name:16}" + "".join(f"{cell:>14}" for cell in cells))
