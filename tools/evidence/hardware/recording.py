"""The results of a family's probes on a GPU, as one compressed archive."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ttlit.launch.memory import Allocation, Bytes
from ttlit.launch.ptx_launch import Parameter, Pointer, PtxLaunch, TensorMap

RECORDINGS = Path(__file__).resolve().parents[3] / "tests/devices/emulator/hardware/recordings"
_LARGEST_FOR_LZMA = 8 << 20  # it is too slow for the full outputs that only debugging needs


def digest(data: bytes | Bytes) -> str:
    return hashlib.sha256(bytes(data)).hexdigest()[:16]


def _parameter_to_json(parameter: Parameter) -> Any:
    """A field that is not used is left out, so that a new one changes no fingerprint."""
    if isinstance(parameter, bytes):
        return parameter.hex()
    return {name: value for name, value in dataclasses.asdict(parameter).items() if value is not None}


def _parameter_from_json(data: Any) -> Parameter:
    if isinstance(data, str):
        return bytes.fromhex(data)
    if "base" not in data:
        return Pointer(**data)
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
    }
    fields["base"] = Pointer(**data["base"])
    return TensorMap(**fields)


def launch_to_json(launch: PtxLaunch) -> dict[str, Any]:
    """All that decides the results. The cubin is left out, as the PTX stands for it."""
    plain = ("ptx", "entry", "grid", "threads", "cluster", "shared_bytes", "cooperative")
    return {name: getattr(launch, name) for name in plain} | {
        "parameters": [_parameter_to_json(each) for each in launch.parameters],
        "allocations": [
            [each.name, each.data.tobytes().hex(), each.writable, each.initialized]
            for each in launch.allocations
        ],
    }


def launch_from_json(data: dict[str, Any]) -> PtxLaunch:
    allocations = tuple(
        Allocation(name, np.frombuffer(bytes.fromhex(content), np.uint8).copy(), writable, initialized)
        for name, content, writable, initialized in data["allocations"]
    )
    parameters = tuple(map(_parameter_from_json, data["parameters"]))
    restored: dict[str, Any] = {
        "allocations": allocations,
        "parameters": parameters,
        "grid": tuple(data["grid"]),
    }
    return PtxLaunch(**data | restored)


def fingerprint(launch: PtxLaunch) -> str:
    return digest(json.dumps(launch_to_json(launch), sort_keys=True).encode())


@dataclass(frozen=True)
class Result:
    """What one probe gave on the GPU."""

    device: str
    fingerprint: str  # of the launch, so that a changed probe is not judged by an old recording
    digests: dict[str, str]  # by output
    outputs: dict[str, str]  # in hexadecimal, where a digest is not enough
    launch: dict[str, Any] | None = None

    def output(self, name: str) -> Bytes:
        return np.frombuffer(bytes.fromhex(self.outputs[name]), np.uint8)


def load(family: str, folder: Path = RECORDINGS) -> dict[str, Result]:
    path = folder / f"{family}.zip"
    if not path.exists():
        return {}
    with zipfile.ZipFile(path) as archive:
        return {name: Result(**data) for name, data in json.loads(archive.read("results.json")).items()}


def save(family: str, results: dict[str, Result], folder: Path = RECORDINGS) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({name: vars(results[name]) for name in sorted(results)})
    partial = folder / f"{family}.partial"
    with zipfile.ZipFile(partial, "w") as archive:
        # A ZipInfo has a fixed date, so equal results make equal files.
        method = zipfile.ZIP_LZMA if len(text) < _LARGEST_FOR_LZMA else zipfile.ZIP_DEFLATED
        archive.writestr(zipfile.ZipInfo("results.json"), text, method, compresslevel=1)
    partial.replace(folder / f"{family}.zip")
