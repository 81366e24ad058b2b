"""The flags that choose variants and options, on a command line or on a RUN line."""

from __future__ import annotations

import argparse
import math
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import fields
from typing import NoReturn

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import parse_target
from ttlit.devices.registry import AUTO, DEVICES, NONE
from ttlit.running.options import Options
from ttlit.verdict.check_lines import IMPLEMENTATIONS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: -"):
            flag = message.split()[2].split("=")[0]
            message += did_you_mean(flag, re.findall(r"(?<= )--?[\w-]+", self.format_help()))
        raise BadTest(f"{message}\nsee `{self.prog} --help`")


def at_least(minimum: float, kind: type = int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value: float = kind(text)
        except ValueError:
            value = math.nan
        if not minimum <= value < 1e9:
            wanted = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"`{text}` is not {wanted} of at least {minimum:g}")
        return value

    return parse


def _define(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip().isidentifier():
        raise argparse.ArgumentTypeError(f"write -D NAME=VALUE, not `{text}`")
    return name.strip(), value.strip()


def _program(text: str) -> str:
    if not (found := shutil.which(os.path.expanduser(text))):
        raise argparse.ArgumentTypeError(f"`{text}` is no program that can be run; give the path of one")
    return os.path.abspath(found)


def add_suite_feature_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--suite-feature",
        dest="suite_features",
        action="append",
        default=[],
        metavar="NAME",
        help="let tests name this feature of their lit suite, which only lit judges",
    )


def add_variant_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", type=parse_target, metavar="sm_90", help="choose the variants of this architecture")
    add("--retarget", action="store_true", help="run a TTIR test for a --target that its header lacks")
    add("--split", type=at_least(1), metavar="N", help="choose the Nth of the tests that `// -----` parts")
    add_suite_feature_flag(parser)
    add(
        "-D",
        dest="defines",
        type=_define,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="choose variants by a PARAM, or override a PARAM or LET",
    )
    add(
        "--triton",
        metavar="VERSION|DIR",
        help="compile with that release, or the `triton` package in that folder",
    )
    add(
        "--no-respell",
        dest="respell",
        action="store_false",
        help="never translate the IR to this Triton's syntax",
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add_variant_flags(parser)
    add = parser.add_argument
    add(
        "--device",
        choices=(AUTO, *DEVICES, NONE),
        default=AUTO,
        help="auto: a matching GPU, or else the emulator, or for AMD ttgir; ttgir: interpret the last TTGIR; "
        "ir: interpret the IR as written; "
        "none: compile and check lines only",
    )
    add("--validate", action="store_true", help="also hold every OUTPUT to what the IR means")
    add("--strict", action="store_true", help="emulator: fail on the breaches of the ISA that are only notes")
    add("--seed", type=int, default=0, metavar="N", help="seed of the random inputs (default 0)")
    add("--repeat", type=at_least(1), default=1, metavar="N", help="launch and judge N times")
    add_timeout_flag(parser, "seconds for the header, for the compile, and for each launch")
    add("--filecheck", choices=IMPLEMENTATIONS, default="auto", help="LLVM's FileCheck, or ttlit's own")
    add("--ptxas", type=_program, metavar="PATH", help="assemble with that binary")
    add_exact_mma_flag(parser)
    add(
        "--schedule",
        type=at_least(0),
        metavar="SEED",
        help="emulator: run warps one by one, in a random order",
    )
    add(
        "--skip-pass",
        dest="skip_passes",
        action="append",
        default=[],
        metavar="NAME[#N]",
        help="leave out a pass, or only its Nth run",
    )


def add_timeout_flag(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--timeout",
        type=at_least(0.001, float),
        default=Options.timeout,
        metavar="S",
        help=f"{meaning} (default %(default)g)",
    )


def add_exact_mma_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exact-mma", action="store_true", help="emulator: round like the tensor cores, bit for bit (slower)"
    )


def add_jobs_flag(parser: argparse.ArgumentParser) -> None:
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("-j", "--jobs", type=at_least(1), default=cores, metavar="N", help="run N at once")


def options_from(arguments: argparse.Namespace) -> Options:
    given = {
        field.name: getattr(arguments, field.name) for field in fields(Options) if field.name in arguments
    }
    given |= {name: tuple(given.get(name, ())) for name in ("skip_passes", "suite_features")}
    if getattr(arguments, "retarget", False) and not arguments.target:
        raise BadTest("--retarget needs a target; add one, as in `--target gfx942`")
    return Options(**given)
