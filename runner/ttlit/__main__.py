"""The `ttlit` command. Under lit it only hands `run` to a warm worker, so it imports next to nothing."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import ttlit
from ttlit.base import streams
from ttlit.base.errors import CannotJudge
from ttlit.commands import SERVE
from ttlit.workers import wire


def main() -> int:
    streams.open_closed_descriptors()
    streams.share_terminal()
    with streams.tolerant():
        try:
            return _run(sys.argv[1:])
        except (CannotJudge, OSError) as trouble:  # in reporting another problem
            sys.stderr.write(f"ttlit: cannot judge: {trouble}\n")
            return 125
        except KeyboardInterrupt:
            sys.stderr.write("ttlit: interrupted\n")
            _exit_at_once(130)


def _run(arguments: list[str]) -> int:
    if arguments[:1] == ["run"]:
        wire.note_start(os.environ)
        if (status := _run_warm(arguments)) is not None:
            return status
    from ttlit.commands import cli
    from ttlit.workers import job

    status = cli.main(arguments)
    return _exit_at_once(status) if job.is_retiring() else status


def _exit_at_once(status: int) -> NoReturn:
    """A normal exit would wait for other threads, or unload torch under a call that still runs."""
    from ttlit.workers.session import end_session

    end_session()
    os._exit(status)


def _run_warm(arguments: list[str]) -> int | None:
    """The command's exit status, or None if no worker ran it."""
    folder, started = os.environ.get(wire.SESSION_VARIABLE), False
    if not folder or "--watch" in arguments:
        return None
    request = (SERVE, (arguments, dict(os.environ), os.getcwd(), ttlit.__file__))
    try:
        with wire.open_socket(folder, wire.runner_name(os.environ)) as channel:
            wire.send(channel, request, (0, 1, 2))
            started = wire.receive(channel)[0][0] == "started"
            (tag, value), _ = wire.receive(channel)
    except (OSError, EOFError):
        tag, value = "died", (-9, "")
    if not started:
        return None
    if tag == "result":
        return value if isinstance(value, int) else None
    reason = f"the worker that ran this command died, with status {value[0]}" if tag == "died" else value
    sys.stderr.write(f"ttlit: cannot judge: {reason}\n")
    return 125


if __name__ == "__main__":
    sys.exit(main())
