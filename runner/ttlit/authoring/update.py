"""Refreshes a file's generated check lines, for `ttlit update` and for `lit --update-tests`."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ttlit.authoring.block import Source
from ttlit.authoring.generate import check_lines
from ttlit.base.errors import BadTest, CannotJudge
from ttlit.base.files import write_atomically
from ttlit.base.targets import DEFAULT_TARGET
from ttlit.compiler import stages
from ttlit.compiler.model import BadOption, CompileFailure, Kernel
from ttlit.compiler.releases import find_triton
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.header import features
from ttlit.header.model import Case, TestFile
from ttlit.header.parse import parse_test, read_text
from ttlit.header.run_lines import possible_commands
from ttlit.header.scope import Scope
from ttlit.header.splits import splits_of
from ttlit.header.variants import list_cases, module_target
from ttlit.running.host import Host
from ttlit.running.options import Options
from ttlit.running.own_runs import own_runs, with_run_lines
from ttlit.running.result import count
from ttlit.running.run import compile_all, compile_requests
from ttlit.workers.session import exclusive


def update_file(path: Path, options: Options, environment: Mapping[str, str], jobs: int = 1) -> str:
    """Says what it did. If it raises, the file is as it was."""
    read_text(path)  # refuses what is no text file
    with exclusive(f"update-{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]}"):
        before = path.read_bytes()
        pieces, lines = before.splitlines(keepends=True), list[str]()
        for split in reversed(splits_of(read_text(path))):
            own = slice(split.lines.start, split.lines.stop)
            source = Source.of(b"".join(pieces[own]), own.start)
            others = split.text.split("\n")[: own.start]
            file = parse_test("".join(f"{line}\n" for line in others) + source.own_text, path, split)
            if not file.is_for_other_tools:
                generated = _generated(file, _as_run_lines_compile(options, file), environment, jobs)
                pieces[own], lines = [source.with_block(generated)], lines + generated
        after = b"".join(pieces)
        if after == before:
            return "up to date" if lines else "no instruction here is of a kind that gets a check line"
        if not path.exists() or path.read_bytes() != before:
            raise BadTest("the file changed while it was compiled; run the update again", 1)
        write_atomically(path, after)
    return f"wrote {count(len(lines), 'generated line')} for Triton {find_triton(options.triton).version}"


def _generated(file: TestFile, options: Options, environment: Mapping[str, str], jobs: int) -> list[str]:
    variables = {**environment, **options.variables()}
    host = Host(Emulator.name, options.triton, variables, suite_features=options.suite_features)
    taken = {*file.overridable, *(definition.name for definition in file.definitions)}
    return check_lines(_compile(file, options, host, jobs), taken)


def _as_run_lines_compile(options: Options, file: TestFile) -> Options:
    runs = own_runs(possible_commands(file.directives, file.path), file.path)
    for run in (run for run in runs if any(word.startswith("-D") for word in run.command.words)):
        message = "check lines also run under this `-D`, where generated ones may not hold; make it a PARAM"
        raise BadTest(message, run.command.line)
    return with_run_lines(options, runs)[0]


def _compile(file: TestFile, options: Options, host: Host, jobs: int) -> dict[Case, str]:
    """The assembly of each variant whose check lines run with this Triton, on some device."""
    # Lines for the local GPU alone would be an error on every other machine.
    target = None if file.targets or module_target(file) else DEFAULT_TARGET
    hosts = (host, Host(Cuda.name, options.triton))
    for_amd = (Host(TtgirInterpreter.name, options.triton),)
    host.compiler.service.start()

    def assembly(case: Case) -> str | None:
        stage = case.target.backend.assembly
        scopes = [
            s
            for m in (hosts if stage == "ptx" else for_amd)
            if not features.obstacle(s := Scope(case, m, options.seed))
        ]
        if not scopes or scopes[0].expected_errors():
            return None
        try:
            requests = [replace(each, want_sass=False) for each in compile_requests(scopes[0], options)]
            kernel = Kernel.joined(compile_all(host, requests, options.timeout, locate=True))
        except BadOption as error:
            raise BadTest(error.message, file.option_line(error.option)) from None
        except CompileFailure as failure:
            if any(features.holds(x, features.available(scope)) for x in file.xfails for scope in scopes):
                return None
            failure.message = f"in [{case.label}], so nothing was written: {failure.message}"
            raise
        return stages.clean(stage, kernel.stages[stage])

    cases = list_cases(file, host, target)
    pool = ThreadPoolExecutor(jobs)
    try:
        compiled = {case: text for case, text in zip(cases, pool.map(assembly, cases), strict=True) if text}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if not compiled:
        message = f"no variant compiles with Triton {host.triton.version}, so nothing was written"
        raise CannotJudge(f"{message}; choose another with --triton", 1)
    return compiled
