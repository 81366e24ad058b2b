"""One whole reduction: from a failing variant to a small file and its report."""

from __future__ import annotations

import math
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.compiler.model import Stop
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.registry import AUTO, NONE
from ttlit.header.model import Case, TestFile
from ttlit.running.options import Options
from ttlit.running.pool import in_worker, run_isolated
from ttlit.running.result import count
from ttlit.running.run import host_for, rerun_command
from ttlit.triage import launches, report
from ttlit.triage.journal import clock
from ttlit.triage.probe import narrowed, patience
from ttlit.triage.reduce import definedness, good_configuration
from ttlit.triage.reduce.draft import Draft
from ttlit.triage.reduce.good_configuration import INTERPRETER, JUDGED_KINDS, Good
from ttlit.triage.reduce.oracle import Confirmed, Oracle, Rejected
from ttlit.triage.reduce.output import Output
from ttlit.triage.reduce.search import Search
from ttlit.triage.reduce.steps import Step
from ttlit.triage.report import Report, code, codes
from ttlit.triage.subject import Failing, NoAnswer, say
from ttlit.triage.symptom import WRONG_NUMBERS, shows
from ttlit.workers.session import session_folder

# Passes may round differently and both be right. The loosest of these that shows the failure is used.
_SLACKS = (0.05, 1e-3, 1e-5, 0.0)
_QUIET_SECONDS = 10


@dataclass(frozen=True)
class _Outcome:
    first: Confirmed
    best: Confirmed
    oracle: Oracle
    seconds: float
    compile_seconds: float
    finished: bool
    went_back: bool
    taken: dict[str, int]  # how often each reduction helped


def reduce_test(
    failing: Failing, path: Path, good_name: str | None, jobs: int, deadline: float = math.inf
) -> Report:
    """At the `deadline`, on the monotonic clock, it ends as if it were interrupted."""
    if failing.case.file.calls:
        alone = launches.first_to_fail(failing)
        if not alone.failing:
            reason = alone.gap or "each gives what its IR means; `ttlit explain` looks at the test as a whole"
            raise NoAnswer(f"no launch fails by itself: {reason}")
        failing = alone.failing
    case, options = narrowed(failing)
    good, failing = _held_against(failing, good_name, jobs)
    # Under the run's folder, which is cleared however the run ends.
    scratch = Path(tempfile.mkdtemp(prefix="reduce-", dir=session_folder()))

    def uncached(given: Options) -> Options:  # thousands of candidates do not belong in the user's cache
        variables = {"TRITON_CACHE_DIR": str(scratch / "cache"), **dict(given.compiler_environment)}
        return replace(given, compiler_environment=tuple(variables.items()))

    oracle = Oracle(
        scratch / "test" / path.name,
        failing.symptom,
        uncached(options),
        good and replace(good, options=uncached(good.options)),
        _preface(failing, good),
    )
    if failing.symptom.kind in WRONG_NUMBERS and failing.options.device == AUTO:
        oracle.run_flags = replace(options, triton=None, device=AUTO).flags()
    if diagnosis := failing.result.diagnosis:
        stage, name = diagnosis.stage, diagnosis.pass_name
        runs = sum((run.stage, run.name) == (stage, name) for run in diagnosis.passes)
        oracle.until = Stop(stage, name, runs) if name else Stop(stage)
    output = Output(case.file.data_beside or case.file.path, path, oracle.path.parent)
    outcome = _shrink(case, oracle, output, jobs, deadline)
    return _report(failing, outcome, output, options, good)


def _held_against(failing: Failing, name: str | None, jobs: int) -> tuple[Good | None, Failing]:
    """The interpreter comes first: it needs no search, and it knows when a candidate is undefined."""
    if name not in (None, INTERPRETER):
        return good_configuration.named_good(str(name), failing), failing
    if name or (failing.symptom.kind in JUDGED_KINDS and failing.result.device != NONE):
        try:
            good, symptom = good_configuration.by_interpreter(failing)
        except NoAnswer as reason:
            if name:
                raise BadTest(f"--good {name}: {reason}; name a release or a pass that cures it") from None
            say(f"the interpreter cannot guide this reduction: {reason}")
        else:
            say("the IR as written has no such fault, so each candidate is held to the interpreter")
            return good, replace(failing, symptom=symptom)
    return _any_good(failing, jobs), failing


def _any_good(failing: Failing, jobs: int) -> Good | None:
    symptom = failing.symptom
    if symptom.in_compiler:
        return None
    say("looking for a configuration in which the test passes; --good saves this search")
    good = good_configuration.find_good(failing, jobs)
    if good:
        say(f"the test passes {good.phrase}")
    elif symptom.kind in WRONG_NUMBERS or (symptom.is_check and "excluded string" not in symptom.headline):
        raise NoAnswer(
            "the test fails without each optional pass and on every release, and any broken kernel would "
            "fail this way too; name a Triton that gets it right with --good, or check the test itself"
        )
    return good


