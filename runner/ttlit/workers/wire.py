"""Messages between a caller and a worker. `ttlit` imports this at every start, so it stays light."""

from __future__ import annotations

import os
import pickle
import socket
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

SESSION_VARIABLE = "TTLIT_SESSION"
# Under lit, each `ttlit run` writes to this file, where no `not` or pipe can hide it.
REPORT_VARIABLE = "TTLIT_REPORT"


def note_start(environment: Mapping[str, str]) -> None:
    """Before anything can kill it, so that lit can tell a killed run from one that was never made."""
    if report := environment.get(REPORT_VARIABLE):
        with open(report, "a") as file:
            file.write("started\n")


def runner_name(environment: Mapping[str, str]) -> str:
    """Variables that act when Python or torch starts cannot be set afterwards, so they choose the service."""
    at_start = ("PYTHON", "LD_", "ATEN_", "TORCH_", "NPY_", "ONEDNN_", "MKL_C", "MKL_E", "OPENBLAS_C")
    chosen = sorted(item for item in environment.items() if item[0].startswith(at_start))
    return f"runner-{zlib.crc32(ascii([sys.prefix, chosen]).encode()):08x}"


def send(channel: socket.socket, message: object, descriptors: Sequence[int] = ()) -> None:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    socket.send_fds(channel, [len(body).to_bytes(8, "little")], descriptors)
    channel.sendall(body)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """The next message, and the descriptors that came with it. Raises EOFError if the peer has gone."""
    try:
        head, descriptors, _, _ = socket.recv_fds(channel, 8, 3)
        if len(head) < 8:
            raise EOFError
        body = memoryview(bytearray(int.from_bytes(head, "little")))
        filled = 0
        while filled < len(body):
            count = channel.recv_into(body[filled:])
            if not count:
                raise EOFError
            filled += count
    except ConnectionError:
        raise EOFError from None
    return pickle.loads(body), descriptors


def open_socket(folder: str, name: str, *, listen: bool = False) -> socket.socket:
    channel = socket.socket(socket.AF_UNIX)
    # Through a descriptor, because a socket's path is limited to about 100 bytes and TMPDIR is not.
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        path = f"/proc/self/fd/{handle}/{name}.socket"
        if listen:
            channel.bind(path)
            channel.listen(1024)
        else:
            channel.connect(path)
    except OSError:
        channel.close()
        raise
    finally:
        os.close(handle)
    return channel
