"""Races servers from their start to their first token.

Usage: startup.py COMMAND..., each with {port} in it. Nothing else should run meanwhile.
"""

import shlex
import socket
import statistics
import subprocess
import sys
import time

import httpx

ROUNDS = 7
REQUEST = {"prompt": list(range(1000, 1008)), "max_tokens": 1, "temperature": 0}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(client, port):
    try:
        return client.post(f"http://127.0.0.1:{port}/v1/completions", json=REQUEST).is_success
    except httpx.TransportError:
        return False


def seconds_to_first_token(client, command):
    port = free_port()
    words = shlex.split(command.format(port=port))
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not answers(client, port):
                if server.poll() is not None:
                    sys.exit(f"exit status {server.returncode} from: {command}")
                time.sleep(0.02)
            return time.perf_counter() - start
        finally:
            server.kill()


if __name__ == "__main__":
    commands = sys.argv[1:] or sys.exit(__doc__)
    with httpx.Client(trust_env=False, timeout=600) as client:
        rounds = [
            [seconds_to_first_token(client, command) for command in commands]
            for _ in range(1 + ROUNDS)
        ]
    # The first round brings the model's file into memory.
    for command, times in zip(commands, zip(*rounds[1:], strict=True), strict=True):
        print(f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})  {command}")
