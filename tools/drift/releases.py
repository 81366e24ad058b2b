"""The releases that the table of drifts was measured on, and where each is installed."""

from __future__ import annotations

from pathlib import Path

from ttlit.compiler.releases import find_triton

RELEASES = ("3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0")


def folder_of(release: str) -> Path:
    """The folder to put on the path. A missing release is installed into the cache of `--triton`."""
    installed = find_triton()
    return (installed if installed.version == release else find_triton(release)).package.parent
