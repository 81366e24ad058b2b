"""Finds a Python program that fails as a test does."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ttlit.base.errors import Problem
from ttlit.base.files import as_argument
from ttlit.running.pool import in_worker
from ttlit.triage.probe import narrowed
from ttlit.triage.subject import Failing
from ttlit.workers.service import WorkerDied


@dataclass(frozen=True)
class Equivalent:
    text: str | None  # only of a program that was seen to fail
    language: Literal["Triton", "Gluon"]
    command: str  # that shows its failure
    why_not: str = ""  # a clause, where there is no text


def equivalent(failing: Failing, path: Path, sentence: str) -> Equivalent:
    """`path` is where the caller will write it, and the `sentence` is its first comment."""
    (case, options), symptom = narrowed(failing), failing.symptom
    # A test of the front end's own IR still has the bugs of the first passes.
    flags = ["--max-tests", "0", "--stage", "source", "--target", case.target.name]
    flags += ["--triton", options.triton] if options.triton else []
    if not symptom.in_compiler:
        flags += ["--device", options.device, *(["--exact-mma"] if options.exact_mma else [])]
        flags += [word for kind in sorted(case.file.allow) for word in ("--allow", kind)]
    flags += ["--timeout", f"{options.timeout:g}"] if symptom.kind == "timeout" else []
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in options.variables().items())
    command = variables + shlex.join(["ttlit", "capture", "-o", "failures", *flags, as_argument(path)])
    language: Literal["Triton", "Gluon"] = "Triton" if case.file.stage == "ttir" else "Gluon"
    if symptom.is_check:
        return Equivalent(None, language, command, "only a check line fails")
    try:
        text = in_worker(
            "ttlit.fuzz.programs.attempts:failing_program", case, options, symptom, sentence, flags
        )
    except (Problem, WorkerDied) as problem:
        return Equivalent(None, language, command, str(problem).partition("\n")[0].partition("; ")[0])
    return Equivalent(text, language, command)
