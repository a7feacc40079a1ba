"""`tandem run` as a chat, on a pseudo-terminal. The miniature has one token for each byte."""

import os
import pty
import select
import signal
import subprocess
from pathlib import Path

import pytest
from model_runs import miniature
from rank_fixtures import mpirun, needs_mpirun
from servers import wait_until

TEMPLATE_TOKENS = 19


class Terminal:
    def __init__(self, *command):
        self.screen, theirs = pty.openpty()
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(theirs)

    def until(self, text):
        seen = b""
        while not seen.endswith(text.encode()):
            assert select.select([self.screen], [], [], 60)[0], seen
            seen += os.read(self.screen, 1)
        return seen.decode(errors="replace")

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def until_prompt(self, prompt="> "):
        """Returns the last line before it: the speeds, a warning or the help."""
        return self.until("\x1b[?2004h" + prompt).splitlines()[-2:][0]

    def say(self, line, prompt="> "):
        self.type(line + "\n")
        return self.until_prompt(prompt)


@needs_mpirun
def test_a_terminal_behind_mpirun_gets_an_answer_or_a_chat(tandem):
    words = [
        *mpirun(2, "--allow-run-as-root"),
        tandem.path,
        "run",
        miniature("llama"),
        "-tp",
        2,
        "-n",
        3,
    ]
    for prompt in ["Hi"], []:
        # mpirun reads only a terminal that controls it.
        terminal = Terminal("setsid", "--ctty", "--wait", *words, *prompt)
        try:
            if not prompt:
                terminal.until("> ")
                terminal.type("Hi\n")
            terminal.until("answer: 3 tokens")
            if not prompt:
                terminal.type("/exit\n")
            assert terminal.process.wait(timeout=60) == 0
        finally:
            terminal.process.kill()
            os.close(terminal.screen)


@pytest.fixture
def chat(tandem):
    flags = ["-n", 3, "--seed", 1, "--max-model-len", 128]
    terminal = Terminal(tandem.path, "run", miniature("llama"), *flags)
    try:
        terminal.until_prompt()
        yield terminal
        terminal.type("/exit\n")
        assert terminal.process.wait(timeout=60) == 0
    finally:
        terminal.process.kill()
        os.close(terminal.screen)


def test_it_keeps_its_history_and_survives_a_message_that_is_too_long(chat):
    assert chat.say("é").startswith(f"prompt: {TEMPLATE_TOKENS + 2} tokens at")
    assert "maximum context length is 128" in chat.say("x" * 120)
    assert "cached" in chat.say("More")
    chat.say("/clear")
    assert chat.say("é").startswith(f"prompt: {TEMPLATE_TOKENS + 2} tokens (20 cached)")


def test_a_paste_of_several_lines_is_one_message(chat):
    assert chat.say("\x1b[200~x\ry\r\nz\x1b[201~").startswith(
        f"prompt: {TEMPLATE_TOKENS + 5} tokens"
    )


def test_the_terminals_own_keys_edit_a_line(chat):
    word_back, delete = "\x1b[1;5D", "\x1b[3~"
    assert chat.say(f"a bc{word_back}{delete * 2}").startswith(f"prompt: {TEMPLATE_TOKENS + 2} tok")


def test_fenced_lines_are_one_message(chat):
    for line in ('"""', "x", "y"):
        chat.say(line, prompt=". ")
    assert chat.say('"""').startswith(f"prompt: {TEMPLATE_TOKENS + 3} tokens")


def test_abandoned_text_and_unknown_commands_never_reach_the_model(chat):
    chat.type("half")
    chat.until("half")
    # A signal ends only a read that has begun.
    wait_until(lambda: ") S " in Path(f"/proc/{chat.process.pid}/stat").read_text())
    chat.process.send_signal(signal.SIGINT)
    chat.until_prompt()
    chat.say('"""', prompt=". ")
    chat.say("more", prompt=". ")
    chat.type("\x04")
    chat.until_prompt()
    assert "/clear starts again" in chat.say("/help")
    assert chat.say("x").startswith(f"prompt: {TEMPLATE_TOKENS + 1} tokens at")
