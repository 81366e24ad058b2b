"""The job by which a warm worker runs a whole command line."""

from __future__ import annotations

import os
from collections.abc import Mapping

import ttlit
from ttlit.base import streams
from ttlit.commands import cli
from ttlit.running.pool import as_caller
from ttlit.workers import job


def serve(arguments: list[str], environment: Mapping[str, str], folder: str, package: str) -> int | None:
    """Runs on the caller's own descriptors. None tells another install to run the command itself."""
    if not os.path.samefile(package, ttlit.__file__):
        return None
    ours = [os.dup(descriptor) for descriptor in range(3)]
    try:
        for descriptor, theirs in enumerate(job.passed_descriptors()):
            os.dup2(theirs, descriptor)
        with as_caller(environment, folder), streams.tolerant():
            return cli.main(arguments)
    finally:
        job.flush()
        for descriptor, saved in enumerate(ours):
            os.dup2(saved, descriptor)
            os.close(saved)
