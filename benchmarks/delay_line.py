"""Passes Ethernet frames between two interfaces, each after a delay, for a kernel without netem."""

import select
import socket
import sys
import time
from collections import deque

EVERY_PROTOCOL, SOL_PACKET, PACKET_VNET_HDR, SO_RCVBUFFORCE = 3, 263, 15, 33


def open_interface(name: str) -> socket.socket:
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
    end.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)  # so that large segments pass whole
    end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
    end.bind((name, 0))
    return end


def main() -> None:
    ends = [open_interface(name) for name in sys.argv[1:3]]
    delay = float(sys.argv[3])
    waiting: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        pause = max(waiting[0][0] - time.monotonic(), 0) if waiting else None
        for end in select.select(ends, [], [], pause)[0]:
            frame, (_, _, kind, *_) = end.recvfrom(1 << 17)
            if kind != socket.PACKET_OUTGOING:
                waiting.append((time.monotonic() + delay, ends[end is ends[0]], frame))
        while waiting and waiting[0][0] <= time.monotonic():
            _, end, frame = waiting.popleft()
            end.send(frame)


if __name__ == "__main__":
    main()
