"""What a user who does not know the commands is told: help, suggestions, completions and man."""

import os
import pty
import re
import select
import shlex
import subprocess

import pytest


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("sevre model", "Did you mean 'tandem serve'?"),
        ("server model", "Did you mean 'tandem serve'?"),
        ("bench engin model", "Did you mean 'tandem bench engine'?"),
        ("owner/name", "Did you mean 'tandem run owner/name'?"),
        ("xyzzy", "'tandem --help' lists the commands"),
        ("--verison", "Did you mean --version?"),
        ("serve model --max-model-length 9", "Did you mean --max-model-len?"),
        ("serve model --prot=9", "Did you mean --port?"),
        ("run model --temp 1", "Did you mean --temperature?"),
        ("run model --xyzzy", "'tandem run --help' lists the flags"),
        ("run model -np 4", "there is no flag -np"),
        ("run model -p Why is it", "Put it in quotes"),
        ("run -hfr owner/name -p Hi", "Give the model by itself"),
        ("-hf owner/name", "Give the model by itself"),
        ("draft collect -hidden 3", "--help' lists"),
        ("gateway -host 127.0.0.1", "Write it as --host"),
        ("serve model -h 127.0.0.1", "use --host"),
        ("gateway --host --api-key k", "--host needs a value"),
        ("run model -prompt=Hi", "Write it as --prompt"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cure(tandem, line, cure):
    done = tandem(*line.split(), check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cure in done.stderr


def test_help_is_given_however_it_is_asked_for(tandem):
    lines = ["-h", "help", "help run", "serve -h", "serve model --help", "run -h model"]
    for line in [*lines, "draft train -help", "bench --help", "serve -ngl 99 --help"]:
        assert "--help" in tandem(*line.split()).stdout


def test_the_examples_of_the_help_are_commands_that_exist(tandem):
    text = tandem("--help").stdout
    assert tandem(check=False).stderr == text
    examples = re.findall(r"^  tandem (\w+ .*)", text, re.M)
    assert len(examples) > 3
    for line in examples:
        env = {"HF_HUB_OFFLINE": 1, "HF_HOME": "/none"}
        # A server that needs no model would start, but no machine has this address.
        stopper = ["--host", "192.0.2.1"] if line.startswith("serve --port") else []
        done = tandem(*shlex.split(line), *stopper, input="Hi", env=env, check=False)
        assert done.returncode == 1, done.stderr
    assert "tandem run " in tandem("run", "--help").stdout.partition("Examples:")[2]


def test_the_suggested_models_fit_this_machine(tandem):
    memory, models = (
        tandem("--help").stdout.split("Models that suit this machine's ")[1].split(":", 1)
    )
    sizes = [float(size) for size in re.findall(r"^  \S+/\S+ +([\d.]+) GB", models, re.M)]
    assert len(sizes) > 1 and max(sizes) * 1e9 < 0.7 * float(memory.split(" GiB")[0]) * 2**30


def in_terminal(words, typed, folder):
    """Types into an interactive shell, and returns what it shows."""
    ours, theirs = pty.openpty()
    env = {"PATH": os.environ["PATH"], "HOME": folder, "TERM": "xterm", "COLUMNS": "300"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(["setsid", "--ctty", *words], cwd=folder, env=env, **streams) as shell:
        shown = b""
        for keys, awaited in typed:
            os.write(ours, keys.encode())
            while not re.search(awaited, shown):
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 65536)
        shell.kill()
    os.close(ours)
    os.close(theirs)
    return shown.decode()


def completed(tandem, shell, line, folder):
    """Returns the line after a tab, which has to leave one choice."""
    (folder / "script").write_text(tandem("completion", shell).stdout)
    if shell == "fish":
        command = ["fish", "-N", "-c", "source script; complete -C $argv[1]", line]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        # fish 4 also lists what merely holds the typed letters.
        (choice,) = [one for one in done.stdout.splitlines() if one.startswith(line.split()[-1])]
        return line.rpartition(" ")[0] + " " + choice.partition("\t")[0]
    start = "autoload -U compinit; compinit -D -u; bindkey -e;" if shell == "zsh" else ""
    words = ["zsh", "-f", "-i"] if shell == "zsh" else ["bash", "--norc", "-i"]
    function = 'tandem() { echo "<<"tandem "$*>>"; }'
    setup = f"{start} source ./script; {function}; PS1=ready$((1+1))\n"
    shown = in_terminal(words, [(setup, b"ready2"), (f"{line}\t\n", b"<<tandem .*>>")], folder)
    return re.search("<<(tandem .*)>>", shown)[1]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes_commands_flags_values_and_files(tandem, tmp_path, shell):
    (tmp_path / "tiny.gguf").touch()
    for typed, rest in [
        ("tandem ser", "ve"),
        ("tandem bench eng", "ine"),
        ("tandem serve x --eag", "er"),
        ("tandem bench engine x --weights bf", "16"),
        ("tandem run tin", "y.gguf"),
        ("tandem serve --config tin", "y.gguf"),
        ("tandem completion fi", "sh"),
    ]:
        assert completed(tandem, shell, typed, tmp_path) == typed + rest


def test_the_man_page_has_every_flag_of_the_help(tandem):
    groff = ["groff", "-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=500n"]
    done = subprocess.run(groff, input=tandem("man").stdout, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for command in ("serve", "run", "bench engine"):
        section = done.stdout.split(f"\n   tandem {command} ")[1].split("\n   tandem ")[0]
        usage = tandem(*command.split(), "--help").stdout.partition("Examples:")[0]
        flags = set(re.findall(r"--[\w-]+", usage)) - {"--help"}
        assert len(flags) > 5 and flags <= set(re.findall(r"--[\w-]+", section))
