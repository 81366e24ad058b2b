"""The test under investigation: its variants, and the options that its RUN line asks for."""

from __future__ import annotations

import argparse
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.commands import common
from ttlit.commands.cli import Parser
from ttlit.header import comments
from ttlit.header.checks import parse_check
from ttlit.header.model import STAGES, Case, Check, TestFile
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated, runner_service
from ttlit.running.result import Result, printable
from ttlit.running.run import host_for
from ttlit.triage.symptom import Symptom, symptoms

# Never `triton`: a stranger's file must not choose the code that runs.
_FROM_RUN_LINE = ("device", "seed", "repeat", "timeout", "exact_mma", "schedule", "skip_passes")


class NoAnswer(Problem):
    """The question is sound, but the runs do not answer it (exit 1)."""


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Subject:
    cases: tuple[Case, ...]
    options: Options
    variant_flags: tuple[str, ...]  # as the user gave them

    @property
    def path(self) -> Path:
        return self.cases[0].file.path


@dataclass(frozen=True)
class Failing:
    """One variant, and how it fails."""

    case: Case
    options: Options
    result: Result
    symptom: Symptom


def load_subject(arguments: argparse.Namespace) -> Subject:
    file = read_test(arguments.file)
    options = with_run_line(common.options_from(arguments), file)
    if options.device == "auto" and not any(argument.role == "OUTPUT" for argument in file.arguments):
        options = replace(options, device="none")
    file = replace(file, checks=file.checks + tuple(_classic_checks(file)))
    cases = list_cases(file, host_for(options), arguments.target, dict(arguments.defines))
    flags = ["--target", arguments.target.name] if arguments.target else []
    flags += [word for name, text in arguments.defines for word in ("-D", f"{name}={text}")]
    runner_service().start()
    return Subject(tuple(cases), options, tuple(flags))


def first_failing(cases: Sequence[Case], options: Options) -> Failing:
    results = []
    for case in cases:
        results.append(result := run_isolated(case, options))
        if result.status == "bad test":
            break
        if result.status == "failed":
            if len(cases) > 1:
                say(f"note: of {len(cases)} variants, taking the first that fails: {case.label}")
            return Failing(case, options, result, symptoms(result)[0])
    for status, problem in (("bad test", BadTest), ("cannot judge", CannotJudge)):
        for finding in (f for result in results for f in result.findings if f.status == status):
            raise problem(finding.message, finding.line)
    judged = [result for result in results if result.exit_status == 0]
    if not judged:
        raise CannotJudge(results[0].findings[0].message, results[0].findings[0].line)
    raise NoAnswer(
        f"the test does not fail with Triton {judged[0].triton} on the device `{judged[0].device}`; choose "
        "a Triton that fails with --triton (`ttlit bisect releases` finds one), or try --repeat"
    )


def with_run_line(options: Options, file: TestFile) -> Options:
    """Where the user gave no flag, takes the one on which all RUN lines agree."""
    parser = Parser(add_help=False, allow_abbrev=False)
    common.add_run_flags(parser)
    asked = []
    for command in re.findall(r"\bttlit run\b([^|;&>\n]*)", _script(file)):
        try:
            asked.append(common.options_from(parser.parse_known_args(shlex.split(command))[0]))
        except (BadTest, ValueError):  # it holds substitutions that only lit can make
            return options
    for name in _FROM_RUN_LINE:
        values = {getattr(given, name) for given in asked}
        if len(values) == 1 and getattr(options, name) == getattr(Options(), name):
            options = replace(options, **{name: values.pop()})
    return options


def _script(file: TestFile) -> str:
    return "\n".join(run.text for run in file.runs).replace("\\\n", " ")


def _classic_checks(file: TestFile) -> Iterator[Check]:
    """The lines of `ttlit run %s --emit ptx | FileCheck %s`, as the `PTX:` lines that mean the same."""
    taken = {check.prefix for check in file.checks}
    for line in _script(file).split("\n"):
        if not (prefixes := comments.filecheck_prefixes([line])):
            continue
        plain = re.fullmatch(
            r"ttlit run\b[^|]*--emit[= ](\w+)[^|]*\|\s*FileCheck(\s+(%s|--?check-prefix(es)?[= ]\S+))+\s*",
            line,
        )
        stage = plain[1].upper() if plain else ""
        if stage not in STAGES or stage in taken or "*" in prefixes or re.search(r"\s(-D|--target)", line):
            say(f"{file.path}: note: only lit runs this FileCheck, so it is not judged here: {line}")
            continue
        taken.add(stage)
        yield from _renamed(file, dict.fromkeys(prefixes, stage))


def _renamed(file: TestFile, stages: Mapping[str, str]) -> Iterator[Check]:
    for directive in file.directives:
        for prefix in sorted(stages, key=len, reverse=True):
            if comments.is_classic_check(directive.keyword, {prefix}):
                keyword = stages[prefix] + directive.keyword.removeprefix(prefix)
                yield parse_check(replace(directive, keyword=keyword), (), file.path)
                break
