"""One test of the answer key, as `record` keeps it."""

from __future__ import annotations

import gzip
import pickle
from dataclasses import dataclass
from pathlib import Path

from ttlit.launch.ptx_launch import PtxLaunch


@dataclass(frozen=True)
class Case:
    name: str
    complaint: str | None  # the first words that the test expects of ConSan; None for a clean kernel
    launches: tuple[PtxLaunch, ...]

    def save(self, folder: Path) -> None:
        (folder / f"{self.name}.gz").write_bytes(gzip.compress(pickle.dumps(self), 1))

    @staticmethod
    def load(path: Path) -> Case:
        case: Case = pickle.loads(gzip.decompress(path.read_bytes()))
        return case
