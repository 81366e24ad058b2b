"""Joins the folders of shards, or of several campaigns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.fuzz.filing import copy_finding
from ttlit.fuzz.state import NAME, State


def merge(state: State, folders: Sequence[Path]) -> None:
    """Of each cause, it keeps the test that is there, or else the smallest. Merging again changes nothing."""
    for folder in (folder for folder in folders if not (folder / NAME).is_file()):
        raise BadTest(f"{folder} has no {NAME}; name folders that `ttlit fuzz -o` wrote")
    shards = list(map(State.read, folders))
    state.folder.mkdir(parents=True, exist_ok=True)
    offered = [(key, each, shard.folder) for shard in shards for key, each in shard.filed.items()]
    for key, each, folder in sorted(offered, key=lambda offer: offer[1].operations or float("inf")):
        if key not in state.filed:
            state.filed[key] = replace(each, file=copy_finding(folder / each.file, state.folder).name)
    for shard in shards:
        state.runs |= shard.runs
    state.write()
