"""Keeps the best test so far on disk, with the data files that it loads."""

from __future__ import annotations

import ast
import hashlib
import re
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically
from ttlit.triage.reduce.header import Header
from ttlit.triage.reduce.oracle import Confirmed

_FILE_NAME = re.compile(r"""(["'])((?:(?!\1)[^\\])+\.(?:safetensors|npy))\1""")


def data_files_of(text: str) -> set[str]:
    return {found[2] for found in _FILE_NAME.finditer(text)}


class Output:
    def __init__(self, test: Path, path: Path, scratch: Path) -> None:
        self.test, self.path, self.scratch = test, path, scratch
        self.data_files: list[Path] = []
        self._inputs: dict[str, bytes] = {}
        self._written: set[Path] = set()

    def adopt_data(self, header: Header) -> Header:
        """Copies the test's data files to the scratch folder, under the names they will have beside OUT."""

        def adopted(found: re.Match[str]) -> str:
            name, source = found[2], self.test.parent / found[2]
            folders = (self.test.parent.resolve(), self.test.resolve().parent)
            if not source.is_file() or not any(source.resolve().is_relative_to(f) for f in folders):
                return found[0]  # `load` would refuse it too
            content = source.read_bytes()
            beside = self.path.parent / name
            if ".." in Path(name).parts or (beside.exists() and beside.read_bytes() != content):
                name = f"{source.stem}-{hashlib.sha256(content).hexdigest()[:8]}{source.suffix}"
            write_atomically(self.scratch / name, content)
            self._inputs[name] = content
            return ast.unparse(ast.Constant(name)) if name != found[2] else found[0]

        try:
            return header.rewritten(lambda text: _FILE_NAME.sub(adopted, text))
        except OSError as error:
            raise BadTest(f"cannot read {error.filename}: {error.strerror}") from None

    def save(self, best: Confirmed) -> None:
        """Data first and clearing up last, so that the file on disk always runs."""
        named = data_files_of(best.text)
        needed = {self.path.parent / n: data for n, data in (self._inputs | best.data).items() if n in named}
        for path, content in needed.items():
            if not path.exists():
                write_atomically(path, content)
                self._written.add(path)
        write_atomically(self.path, best.text)
        for path in self._written - set(needed):
            path.unlink(missing_ok=True)
        self._written &= set(needed)
        self.data_files = list(needed)
