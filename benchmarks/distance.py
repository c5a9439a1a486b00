"""`distance.py TAP BRIDGE SECONDS` sends each frame of the tap out of the bridge, that much later.

It does the work of netem, which not every kernel has.
"""

import collections
import fcntl
import os
import select
import socket
import struct
import sys
import time

TUNSETIFF, IFF_TAP_NO_PI = 0x400454CA, 0x1002
SOL_PACKET, PACKET_QDISC_BYPASS = 263, 20


def delay(tap_name: str, bridge: str, seconds: float) -> None:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", tap_name.encode(), IFF_TAP_NO_PI))
    out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    out.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, 1)  # or the frame would come to the tap again
    out.bind((bridge, 0))
    waiting: collections.deque[tuple[float, bytes]] = collections.deque()
    while True:
        pause = max(waiting[0][0] - time.monotonic(), 0) if waiting else None
        if select.select([tap], [], [], pause)[0]:
            waiting.append((time.monotonic() + seconds, os.read(tap, 65536)))
        while waiting and waiting[0][0] <= time.monotonic():
            out.send(waiting.popleft()[1])


if __name__ == "__main__":
    delay(sys.argv[1], sys.argv[2], float(sys.argv[3]))
