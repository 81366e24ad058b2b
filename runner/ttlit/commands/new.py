"""Make tests of bare IR, of functions that are no kernels, or of what Triton printed when it crashed."""

from __future__ import annotations

import argparse
import itertools
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ttlit.authoring.new import LeftOut, NewTest, new_tests
from ttlit.base.errors import BadTest
from ttlit.base.files import as_argument, write_atomically
from ttlit.base.targets import parse_target
from ttlit.devices.registry import AUTO, NONE
from ttlit.header.parse import SUFFIXES
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.result import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="IR_FILE")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="write to this file or folder, and leave IR_FILE as it is",
    )
    add("--target", type=parse_target, metavar="sm_90", help="the architecture, where the IR does not say")
    add("--triton", metavar="VERSION|DIR", help="read the IR with that release, or the one in that folder")


def main(arguments: argparse.Namespace) -> int:
    source: Path = arguments.file
    made = list(new_tests(source, arguments.target, Host(triton=arguments.triton)))
    tests = [each for each in made if isinstance(each, NewTest)]
    paths = _paths(tests, source, arguments.output, are_several=len(made) > 1)
    for test, path in zip(tests, paths, strict=True):
        if path.resolve() == source.resolve() and test.drops_text:
            names = (Path(f"{source}.orig{number or ''}") for number in itertools.count())
            original = next(name for name in names if not os.path.lexists(name))
            write_atomically(original, source.read_bytes())
            _say(f"kept the original text in {original}")
        write_atomically(path, test.content)
        _say("\n  ".join([f"wrote {path}", *test.remarks]))
    for left in (each for each in made if isinstance(each, LeftOut)):
        reason = left.problem.message.partition("\n")[0][:300]
        _say(f"{source}:{left.problem.line}: left out @{left.name}: {reason}")
    if not tests:
        raise BadTest(f"none of its {len(made)} functions can become a test")
    if len(made) > 1:
        numeric = sum(test.is_numeric for test in tests)
        _say(f"{count(len(made), 'function')}: {count(len(tests), 'test')}, of which {numeric} check numbers")
        return 0
    flags = Options(AUTO if tests[0].is_numeric else NONE, arguments.triton).flags()
    command = shlex.join(["ttlit", "run", as_argument(paths[0]), *flags])
    advice = "before a launch, set the arguments and say what is expected of each output"
    _say(f"run it with `{command}`" if tests[0].is_numeric else f"compile it with `{command}`; {advice}")
    return 0


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _paths(tests: Sequence[NewTest], source: Path, output: Path | None, *, are_several: bool) -> list[Path]:
    """All are chosen before any is written, so that a refusal changes nothing."""
    is_folder = output and (
        output.is_dir() or not output.suffix or (are_several and output.suffix not in SUFFIXES)
    )
    base, paths = output or source, list[Path]()
    for test in tests:
        suffix, name = f".{test.stage}", re.sub(r"[^\w-]", "_", test.name, flags=re.A)[:100]
        if is_folder or are_several:
            folder, stem = (base, name) if is_folder else (base.parent, f"{base.stem}-{name}")
            choices = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
            path = next(choice for choice in choices if choice not in paths)
        elif (path := output or source.with_suffix(suffix)).suffix not in (suffix, ".mlir"):
            raise BadTest(
                f"this IR is {test.stage.upper()}, so the name after -o must end in {suffix} or .mlir"
            )
        if os.path.lexists(path) and (are_several or path.resolve() != source.resolve()):
            raise BadTest(f"{path} exists; remove it, or name another file with -o")
        paths.append(path)
    return paths