def _preface(failing: Failing, good: Good | None) -> str:
    symptom = failing.symptom
    place = f" in {symptom.pass_name}" if symptom.pass_name else ""
    works = "compiles" if symptom.in_compiler else "passes"
    text = f"With Triton {failing.result.triton}, this kernel fails{place} ({symptom.kind})."
    if good and good.interprets:
        return f"{text} The IR as written has no such fault."
    return text + (f" It {works} {good.phrase}." if good else "")


def _shrink(case: Case, oracle: Oracle, output: Output, jobs: int, deadline: float) -> _Outcome:
    start = in_worker("ttlit.triage.reduce.values:start", case, oracle.bad)
    module = host_for(oracle.bad).compiler.read_module(start.ir, respell=oracle.bad.respell)
    if module is None:
        raise NoAnswer("this Triton cannot parse and print the IR, so there is nothing to edit")
    header = start.header
    if oracle.interprets:
        outputs = [each.name for each in header.arguments if each.role == "OUTPUT"]
        header = header.held_to_the_ir(
            [oracle.symptom.gist] if oracle.symptom.kind in WRONG_NUMBERS else outputs
        )
    draft = Draft(output.adopt_data(header), module)
    first = _calibrate(oracle, draft)
    output.save(first)
    compile_seconds = _one_compile(oracle.case_of(first), oracle.bad)
    say(f"{count(first.draft.operations, 'operation')}; the best result so far is always in {output.path}")

    began = last_said = time.perf_counter()

    def on_progress(better: Step | None) -> None:
        nonlocal last_said
        if better:
            output.save(search.best)
        if time.monotonic() > deadline:
            raise KeyboardInterrupt
        if better or time.perf_counter() - last_said > _QUIET_SECONDS or sys.stderr.isatty():
            last_said, best = time.perf_counter(), search.best.draft
            line = f"{count(best.operations, 'operation')}, {count(len(best.parameters), 'argument')}"
            line += f" after {count(oracle.tried, 'candidate')}, {last_said - began:.0f} s"
            line += f" ({better.name})" if better else ""
            print(
                f"\r{line}\033[K" if sys.stderr.isatty() else f"{line}\n", end="", file=sys.stderr, flush=True
            )

    search, finished, went_back = Search(first, oracle, jobs, on_progress), True, False
    try:
        search.run(start.plainer)
        went_back = _back_to_a_true_crash(search, oracle)
    except KeyboardInterrupt:
        finished = False
    output.save(search.best)
    ending = "no step is left that keeps the failure" if finished else "interrupted"
    say(f"\n{ending}" if sys.stderr.isatty() else ending)
    seconds = time.perf_counter() - began
    cut_short = finished and oracle.symptom.kind == "timeout" and oracle.timeout < oracle.bad.timeout
    if cut_short and not shows(run_isolated(oracle.case_of(search.best), oracle.bad), oracle.symptom):
        output.save(first)
        raise NoAnswer("the kernel shrank to one that is slow but ends; give a shorter --timeout")
    return _Outcome(
        first, search.best, oracle, seconds, compile_seconds, finished, went_back, dict(search.taken)
    )


def _back_to_a_true_crash(search: Search, oracle: Oracle) -> bool:
    """Candidates were compiled pass by pass. A crash from bad memory may not survive an ordinary compile."""
    best, ordinary = search.best, replace(oracle.bad, locate_pass=False)
    nameless = replace(oracle.symptom, pass_name="")
    while oracle.symptom.kind == "crash" and oracle.symptom.pass_name and len(search.history) > 1:
        if shows(run_isolated(oracle.case_of(search.best), ordinary), nameless):
            break
        say("that kernel crashes only when its passes are run one by one; going back a step")
        search.history.pop()
    return search.best is not best


