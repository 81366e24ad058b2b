"""Print one variant as plain IR, for triton-opt, in the syntax of the Triton in use."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.commands import common
from ttlit.header.scope import Scope
from ttlit.ir.respell import Untranslatable
from ttlit.running import flags
from ttlit.running.choice import cases_of
from ttlit.running.run import host_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    flags.add_variant_flags(parser)
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="seed of the random values (default 0)"
    )


def main(arguments: argparse.Namespace) -> int:
    options = flags.options_from(arguments)
    host = host_for(options)
    case = common.only_case(cases_of(arguments.file, arguments, host), "`ttlit expand`")
    text = Scope(case, host, options.seed).ir()
    if options.respell:
        translated = host.compiler.translate(text)
        if not isinstance(translated, Untranslatable):
            text = translated.text
            if translated.changes:
                print(f"{arguments.file}: note: respelled: {'; '.join(translated.changes)}", file=sys.stderr)
        elif translated.line:
            raise BadTest(translated.error, translated.line)
        else:
            print(
                f"{arguments.file}: note: Triton {host.triton.version} does not parse this",
                file=sys.stderr,
            )
    common.write_out(text.rstrip() + "\n")
    return 0
