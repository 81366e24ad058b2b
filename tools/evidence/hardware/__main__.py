"""Record probes on a GPU, or hold the emulator to the recordings. See docs/evidence.md."""

from __future__ import annotations

import argparse
import dataclasses
import fnmatch
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tools.evidence.hardware import families, gpu, probes_of, recording
from tools.evidence.hardware.recording import Result
from tools.evidence.hardware.replay import differences
from ttlit.base.errors import Failure, Problem

Key = tuple[str, str]  # a family, and a probe's name in it


def _select(patterns: list[str]) -> list[Key]:
    keys: dict[Key, None] = {}
    for pattern in patterns or families():
        family, _, name = pattern.partition("/")
        if family not in families():
            sys.exit(f"there is no family `{family}`; choose among {', '.join(families())}")
        names = fnmatch.filter(probes_of(family), name or "*")
        if not names:
            sys.exit(f"no probe matches `{pattern}`")
        keys |= {(family, each): None for each in names}
    return list(keys)


def _record_one(key: Key, full: bool) -> Result:
    probe = probes_of(key[0])[key[1]]
    return gpu.record(probe.build(), keep_launch=probe.compiled, keep_outputs=full or bool(probe.judge))


def _store(results: dict[Key, Result], folder: Path, full: bool) -> None:
    for family in {family for family, _ in results}:
        probes = probes_of(family)
        kept = {name: result for name, result in recording.load(family, folder).items() if name in probes}
        for (owner, name), result in results.items():
            if owner == family:
                kept[name] = result if full or probes[name].judge else dataclasses.replace(result, outputs={})
        recording.save(family, kept, folder)


def _record(keys: list[Key], arguments: argparse.Namespace) -> Iterator[tuple[Key, str]]:
    done = gpu.in_children(partial(_record_one, full=bool(arguments.full)), keys, arguments.jobs)
    results = {key: result for key, result in done.items() if isinstance(result, Result)}
    _store(results, arguments.recordings, full=False)
    if arguments.full:
        _store(results, arguments.full, full=True)
    yield from ((key, error) for key, error in done.items() if isinstance(error, str))


def _replay(keys: list[Key], arguments: argparse.Namespace) -> Iterator[tuple[Key, str]]:
    results = {family: recording.load(family, arguments.recordings) for family in {key[0] for key in keys}}
    for family, name in keys:
        try:
            found = differences(probes_of(family)[name], results[family].get(name))
        except Problem as problem:
            found = [str(problem)]
        yield from (((family, name), each) for each in found)


def _assemble(keys: list[Key], arguments: argparse.Namespace) -> Iterator[tuple[Key, str]]:
    for family, name in keys:
        try:
            gpu.assemble(probes_of(family)[name].build().ptx)
        except Failure as failure:
            yield (family, name), str(failure)


def main() -> int:
    actions = {"record": _record, "replay": _replay, "assemble": _assemble}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions, help="`assemble` tries the PTX with ptxas, without a GPU")
    parser.add_argument("probes", nargs="*", metavar="FAMILY[/GLOB]", help="default: all")
    parser.add_argument("--recordings", type=Path, default=recording.RECORDINGS, metavar="DIR")
    parser.add_argument("--full", type=Path, metavar="DIR", help="also record every output byte, into DIR")
    parser.add_argument("-j", "--jobs", type=int, default=4, help="processes that record")
    arguments = parser.parse_args()
    keys = _select(arguments.probes)
    failed = set()
    for key, message in actions[arguments.action](keys, arguments):
        failed.add(key)
        print(f"{'/'.join(key)}: {message}")
    print(f"{arguments.action}: {len(keys) - len(failed)} of {len(keys)} probes succeeded")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
