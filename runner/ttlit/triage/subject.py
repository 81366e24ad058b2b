"""The test under investigation: its variants, and the options that its RUN line asks for."""

from __future__ import annotations

import argparse
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import BadTest, CannotJudge, Problem
from ttlit.devices.registry import AUTO, NONE
from ttlit.header import keywords, run_lines
from ttlit.header.checks import parse_check
from ttlit.header.model import STAGES, Case, Check, TestFile
from ttlit.header.run_lines import Command
from ttlit.header.scope import Scope
from ttlit.running import flags
from ttlit.running.choice import cases_of
from ttlit.running.options import Options
from ttlit.running.own_runs import own_runs, variant_commands, with_run_lines
from ttlit.running.pool import run_isolated, runner_service
from ttlit.running.result import Result, printable
from ttlit.running.run import host_for
from ttlit.triage.symptom import Symptom, symptoms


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
    path, given = arguments.file, flags.options_from(arguments)
    host = host_for(given)
    cases = cases_of(path, arguments, host)
    scripts = [variant_commands(Scope(case, host, given.seed)) for case in cases]
    options, left = with_run_lines(given, own_runs(dict.fromkeys(itertools.chain(*scripts)), path))
    if options.device == AUTO and not any(a.role == "OUTPUT" for case in cases for a in case.file.arguments):
        options = replace(options, device=NONE)
    cases = [_with_classic_checks(case, script, left) for case, script in zip(cases, scripts, strict=True)]
    for note in dict.fromkeys(left):
        say(f"{path}: note: {note}")
    variant_flags = ["--target", arguments.target.name] if arguments.target else []
    variant_flags += ["--retarget"] if arguments.retarget else []
    variant_flags += ["--split", str(arguments.split)] if arguments.split else []
    variant_flags += [word for name, text in arguments.defines for word in ("-D", f"{name}={text}")]
    runner_service().start()
    return Subject(tuple(cases), options, tuple(variant_flags))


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


def _with_classic_checks(case: Case, script: Sequence[Command], left: list[str]) -> Case:
    """Adds the lines of `ttlit run %s --emit ptx | FileCheck %s`, as the `PTX:` lines that mean the same."""
    file, checks = case.file, list(case.file.checks)
    for source, command in zip([None, *script], script, strict=False):
        if not (prefixes := run_lines.filecheck_prefixes([command])):
            continue
        runs = own_runs([source], file.path) if source and source.joint == "|" else []
        emitted = (
            run.gives("--emit") or ""
            for run in runs
            if run.arguments and not run.arguments.defines and not run.arguments.target
        )
        stage = next(emitted, "").upper()
        others = [word for word in command.words[1:] if not run_lines.is_path_of(word, file.path)]
        is_plain = command.names(file.path) and not command.is_negated and "*" not in prefixes
        is_plain &= not re.sub(r"--?check-prefix(es)?[= ]\S+", "", " ".join(others)).strip()
        if is_plain and stage in STAGES and all(check.prefix != stage for check in checks):
            checks += _renamed(file, dict.fromkeys(prefixes, stage))
        else:
            left.append(f"only lit runs this FileCheck, so it is not judged here: line {command.line}")
    return replace(case, file=replace(file, checks=tuple(checks)))


def _renamed(file: TestFile, stages: Mapping[str, str]) -> Iterator[Check]:
    for directive in file.directives:
        for prefix in sorted(stages, key=len, reverse=True):
            if keywords.is_classic_check(directive.keyword, {prefix}):
                keyword = stages[prefix] + directive.keyword.removeprefix(prefix)
                yield parse_check(
                    replace(directive, keyword=keyword),
                    (),
                    is_input=file.stage == "ttgir" and not file.passes,
                )
                break
