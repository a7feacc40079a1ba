"""`bench engine` and `bench serve`."""

import datetime
import http.server
import json
import statistics
import subprocess
import threading

import pytest
from fixtures import ROOT
from serve_fixtures import MINIATURE, REAL_MODEL

SMALL = ("-w", "prefill:prompt=70", "agents:clients=3,turns=2,prefix=64,prompt=9,output=5")
ROUNDS = ("--rounds", 3, "--warmup", 1)
PIECE = 'data: {"choices": [{"text": "a"}]}\n\n'
LOAD = (*SMALL, *ROUNDS, "--vocab-size", 256)


def test_an_engines_result_has_its_figures_provenance_and_ceilings(tandem, tmp_path):
    file = tmp_path / "result.json"
    # Under some seeds two prompts start alike, and a token of one is cached.
    done = tandem("bench", "engine", MINIATURE, *SMALL, *ROUNDS, "--seed=2", "-o", file)
    result = json.loads(file.read_text())

    speeds = [step["agents.tokens_per_s"] for step in result["per_step"]]
    assert result["timing"]["agents.tokens_per_s"] == pytest.approx(
        {
            "mean": statistics.mean(speeds),
            "std": statistics.stdev(speeds),
            "min": min(speeds),
            "max": max(speeds),
            "median": statistics.median(speeds),
            "count": 3,
        }
    )
    assert f"{statistics.median(speeds):.1f}" in done.stdout
    assert result["aggregate"]["rank0_tokens"] == pytest.approx(3 * (70 + 3 * 2 * 5))
    assert result["latency"]["agents.itl_ms"]["count"] == 3 * 3 * 2 * 4
    assert result["memory"]["peak_allocated_mb"] > 1

    provenance = result["provenance"]
    doctor = json.loads(tandem("doctor", "--json").stdout)
    (pack,) = (pack["name"] for pack in doctor["packs"] if pack["state"] == "active")
    assert (provenance["cpu"], provenance["pack"]) == (doctor["cpu"], pack)
    assert datetime.datetime.fromisoformat(provenance["timestamp"]).tzinfo == datetime.UTC
    assert provenance["git_sha"] == "unknown" or len(provenance["git_sha"]) == 40
    assert provenance["cuda_version"] == "none"
    assert all(provenance[key] for key in ("hostname", "compiler_version", "library_versions"))

    ceilings, used = result["ceilings"], result["utilization"]["prefill"]
    assert used["bandwidth_share"] == pytest.approx(used["gb_per_s"] / ceilings["gb_per_s"])
    assert used["f32_gflop_per_s"] == 0 < used["int8_gop_per_s"]
    assert "this machine" in done.stdout
    assert "within noise" in tandem("bench", "compare", file, file).stdout


def test_the_shares_count_the_least_work_that_the_model_needs(tandem):
    model = MINIATURE.parent / "mistral"
    config = json.loads((model / "config.json").read_text())
    width, ffn, head = (config[key] for key in ("hidden_size", "intermediate_size", "head_dim"))
    queries, keys = (head * config[f"num_{kind}_heads"] for kind in ("attention", "key_value"))
    layers, output = config["num_hidden_layers"], config["vocab_size"] * width
    before, after = width * (queries + 2 * keys), width * (queries + 3 * ffn)
    seen = sum(min(position + 1, config["sliding_window"]) for position in range(300))
    flags = ("--kv", "f16", "-w", "prefill:prompt=300", "--rounds", 1, "--warmup", 0, "--json")
    result = json.loads(tandem("bench", "engine", model, "--weights", "f32", *flags).stdout)

    used, ceilings = result["utilization"]["prefill"], result["ceilings"]
    giga = 1e9 * 300 / result["per_step"][0]["prefill.tokens_per_s"]
    # What follows the last attention is needed only for the last token.
    products = 300 * (layers * before + (layers - 1) * after) + after + output
    operations = 2 * products + layers * 4 * queries * seen
    assert used["f32_gflop_per_s"] * giga == pytest.approx(operations)
    assert used["arithmetic_share"] == pytest.approx(
        operations / giga / ceilings["f32_gflop_per_s"]
    )


def test_quantised_work_counts_as_int8_and_weights_are_read_once_a_step(tandem):
    flags = ("-w", "decode:prompt=1,output=9", "--rounds", 1, "--warmup", 0, "--json")
    result = json.loads(tandem("bench", "engine", MINIATURE, "--weights", "q8", *flags).stdout)
    used = result["utilization"]["decode"]
    giga = 1e9 * 9 / result["per_step"][0]["decode.tokens_per_s"]
    layers, output = 2 * 64 * (2 * 128 + 2 * 64 + 3 * 96), 260 * 64
    attention = 2 * 4 * 128 * sum(range(1, 10))
    assert used["int8_gop_per_s"] * giga == pytest.approx(9 * 2 * (layers + output) + attention)
    # 33 bytes for 32 weights, and then padding and the keys and values.
    assert 1 < used["gb_per_s"] * giga / (9 * (layers + output) * 33 / 32) < 1.6


