"""Whatever happens to --cache-dir, the worst outcome is that a prefix is computed again."""

import shutil
import subprocess

import pytest
from completions import PAGE, complete, prompt_of
from model_runs import miniature
from servers import Server, wait_until

PROMPT = prompt_of(10 * PAGE + 5)


@pytest.fixture(scope="module")
def expected(tandem):
    with Server(tandem, miniature("llama")) as server:
        return complete(server, PROMPT).bits


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a cache" / "päges"


@pytest.fixture
def serve(tandem, folder):
    def start(*flags, model=miniature("llama"), **options):  # noqa: B008
        return Server(tandem, model, "--cache-dir", folder, *flags, **options)

    return start


def once(server, prompt=PROMPT, **extensions):
    with server:
        return complete(server, prompt, **extensions)


def pages(folder):
    """In the order of their positions, if they are of one prompt."""
    return sorted(folder.rglob("*.page"), key=lambda path: -path.stat().st_mtime_ns)


def test_a_prefix_survives_a_restart_but_not_a_change_of_salt(serve, expected):
    assert once(serve()) == (expected, 0)
    assert once(serve()) == (expected, 10 * PAGE)
    assert once(serve(), cache_salt="another tenant") == (expected, 0)


def test_pages_are_written_without_waiting_for_a_clean_exit(serve, expected):
    with serve() as server:
        complete(server, PROMPT)
        wait_until(lambda: server.metric("tandem:disk_cache_pages_written_total") == 10)
        server.kill()
    assert once(serve()) == (expected, 10 * PAGE)


def test_a_kill_in_the_middle_of_writing_costs_only_pages(serve, folder):
    prompts = [prompt_of(1000, topic) for topic in range(40)]
    with serve() as server:
        wanted = [complete(server, prompt, cache_salt="apart").bits for prompt in prompts[:4]]
    shutil.rmtree(folder)
    with serve() as server:
        model = server.client.models.list().data[0].id
        with server.client.completions.create(model=model, prompt=prompts, stream=True):
            wait_until(lambda: server.metric("tandem:disk_cache_pages_written_total") > 0)
            server.kill()
    with serve() as server:
        answers = [complete(server, prompt) for prompt in prompts[:4]]
    assert [answer.bits for answer in answers] == wanted
    assert answers[0].cached > 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
    ],
    ids=["one bit", "cut short", "zeroed"],
)
def test_a_damaged_page_is_reported_computed_and_replaced(serve, folder, expected, damage):
    once(serve())
    page = pages(folder)[3]
    good = page.read_bytes()
    page.write_bytes(damage(good))
    with serve() as server:
        answer = complete(server, PROMPT)
        assert server.metric("tandem:disk_cache_read_failures_total") == 1
    assert answer == (expected, 3 * PAGE)
    assert page.name in server.log()
    assert page.read_bytes() == good


def test_a_prefix_whose_pages_are_all_damaged_is_mended_by_one_use(serve, folder, expected):
    once(serve())
    for page in pages(folder):
        page.write_bytes(b"")
    assert once(serve()) == (expected, 0)
    assert once(serve()) == (expected, 10 * PAGE)


def test_on_a_full_disk_old_pages_give_way(serve, folder, expected):
    once(serve())
    page_bytes = pages(folder)[0].stat().st_size
    size = 12 * (page_bytes + 4096)
    mount = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if subprocess.run([*on_small_disk, "true"], check=False).returncode != 0:
        pytest.skip("this user may not mount a small file system")
    with serve("--kv-memory", 11 * page_bytes, launcher=on_small_disk) as server:
        complete(server, prompt_of(len(PROMPT), topic=1))
        complete(server, PROMPT)
        complete(server, prompt_of(2 * PAGE - 12, topic=2))
        complete(server, prompt_of(2 * PAGE - 12, topic=3))
        wait_until(lambda: server.metric("tandem:disk_cache_pages_written_total") == 22)
        assert server.metric("tandem:disk_cache_bytes") <= size
        assert complete(server, PROMPT) == (expected, 10 * PAGE)
        assert server.metric("tandem:disk_cache_pages_read_total") > 0
    assert "No space left on device" in server.log()


def test_a_disk_that_refuses_writes_is_reported_and_fails_no_request(serve, folder, expected):
    with serve(launcher=["prlimit", "--fsize=10000"]) as server:
        assert complete(server, PROMPT).bits == expected
        wait_until(lambda: server.metric("tandem:disk_cache_write_failures_total") == 10)
        assert complete(server, PROMPT) == (expected, len(PROMPT) - 1)
    assert server.log().count("stay only in memory") == 1
    assert pages(folder) == []


def test_models_and_formats_in_one_folder_never_mix(tandem, serve, expected, tmp_path):
    tuned = shutil.copytree(miniature("llama"), tmp_path / "llama")
    weights = bytearray((tuned / "model.safetensors").read_bytes())
    weights[len(weights) // 2 // 4 * 4] ^= 0x40
    (tuned / "model.safetensors").write_bytes(weights)

    once(serve())
    assert once(serve(model=tuned)).cached == 0
    assert once(serve(model=miniature("qwen3"))).cached == 0
    assert once(serve("--weights", "q4")).cached == 0
    assert once(serve("--kv", "f16")).cached == 0
    assert once(serve("--pack", "portable", "--threads", 1)) == (expected, 10 * PAGE)


def test_the_size_limit_keeps_the_start_of_the_latest_prefix(serve, folder, expected):
    once(serve(), prompt_of(400, topic=1))
    limit = 4 * pages(folder)[0].stat().st_size + 4 * 4096
    once(serve("--cache-dir-size", limit))
    assert sum(page.stat().st_size for page in pages(folder)) <= limit
    assert once(serve("--cache-dir-size", limit)) == (expected, 4 * PAGE)


@pytest.mark.parametrize("name", ["tandem-pages-v2-cpu-1", "tandem-pages-v1-cpu-2"])
def test_a_cache_of_other_numerics_or_format_is_discarded_and_logged(serve, folder, expected, name):
    once(serve())
    old = pages(folder)[0].parent.rename(folder / name)
    server = serve()
    assert once(server) == (expected, 0)
    assert "discarded 10 cached pages" in server.log()
    assert not old.exists()


def test_a_folder_that_cannot_be_made_stops_the_start(tandem, tmp_path):
    (tmp_path / "file").touch()
    flags = ["--port", 0, "--cache-dir", tmp_path / "file/cache"]
    done = tandem("serve", miniature("llama"), *flags, check=False)
    assert done.returncode == 1
    assert "Give --cache-dir a folder" in done.stderr
