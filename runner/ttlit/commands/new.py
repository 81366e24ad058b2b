"""Add a header that fits the kernel's signature, to bare IR or to what Triton printed when it crashed."""

from __future__ import annotations

import argparse
import itertools
import os
import shlex
import sys
from pathlib import Path

from ttlit.authoring.new import new_test
from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically
from ttlit.base.targets import parse_target
from ttlit.devices.registry import NONE
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.result import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="IR_FILE")
    add("-o", "--output", type=Path, metavar="OUT", help="write the test here, and leave IR_FILE as it is")
    add("--target", type=parse_target, metavar="sm_90", help="the architecture, where the IR does not say")
    add("--triton", metavar="VERSION|DIR", help="read the IR with that release, or the one in that folder")


def main(arguments: argparse.Namespace) -> int:
    source: Path = arguments.file
    test = new_test(source, arguments.target, Host(triton=arguments.triton))
    suffix = f".{test.stage}"
    output: Path = arguments.output or source.with_suffix(suffix)
    if output.suffix != suffix:
        raise BadTest(f"this IR is {test.stage.upper()}, so the name after -o must end in {suffix}")
    in_place = output.resolve() == source.resolve()
    if os.path.lexists(output) and not in_place:
        raise BadTest(f"{output} exists; remove it, or name another file with -o")
    if in_place and test.drops_text:
        names = (Path(f"{source}.orig{number or ''}") for number in itertools.count())
        original = next(name for name in names if not os.path.lexists(name))
        write_atomically(original, source.read_bytes())
        print(printable(f"kept the original text in {original}"), file=sys.stderr)
    write_atomically(output, test.content)
    command = ["ttlit", "run", str(output), *Options(NONE, arguments.triton).flags()]
    advice = "before a launch, set the arguments and say what is expected of each output"
    print(printable(f"wrote {output}\ncompile it with `{shlex.join(command)}`; {advice}"), file=sys.stderr)
    return 0