def test_the_commit_is_unknown_outside_a_repository_of_its_own(tmp_path):
    def commit_of(folder):
        file = tmp_path / "commit.cpp"
        script = ("-P", ROOT / "cmake/WriteCommit.cmake")
        subprocess.run(["cmake", f"-DSOURCE={folder}", f"-DOUTPUT={file}", *script], check=True)
        return file.read_text()

    def git(*words):
        settings = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        return subprocess.check_output(["git", *settings, *words], cwd=tmp_path, text=True).strip()

    git("init", "-q")
    git("commit", "--allow-empty", "-m", "first")
    assert f'"{git("rev-parse", "HEAD")}", false' in commit_of(tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/new.cpp").touch()
    assert ", true" in commit_of(tmp_path)
    assert '"unknown"' in commit_of(tmp_path / "src")


def test_two_servers_are_raced_on_the_same_work(tandem, serve):
    with serve("--api-key", "secret") as own, serve() as rival:
        both = (own.url, "--rival", f"{rival.url}/v1/", "--rival-pid", rival.process.pid)
        done = tandem("bench", "serve", *both, *LOAD, "--json", env={"TANDEM_API_KEY": "secret"})
        for server in (own, rival):
            assert server.metric("vllm:generation_tokens_total") == 4 * (1 + 3 * 2 * 5)
            assert server.metric("vllm:prompt_tokens_total") == 4 * (70 + 3 * (73 + 82))
            assert server.metric("vllm:prefix_cache_hits_total") >= 4 * (2 * 64 + 3 * 73)
        again = (rival.url, *LOAD, "--seed", json.loads(done.stdout)["config"]["seed"])
        assert "a cache answered" in tandem("bench", "serve", *again).stderr
        refused = tandem("bench", "serve", own.url, env={"TANDEM_API_KEY": None}, check=False)
        assert refused.returncode == 1 and "status 401" in refused.stderr
    assert "secret" not in done.stdout + done.stderr and "warning" not in done.stderr
    result = json.loads(done.stdout)
    step = result["per_step"][2]
    assert step["agents.ratio"] == step["agents.tokens_per_s"] / step["rival.agents.tokens_per_s"]
    assert result["memory"].keys() == {"rival.peak_allocated_mb"}
    assert step["rival.agents.requests_per_cpu_s"] > 0 and "agents.requests_per_cpu_s" not in step
    gaps = result["latency"]["rival.agents.itl_ms"]
    assert gaps["p50"] <= gaps["p90"] <= gaps["p99"] <= gaps["max"]


def test_text_prompts_have_a_token_for_each_word(tandem, serve, hub_model):
    with serve(model=hub_model(REAL_MODEL)) as server:
        flags = ("--text-prompts", "--rounds", 1, "--warmup", 0, "--vocab-size", 10**6)
        tandem("bench", "serve", server.url, "-w", "prefill:prompt=300", *flags)
        assert server.metric("vllm:prompt_tokens_total") == 300


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('data: {"choices": [{"text": "a"}]}\r\n\r\ndata: [DONE]\r\n\r\n', "gave 1 of 128 tokens"),
        ('data: {"error": {"message": "out of\\u001b memory"}}\n\n', "memory"),
        ('data: {"usage": {"prompt_tokens": 5}}\n\n', "took 5 of a prompt's 8"),
        (PIECE * 127 + 'data: {"choices": [{"finish_reason": "stop"}]}\n\n', "gave 127 of 128"),
        ("data: <html>\n\n", "not valid JSON"),
        ("<html>", "streamed no tokens"),
        ("x" * (2 << 20), "over 1 MiB"),
    ],
    ids=["short", "error", "cut-prompt", "one-short", "not-json", "no-stream", "endless-line"],
)
def test_a_server_that_does_less_than_was_asked_gives_no_result(tandem, body, cause):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://me:secret@127.0.0.1:{server.server_port}"
        done = tandem("bench", "serve", url, "--model", "m", "-w", "decode", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr and "secret" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("-w", "quick"), 2, "none of prefill"),
        (("-w", "decode:size=3"), 2, "no size 'size'"),
        (("-w", "decode:output=0"), 2, "from 1 to"),
        (("-w", "decode", "decode"), 2, "two workloads"),
        (("-w", "long-prefill"), 1, "needs a context of 4097"),
        (("--rounds", 0), 2, "--rounds"),
        (("-o", "/dev/null/result.json"), 1, "cannot write"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_measured(tandem, flags, status, cause):
    done = tandem("bench", "engine", MINIATURE, *flags, check=False)
    assert done.returncode == status and cause in done.stderr and "warm-up" not in done.stderr


def test_bench_alone_lists_its_commands(tandem):
    done = tandem("bench", check=False)
    assert done.returncode == 2 and "compare" in done.stderr and "tokenize" not in done.stderr
