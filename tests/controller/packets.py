"""Run in a host: raw frames for what ordinary tools cannot send or count."""

import json
import signal
import socket
import sys

MARK = b"\x88\xb5marked"
ALL_PROTOCOLS, SOL_PACKET, PACKET_AUXDATA = 3, 263, 8


def raw_socket():
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS))
    raw.bind(("eth0", 0))
    return raw


def send(destination, label, vlan=None):
    raw = raw_socket()
    tag = b"\x81\x00" + int(vlan).to_bytes(2) if vlan else b""
    head = bytes.fromhex(destination.replace(":", "")) + raw.getsockname()[4] + tag
    raw.send((head + MARK + label.encode()).ljust(64, b" "))


def capture():
    """Prints the label and VLAN of each marked frame that arrives."""
    raw = raw_socket()
    raw.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("ready", flush=True)
    while True:
        frame, extras, _, address = raw.recvmsg(2000, 64)
        if frame[12:].startswith(MARK) and address[2] != socket.PACKET_OUTGOING:
            vlan = int.from_bytes(extras[0][2][16:18], sys.byteorder)
            print(json.dumps([frame[12 + len(MARK) :].decode().strip(), vlan]), flush=True)


{"send": send, "capture": capture}[sys.argv[1]](*sys.argv[2:])
