"""One model over the ranks of mpirun gives the bits of one process."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from fixtures import ROOT
from model_runs import miniature
from pictures import SEEING, noise
from rank_fixtures import AS_ROOT, drain, mpirun, needs_mpirun, ranks_of
from serve_fixtures import COMPLETIONS, SHORT, TORRENT
from servers import Gateway, Server, wait_until

PROMPT = "The quick brown fox jumps over the lazy dog. " * 5
RUN = ["--raw", "--json", "--seed", 1, "-n", 12, "--ignore-eos"]
LONG = SHORT | {"prompt": PROMPT, "seed": 1, "logprobs": 2, "max_tokens": 12}

pytestmark = needs_mpirun


def launch(tandem, launcher, *words, text=""):
    return subprocess.run(
        [*map(str, (*launcher, tandem.path, *words))],
        env=tandem.environment(AS_ROOT),
        input=text,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def bits(done):
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)  # This fails if two ranks print.
    return answer["tokens"], answer["logprobs"]


@pytest.fixture
def split(serve):
    """split(ranks, *flags) is a Server under mpirun."""

    def make(ranks, *flags, name="glm5"):
        return serve(
            "-tp", ranks, *flags, model=miniature(name), launcher=mpirun(ranks), env=AS_ROOT
        )

    return make


def choices(server, body=LONG):
    return server.request("POST", COMPLETIONS, body).raise_for_status().json()["choices"]


@pytest.mark.parametrize("name", ["llama", "glm5", "minimax-m3", "qwen4"])
def test_one_two_and_three_ranks_give_the_same_bits(tandem, name):
    alone = bits(tandem("run", miniature(name), *RUN, input=PROMPT))
    for ranks in 1, 2, 3:
        done = launch(
            tandem, mpirun(ranks), "run", miniature(name), *RUN, "-tp", ranks, text=PROMPT
        )
        assert bits(done) == alone
        assert done.stderr.count("loaded ") == 1
        assert (f"first of {ranks} ranks" in done.stderr) == (ranks > 1)


def test_ranks_in_network_namespaces_give_the_same_bits(tandem, tmp_path):
    """Each rank has its own host name and address, which mpirun reaches as it would by SSH."""
    isolate = ["unshare", "--map-root-user", "--net", "--mount"]
    bridge = "mount -t tmpfs none /run && ip link add hub type bridge && ip link add a type veth"
    if subprocess.run([*isolate, "sh", "-c", bridge], capture_output=True, check=False).returncode:
        pytest.skip("it needs ip, and the right to make namespaces with bridges")
    agent = tmp_path / "enter"
    agent.write_text(
        "#!/bin/sh\nhost=$1; shift\n"
        'exec ip netns exec "$host" unshare --uts sh -c "hostname rank${host##*.}; $*"\n'
    )
    agent.chmod(0o755)
    hosts = [f"10.9.0.{number}" for number in (2, 3, 4)]
    steps = ["set -e", "mount -t tmpfs none /run", "ip link set lo up"]
    steps += ["ip link add hub up type bridge", "ip address add 10.9.0.1/24 dev hub"]
    for index, host in enumerate(hosts):
        steps += [
            f"ip netns add {host}",
            f"ip link add port{index} up master hub type veth peer name wire netns {host}",
            f"ip -n {host} address add {host}/24 dev wire",
            f"ip -n {host} link set wire up; ip -n {host} link set lo up",
        ]
    sent = tmp_path / "sent"
    steps += ['"$@"', f"ip -n {hosts[1]} -json -stats link show wire > {shlex.quote(str(sent))}"]
    words = ["run", miniature("glm5"), *RUN, "-p", PROMPT, "--threads", 1]
    alone = bits(tandem(*words))
    for ranks in 2, 3:
        options = ["--host", ",".join(hosts[:ranks]), "--mca", "plm_rsh_agent", agent]
        options += ["--mca", "plm_rsh_no_tree_spawn", 1, "--bind-to", "none"]
        launcher = [*isolate, "sh", "-c", "\n".join(steps), "sh", *mpirun(ranks, *options)]
        assert bits(launch(tandem, launcher, *words, "-tp", ranks)) == alone
        assert json.loads(sent.read_text())[0]["stats64"]["tx"]["bytes"] > 100_000


def test_ranks_on_one_host_divide_its_cores(tandem):
    cores = json.loads(tandem("doctor", "--json").stdout)["threads"]
    if cores < 2:
        pytest.skip("it needs two cores")
    launcher = mpirun(2, "--bind-to", "none")
    with Server(tandem, miniature("llama"), "-tp", 2, launcher=launcher, env=AS_ROOT) as server:
        first, second = map(os.sched_getaffinity, ranks_of(server))
        assert not first & second and first | second == os.sched_getaffinity(0)
        drain(server)


def test_split_workers_keep_pages_on_disk_and_pass_them_on(tandem, serve, split, tmp_path):
    with serve(model=miniature("glm5")) as alone:
        expected = choices(alone)
    with split(2, "--cache-dir", tmp_path) as server:
        assert choices(server) == expected
        drain(server)
    with split(2, "--cache-dir", tmp_path, "--role", "prefill") as prefill:
        # A decode worker with other ranks cannot use the pages, and computes its own.
        for ranks, pages in (2, len(PROMPT) // 32), (3, 0):
            with split(ranks, "--role", "decode") as decode:
                with Gateway(tandem, [], prefill=[prefill], decode=[decode]) as gateway:
                    assert choices(gateway) == expected
                assert decode.metric("tandem:pages_received_total") == pages
                drain(decode)
        assert prefill.metric("tandem:disk_cache_pages_read_total") > 0
        drain(prefill)


def test_a_lost_rank_ends_its_worker_and_the_gateway_finishes_the_stream(tandem, serve, split):
    body = TORRENT | {"seed": 1, "n": 1, "logprobs": None}

    def text_of(lines):
        events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        return "".join(event["choices"][0]["text"] for event in events)

    with split(2) as doomed, serve(model=miniature("glm5")) as spare:
        expected = text_of(spare.request("POST", COMPLETIONS, body).iter_lines())
        pids = ranks_of(doomed)
        with Gateway(tandem, [doomed, spare]) as gateway:
            create = gateway.client.completions.with_streaming_response.create
            with create(model="m", prompt="", extra_body=body) as response:
                lines = response.iter_lines()
                first = next(lines)
                os.kill(pids[1], signal.SIGKILL)
                assert text_of([first, *lines]) == expected
            assert gateway.count("resumes_total") == 1
        assert doomed.process.wait(timeout=120) != 0
        wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids))


@pytest.mark.parametrize(
    ("ranks", "words", "cure"),
    [
        (None, ["run", miniature("llama"), "-tp", 2], "'mpirun -n 2'"),
        (2, ["run", miniature("llama"), "-tp", 3], "Make them equal"),
        (2, ["run", miniature("llama"), "-tp", 2, "--numa", "on"], "a rank for each NUMA node"),
        (2, ["run", miniature("llama"), "-tp", 2, "--memory-budget", "1K"], "Try more ranks"),
        (2, ["serve", miniature("llama"), miniature("qwen2"), "-tp", 2], "is for one model"),
        (
            2,
            ["serve", ROOT / "tests/data/encoders/modernbert", "-tp", 2, "--port", 0],
            "--tensor-parallel-size",
        ),
    ],
)
def test_a_split_that_cannot_work_is_refused_once(tandem, ranks, words, cure):
    done = launch(tandem, mpirun(ranks) if ranks else [], *words, text="Hi")
    (error,) = (line for line in done.stderr.splitlines() if line.startswith("error: "))
    assert cure in error and done.returncode != 0


def test_ranks_with_different_files_are_refused(tandem):
    def words(name):
        return ["run", miniature(name), "-p", "Hi", "-tp", 2]

    first = [*mpirun(1), tandem.path, *words("llama"), ":", "-n", 1]
    done = launch(tandem, first, *words("qwen2"))
    assert "is not the same model on rank 1" in done.stderr and done.returncode != 0


@pytest.mark.parametrize("name", ["qwen3-vl", "gemma4-large"])
def test_ranks_see_an_image_as_one_process_does(tandem, tmp_path, name):
    noise(150, 100).save(tmp_path / "a.png")
    words = ["run", SEEING / name, "--image", tmp_path / "a.png", "Hi", *RUN[1:]]
    assert bits(launch(tandem, mpirun(2), *words, "-tp", 2)) == bits(tandem(*words))
