"""The good configuration: what a shrinking kernel is held against once its EXPECT has stopped holding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import Interpreter
from ttlit.devices.registry import NONE
from ttlit.running.options import Options
from ttlit.running.pool import run_isolated
from ttlit.running.run import host_for
from ttlit.triage import tritons
from ttlit.triage.bisect.passes import bisect_passes
from ttlit.triage.probe import LLVM_OFF, PTXAS_OFF, Probe, narrowed
from ttlit.triage.subject import Failing, NoAnswer, say
from ttlit.triage.symptom import WRONG_NUMBERS, Symptom, symptoms, why_not_judged

INTERPRETER = "interpreter"
JUDGED_KINDS = (*WRONG_NUMBERS, "race", "deadlock", "out of bounds", "misaligned", "uninitialized", "fault")
_SWITCHES = {"llvm-opt-off": LLVM_OFF, "ptxas-O0": PTXAS_OFF}


@dataclass(frozen=True)
class Good:
    name: str  # as `--good` takes it
    phrase: str  # completes "It passes ..."
    options: Options

    @property
    def interprets(self) -> bool:
        return self.name == INTERPRETER


def by_interpreter(failing: Failing) -> tuple[Good, Symptom]:
    """Also the failure to keep. Raises NoAnswer with the reason if the interpreter is no guide."""
    case, options = narrowed(failing)
    if failing.symptom.kind not in JUDGED_KINDS or options.device in (NONE, Interpreter.name):
        raise NoAnswer("the test does not fail in the launch of its compiled code")
    good = Good(INTERPRETER, Interpreter.place, replace(options, device=Interpreter.name))
    unexpected = replace(case, file=replace(case.file, expects=()))
    if failing.symptom.kind not in WRONG_NUMBERS:
        result = run_isolated(unexpected, replace(good.options, validate=True, compare=None))
        if result.exit_status:
            raise NoAnswer(next(map(str, symptoms(result)), why_not_judged(result)))
        return good, failing.symptom
    result = run_isolated(unexpected, replace(options, validate=True, compare=None))
    outputs = [argument.name for argument in case.file.arguments if argument.role == "OUTPUT"]
    found = [each for each in symptoms(result) if each.kind in WRONG_NUMBERS and each.gist in outputs]
    if not found:
        reasons = [*map(str, symptoms(result)), why_not_judged(result) or "the outputs are what the IR means"]
        raise NoAnswer(reasons[0])
    return good, min(found, key=lambda each: each.gist != failing.symptom.gist)


def _good(name: str, options: Options) -> Good:
    if name in _SWITCHES:
        variables = _SWITCHES[name]
        changed = replace(options, compiler_environment=options.compiler_environment + variables)
        return Good(name, f"with {'='.join(variables[0])}", changed)
    if name == "emulator":
        return Good(name, Emulator.place, replace(options, device=Emulator.name))
    if tritons.is_release(name) or "/" in name or (Path(name) / "triton").is_dir():
        choice = tritons.choice_for(name)
        version = host_for(replace(options, triton=choice)).triton.version
        phrase = f"with Triton {version}" if tritons.is_release(name) else f"with another build of {version}"
        return Good(name, phrase, replace(options, triton=choice))
    passes = tuple(name.split(","))
    return Good(name, f"without {name}", replace(options, skip_passes=options.skip_passes + passes))


def named_good(name: str, failing: Failing) -> Good:
    probe = Probe(failing)
    good = _good(name, probe.options)
    observation = probe.observe(good.options)
    if observation.verdict != "good":
        raise BadTest(f"--good {name}: there, the test {observation}; name a release or a pass that cures it")
    return good


def find_good(failing: Failing, jobs: int) -> Good | None:
    probe = Probe(failing)
    for name in _suggestions(failing, jobs):
        good = _good(name, probe.options)
        if probe.observe(good.options).verdict == "good":
            return good
    return None


def _suggestions(failing: Failing, jobs: int) -> Iterator[str]:
    """A pass first: it needs no download, and holds the reduction to this very bug."""
    try:
        findings = bisect_passes(failing, jobs)
    except NoAnswer:
        pass
    else:
        yield from filter(None, [findings.cure, *findings.hidden_by[::-1]])
        yield from (experiment.name for experiment in findings.experiments if experiment.cures)
    current = host_for(failing.options).triton.version_numbers
    releases = [name for name in tritons.releases_between() if tritons.version_of(name) != current]
    for name in sorted(releases, key=lambda name: abs(tritons.version_of(name)[1] - current[1])):
        say(f"trying Triton {name} as the good configuration")
        yield name