def _calibrate(oracle: Oracle, draft: Draft) -> Confirmed:
    """Confirms the unreduced draft, and sets each of the oracle's guards that this draft can pass."""
    is_numeric, launches = oracle.symptom.kind in WRONG_NUMBERS, oracle.bad.device != NONE
    oracle.left_to_layouts = definedness.left_to_layouts(draft.module)
    oracle.endless_loops = definedness.endless_loops(draft.module)
    if oracle.symptom.kind == "timeout" and oracle.good:  # or every hang would be waited for in full
        began = clock()
        try:
            run_isolated(oracle.case_for(draft), replace(oracle.good.options, save=launches))
        except Rejected as reason:
            raise NoAnswer(f"once printed again, the test {reason}") from None
        oracle.timeout = patience(oracle.bad, clock() - began)

    if is_numeric and not oracle.interprets:
        undescribed = replace(draft, header=replace(draft.header, references=()))
        for oracle.slack in _SLACKS:
            if oracle.judge(undescribed):
                break
    began = clock()
    try:
        first = oracle.confirm(draft)
    except Rejected as reason:
        raise NoAnswer(f"once printed again, the test {reason}; if it is flaky, try --repeat") from None
    if oracle.symptom.kind != "timeout":
        oracle.timeout = patience(oracle.bad, clock() - began)

    if launches and oracle.symptom.kind in JUDGED_KINDS and not draft.has_layouts:
        oracle.screens = oracle.shows_in_ttgir(first.draft)
    if oracle.interprets:  # which finds what is undefined itself, but not a race between threads
        oracle.vets_in_emulator = oracle.bad.device == Cuda.name and oracle.is_defined(first.draft, ())
    elif launches and oracle.good:
        if oracle.is_defined(first.draft, definedness.HAZARDS):
            oracle.hazards = definedness.HAZARDS
        else:  # a masked lane, say, may well divide by zero
            oracle.hazards = tuple(h for h in definedness.HAZARDS if oracle.is_defined(first.draft, (h,)))
        oracle.vets_in_emulator = bool(oracle.hazards) and oracle.good.options.device == Cuda.name
    oracle.tried = oracle.verified = 0
    return first


def _one_compile(case: Case, options: Options) -> float:
    """The faster of two compiles of the unreduced kernel in a warm worker. Blank lines defeat the cache."""
    times = []
    for padding in ("\n", "\n\n"):
        padded = replace(case, file=replace(case.file, text=case.file.text + padding))
        result = run_isolated(padded, replace(options, device=NONE, locate_pass=False))
        times.append(result.metrics.get("compile_seconds", 0.0))
    return min(times)


def _report(
    failing: Failing, outcome: _Outcome, output: Output, options: Options, good: Good | None
) -> Report:
    first, best, oracle = outcome.first.draft, outcome.best.draft, outcome.oracle
    ratio = outcome.seconds / outcome.compile_seconds if outcome.compile_seconds else None
    reduced = replace(failing, case=Case(TestFile(output.path, "", ()), best.header.target))
    ending = "" if outcome.went_back else " No single operation can be removed."
    notes = [
        f"From {count(first.operations, 'operation')} and {count(len(first.parameters), 'argument')} to "
        f"{best.operations} and {len(best.parameters)}."
        + (ending if outcome.finished else " **Interrupted**: run it again to go on from here."),
        f"Tried {count(oracle.tried, 'candidate')} ({oracle.verified} verified) in {outcome.seconds:.0f} s"
        + (
            f": {ratio:.0f} times one compile of the original ({outcome.compile_seconds:.2f} s)."
            if ratio
            else "."
        ),
        f"Reductions: {', '.join(f'{name} ({times})' for name, times in outcome.taken.items())}."
        if outcome.taken
        else "",
        f"It loads {codes(path.name for path in output.data_files)}; attach that too."
        if output.data_files
        else "",
    ]
    lines = [f"{rerun_command(reduced.case, options)}  # fails"]
    if good:
        confirmed = f"Confirmed: it does not fail with {code('--good ' + good.name)}."
        notes.insert(
            1,
            "The interpreter finds no such fault in the IR as written." if oracle.interprets else confirmed,
        )
        lines.append(f"{rerun_command(reduced.case, good.options)}  # does not")
    if options.device != NONE and not good:
        notes.append("No configuration passes the test, so the fault may be the kernel's own.")
    elif options.device != NONE and not oracle.hazards and not oracle.interprets:
        notes.append("The emulator could not check that this kernel's behaviour is defined.")
    flags = [*failing.case.flags, *failing.options.flags(), *(["--good", good.name] if good else [])]
    lines.append(report.command("ttlit", "reduce", failing.case.file.path, "-o", output.path, *flags))
    summary = [
        f"### {code(output.path.name)}: {count(best.operations, 'operation')} that show the failure",
        report.failure_line(replace(reduced, symptom=outcome.best.symptom)),
        report.bullets(notes),
        report.listing("mlir", outcome.best.text) if outcome.best.text.count("\n") <= 80 else "",
        report.commands(*lines),
    ]
    facts = {
        "output": str(output.path),
        "data_files": list(map(str, output.data_files)),
        "finished": outcome.finished,
        "failure": outcome.best.symptom.to_json(),
        "good": good.name if good else None,
        "operations": {"before": first.operations, "after": best.operations},
        "arguments": {"before": len(first.parameters), "after": len(best.parameters)},
        "reductions": outcome.taken,
        "candidates": oracle.tried,
        "verified": oracle.verified,
        "seconds": outcome.seconds,
        "compile_seconds": outcome.compile_seconds,
    }
    return Report(summary, facts, status=0 if outcome.finished else 130)
