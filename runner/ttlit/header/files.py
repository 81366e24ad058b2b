"""From paths to the tests in them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ttlit.base.errors import BadTest, Problem
from ttlit.header.model import TestFile
from ttlit.header.parse import SUFFIXES, parse_test, read_text
from ttlit.header.splits import splits_of

_SKIPPED_FOLDERS = ("Inputs", "Output")  # in which lit looks for no tests
_MEANT_FOR_TTLIT = re.compile(r"(RUN|DEFINE):.*\bttlit\b|\A(?![\s\S]*RUN:)[\s\S]*^\s*//\s*EXPECT:", re.M)


def calls_ttlit(path: Path) -> bool:
    """Also true if it has expectations and lacks the RUN line. One that cannot be read is ours to report."""
    with suppress(BadTest):
        return bool(_MEANT_FOR_TTLIT.search(read_text(path)))
    return True


def is_test(path: Path) -> bool:
    """Most `.mlir` files are for other tools."""
    return path.suffix in SUFFIXES and not path.is_dir() and (path.suffix != ".mlir" or calls_ttlit(path))


def is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in _SKIPPED_FOLDERS


def files_under(path: Path) -> list[Path]:
    if not path.exists():
        raise BadTest(f"{path} does not exist; name a test file, or a folder of them")
    if not path.is_dir():
        return [path]
    found = sorted(path.rglob("*"))
    files = [file for file in found if all(map(is_searched, file.relative_to(path).parts)) and is_test(file)]
    if not files:
        raise BadTest(f"{path} has no tests in {', '.join(SUFFIXES)} files; name the folder that holds them")
    return files


def tests_in(path: Path, only: int | None = None) -> Iterator[TestFile | Problem]:
    """A fault in one test leaves the others to be run."""
    try:
        splits = splits_of(read_text(path))
        if only and not (splits := [split for split in splits if (split.number or 1) == only]):
            raise BadTest(f"--split {only}: the file has no such test; they count from 1")
    except Problem as problem:
        yield problem
        return
    for split in splits:
        try:
            if not (test := parse_test(split.text, path, split)).is_for_other_tools:
                yield test
        except Problem as problem:
            yield problem
