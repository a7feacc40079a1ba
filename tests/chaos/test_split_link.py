"""Prefill and decode in two network namespaces, over a link that is healthy, lossy and cut."""

import os
import random
import shutil
import socket
import subprocess
import sys

import pytest
from lossy_link import FAR, LossyLink
from model_runs import miniature
from servers import Gateway, Server, wait_until

PROMPT, PAGES, REQUESTS = 700, 21, 10
ISOLATE = ["unshare", "--map-root-user", "--net"]


def test_no_answer_is_lost_or_changed(tandem, request):
    # It adds devices and addresses, so it runs itself again in a namespace that has none.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        usable = shutil.which("ip") and os.access("/dev/net/tun", os.W_OK)
        if not usable or subprocess.run([*ISOLATE, "true"], check=False).returncode != 0:
            pytest.skip("it needs ip, /dev/net/tun and the right to make namespaces")
        again = [sys.executable, "-m", "pytest", "-q", "--capture=no", request.node.path]
        subprocess.run([*ISOLATE, *again], check=True)
        return

    def start(*flags, **options):
        return Server(tandem, miniature("llama"), "--threads", 1, *flags, **options)

    def counts():
        names = "pages_received", "remote_prefill_failures", "computed_tokens"
        return [decode.metric(f"tandem:{name}_total") for name in names]

    def ask(times):
        before = counts()
        for _ in range(times):
            body = {"prompt": dice.choices(range(256), k=PROMPT), "max_tokens": 1, "logprobs": 5}
            split, whole = (
                server.request("POST", "/v1/completions", body | {"seed": 1}).json()["choices"]
                for server in (gateway, alone)
            )
            assert split == whole
        return [now - then for now, then in zip(counts(), before, strict=True)]

    dice, key = random.Random(1), ("--peer-key", "p")
    with (
        LossyLink() as link,
        start() as alone,
        start("--role", "prefill", "--host", FAR, *key, launcher=link.launcher) as prefill,
        start("--role", "decode", *key) as decode,
        Gateway(tandem, [], *key, prefill=[prefill], decode=[decode]) as gateway,
    ):
        healthy = [REQUESTS * PAGES, 0, REQUESTS * (PROMPT - 32 * PAGES)]
        assert ask(REQUESTS) == healthy

        link.loss = 0.05
        pages, failures, _ = ask(REQUESTS)
        print(f"{link.dropped} packets lost: {pages:.0f} pages moved, {failures:.0f} failures")
        assert link.dropped > 100 and pages > REQUESTS * PAGES / 2

        link.loss, link.budget = 0, 100_000
        pages, failures, _ = ask(2)
        print(f"cut after {pages:.0f} pages")
        assert 0 < pages < PAGES and failures >= 1

        link.budget = float("inf")
        wait_until(lambda: ask(1)[0] == PAGES)
