"""A second network namespace, at the end of a link that can lose packets."""

import fcntl
import os
import random
import select
import struct
import subprocess
import threading

NEAR, FAR = "10.0.0.1", "10.0.0.2"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def open_tunnel(name):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
    return descriptor


class LossyLink:
    """Carries the packets itself, since not every kernel has netem.

    `launcher` runs a command at the far end. `loss` is the share of packets to drop, and the link
    is cut once `budget` more bytes have crossed it.
    """

    def __enter__(self):
        self.loss, self.budget, self.dropped = 0, float("inf"), 0
        self._far = subprocess.Popen(
            ["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._far.stdin.write(b".")
        self._far.stdout.read(1)  # Its namespace exists.
        self.launcher = ["nsenter", "--net", "--target", str(self._far.pid)]
        self._ends = [open_tunnel("near"), open_tunnel("far")]
        subprocess.run(["ip", "link", "set", "far", "netns", str(self._far.pid)], check=True)
        for launcher, name, address in ([], "near", NEAR), (self.launcher, "far", FAR):
            steps = f"address add {address}/24 dev {name}\nlink set {name} up\nlink set lo up\n"
            subprocess.run([*launcher, "ip", "-batch", "-"], input=steps, text=True, check=True)
        self._closed = False
        self._carrier = threading.Thread(target=self._carry)
        self._carrier.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._carrier.join()
        self._far.communicate()
        for end in self._ends:
            os.close(end)

    def _carry(self):
        dice = random.Random(1)
        while not self._closed:
            for end in select.select(self._ends, [], [], 0.1)[0]:
                packet = os.read(end, 65536)
                self.budget -= len(packet)
                if self.budget < 0 or dice.random() < self.loss:
                    self.dropped += 1
                else:
                    os.write(sum(self._ends) - end, packet)
