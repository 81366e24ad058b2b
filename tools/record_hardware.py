"""Record probes on a GPU, or hold the emulator to the recordings. See docs/hardware.md."""

from __future__ import annotations

import argparse
import dataclasses
import fnmatch
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hardware import families, probes_of, recording
from hardware.probe import Probe
from hardware.recording import Result, digest
from ttlit.errors import Failure, Problem

Key = tuple[str, str]  # a family, and a probe's name in it
_SECONDS_PER_LAUNCH = 10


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


def _device_name() -> str:
    from cuda.bindings import driver

    name = driver.cuDeviceGetName(256, driver.cuDeviceGet(0)[1])[1].partition(b"\0")[0].decode()
    version = driver.cuDriverGetVersion()[1]
    return f"{name}, CUDA {version // 1000}.{version % 1000 // 10}"


def _run_on_gpu(probe: Probe, full: bool) -> Result:
    from ttlit.devices.cuda import launch_on_gpu

    launch = probe.build()
    before = recording.launch_to_json(launch) if probe.compiled else None
    fingerprint = recording.fingerprint(launch)
    launch_on_gpu(launch, _SECONDS_PER_LAUNCH)
    outputs = {each.name: each.data for each in launch.allocations if each.writable}
    if not outputs or len(outputs) != sum(each.writable for each in launch.allocations):
        raise ValueError("a probe needs writable allocations, each with a name of its own")
    kept = {name: data.tobytes().hex() for name, data in outputs.items() if full or probe.judge}
    digests = {name: digest(data) for name, data in outputs.items()}
    return Result(_device_name(), fingerprint, digests, kept, before)


def _record_until_fault(keys: list[Key], full: bool) -> dict[Key, Result | str]:
    """Runs in a child, as a fault leaves a process's CUDA context unusable."""
    done: dict[Key, Result | str] = {}
    for family, name in keys:
        try:
            done[family, name] = _run_on_gpu(probes_of(family)[name], full)
        except Exception as error:
            done[family, name] = f"{type(error).__name__}: {error}"
            if isinstance(error, Failure):
                break
    return done


def _record_all(keys: list[Key], jobs: int, full: bool) -> dict[Key, Result | str]:
    done: dict[Key, Result | str] = {}
    while left := [key for key in keys if key not in done]:
        shares = [(left[start::jobs], full) for start in range(min(jobs, len(left)))]
        with multiprocessing.get_context("spawn").Pool(len(shares), maxtasksperchild=1) as pool:
            for share in pool.starmap(_record_until_fault, shares, chunksize=1):
                done |= share
    return done


def _store(results: dict[Key, Result], folder: Path, full: bool) -> None:
    for family in {family for family, _ in results}:
        probes = probes_of(family)
        kept = {name: result for name, result in recording.load(family, folder).items() if name in probes}
        for (owner, name), result in results.items():
            if owner == family:
                kept[name] = result if full or probes[name].judge else dataclasses.replace(result, outputs={})
        recording.save(family, kept, folder)


def _record(keys: list[Key], arguments: argparse.Namespace) -> Iterator[tuple[Key, str]]:
    done = _record_all(keys, arguments.jobs, full=arguments.full is not None)
    results = {key: result for key, result in done.items() if isinstance(result, Result)}
    _store(results, arguments.recordings, full=False)
    if arguments.full:
        _store(results, arguments.full, full=True)
    yield from ((key, error) for key, error in done.items() if isinstance(error, str))


def _replay(keys: list[Key], arguments: argparse.Namespace) -> Iterator[tuple[Key, str]]:
    from hardware.replay import differences

    results = {family: recording.load(family, arguments.recordings) for family in {key[0] for key in keys}}
    for family, name in keys:
        try:
            found = differences(probes_of(family)[name], results[family].get(name))
        except Problem as problem:
            found = [str(problem)]
        yield from (((family, name), each) for each in found)


def _assemble(keys: list[Key], arguments: argparse.Namespace) -> Iterator[tuple[Key, str]]:
    from triton import knobs

    for family, name in keys:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.ptx").write_text(probes_of(family)[name].build().ptx)
            command = [knobs.nvidia.ptxas.path, "--gpu-name=sm_90a", "probe.ptx"]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if run.returncode:
            yield (family, name), run.stderr.strip()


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
