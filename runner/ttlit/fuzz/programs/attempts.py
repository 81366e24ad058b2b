"""Runs candidate programs under `ttlit capture`, until one fails as the test does. This is a worker's job."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ttlit.base.errors import CannotJudge
from ttlit.fuzz.programs.program import Program, write_program
from ttlit.fuzz.programs.study import Study
from ttlit.header.model import Case
from ttlit.header.parse import SUFFIXES, read_test
from ttlit.running.options import Options
from ttlit.running.run import run_case
from ttlit.triage.symptom import WRONG_NUMBERS, Symptom, symptoms
from ttlit.workers.session import session_folder

_PASSES = "the program does not fail"
_SECONDS_TO_START = 30
_TIMEOUTS_IN_A_RUN = 3  # the compile, the launch and the interpreter


def failing_program(
    case: Case, options: Options, symptom: Symptom, sentence: str, flags: Sequence[str]
) -> str:
    """Raises a Problem that says why there is none."""
    study, objections = Study(case, options), []
    for is_guarded in (False, True):
        program = write_program(study, sentence, only_compiles=symptom.in_compiler, is_guarded=is_guarded)
        with tempfile.TemporaryDirectory(prefix="program-", dir=session_folder()) as folder:
            if not (objection := objection_to(program, study, symptom, flags, Path(folder))):
                return program.text
        objections.append(objection)
    raise CannotJudge(next((each for each in objections if each != _PASSES), _PASSES))


def _is_alike(ours: Symptom, theirs: Symptom) -> bool:
    if ours.kind in WRONG_NUMBERS:
        return theirs.kind in WRONG_NUMBERS
    # All of the lowering is one pass, so there the message tells bugs apart.
    is_placed = not ours.in_compiler or (bool(ours.pass_name) and "to-llvm" not in ours.pass_name)
    return (ours.kind, ours.pass_name) == (theirs.kind, theirs.pass_name) and (
        is_placed or ours.gist == theirs.gist
    )


def _errors_of(study: Study, program: Program, flags: Sequence[str], folder: Path) -> str | None:
    """None if it ends well."""
    (path := folder / "program.py").write_text(program.text, encoding="utf-8")
    seconds = study.options.timeout
    command = [sys.executable, "-m", "ttlit", "capture", "-o", str(folder), *flags, "--timeout", str(seconds)]
    try:
        ended = subprocess.run(
            [*command, str(path)],
            env={**os.environ, **study.options.variables()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS_TO_START + _TIMEOUTS_IN_A_RUN * seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return ""  # a compile that hangs has left its test too
    return ended.stderr if ended.returncode else None


def objection_to(program: Program, study: Study, symptom: Symptom, flags: Sequence[str], folder: Path) -> str:
    """Empty if there is none. The `folder` is empty."""
    if (errors := _errors_of(study, program, flags, folder)) is None:
        return _PASSES
    if not (saved := [path for path in folder.iterdir() if path.suffix in SUFFIXES]):
        if "CompilationError" in errors:
            return "Triton's front end refuses the program"
        return "the program fails, but not by the compiler's fault"
    # The IR that the front end made shows how the program fails, and what it means.
    captured, options = Case(read_test(saved[0]), study.target), replace(study.options, skip_passes=())
    found = symptoms(run_case(captured, options))
    asserts = symptom.kind not in WRONG_NUMBERS or re.search(r"^AssertionError", errors, re.M)
    if not asserts or not any(_is_alike(symptom, each) for each in found):
        return "the program fails in another way"
    if program.data:
        meaning = study.meaning(Study(captured, options).module, program.data.contents, program.added)
        if not all(assertion.follows_from(meaning) for assertion in program.data.assertions):
            return "the program does not mean what the test does"
    return ""
