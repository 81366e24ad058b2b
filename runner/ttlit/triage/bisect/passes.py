"""Finds where in the compiler a failure comes from: a pass, the lowering, LLVM or ptxas."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ttlit.base.errors import Problem
from ttlit.compiler import stages
from ttlit.compiler.model import PassRun
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import Interpreter
from ttlit.devices.registry import NONE
from ttlit.running.options import Options
from ttlit.running.pool import in_worker
from ttlit.running.result import count
from ttlit.running.run import host_for
from ttlit.triage.bisect.layouts import changes_only_layouts
from ttlit.triage.bisect.pass_search import PassSearch
from ttlit.triage.probe import LLVM_OFF, PTXAS_OFF, Observation, Probe
from ttlit.triage.subject import Failing, NoAnswer, say
from ttlit.triage.symptom import Blame, Symptom, symptoms
from ttlit.workers.service import WorkerDied

if TYPE_CHECKING:
    from ttlit.triage.each_pass import AfterPass
    from ttlit.triage.explain.explanation import Explanation


@dataclass(frozen=True)
class Experiment:
    name: str  # "llvm-opt-off", "ptxas-O0" or "emulator"
    options: Options
    observation: Observation
    took_effect: bool = True

    @property
    def cures(self) -> bool:
        return self.took_effect and self.observation.verdict == "good"


@dataclass
class PassFindings:
    failing: Failing
    probe: Probe
    culprit: PassRun | None = None
    # How it was found: it "fails" itself, changes the IR's "meaning", is the "first" to bring the failure
    # in, or "hides" it if left out.
    evidence: str = ""
    own_fault: Symptom | None = None  # how the IR as written fails in the interpreter
    change: str = ""  # what the interpreter finds after the culprit
    first_to_fail: PassRun | None = None
    only_layouts: bool = False  # the culprit changed nothing else
    cure: str = ""  # the value of --skip-pass with which the test was seen to pass
    all_off: str = ""  # the verdict with every optional pass off, where that was tried
    optional: list[str] = field(default_factory=list)
    required: list[str] = field(default_factory=list)
    hidden_by: list[str] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    lowered: Explanation | None = None  # of a failure that no pass brings in

    def cured_by(self, name: str) -> bool:
        return any(experiment.name == name and experiment.cures for experiment in self.experiments)

    @property
    def location(self) -> Blame | None:
        if self.own_fault or self.change:
            return "test" if self.own_fault else "pass"
        # Where the emulator finds a fault too, -O0 has only changed the timing or hidden it.
        ptx_is_wrong = any(
            experiment.name == "emulator" and experiment.observation.result.status == "failed"
            for experiment in self.experiments
        )
        cured = self.cured_by("emulator") or (self.cured_by("ptxas-O0") and not ptx_is_wrong)
        if cured or self.failing.symptom.stage == "cubin":
            return "ptxas"
        if self.culprit:
            return "pass"
        # Leaving passes out cannot bring back code that a check line misses.
        if self.all_off != "bad" or self._misses_code():
            return None
        return "llvm" if self.cured_by("llvm-opt-off") else "lowering"

    def _misses_code(self) -> bool:
        symptom = self.failing.symptom
        return symptom.is_check and "excluded string" not in symptom.headline


def bisect_passes(failing: Failing, jobs: int) -> PassFindings:
    probe = Probe(failing)
    findings = PassFindings(failing, probe)
    baseline = probe.observe(probe.options, trace=True)
    if baseline.verdict != "bad":
        raise NoAnswer(
            f"run again, one pass at a time, the test {baseline}; the failure may be flaky: try --repeat"
        )
    if failing.symptom.pass_name:
        findings.culprit, findings.evidence = baseline.passes[-1], "fails"
        say(f"{findings.culprit.id} fails; leaving out each pass up to it")
        findings.hidden_by = hiding_passes(probe, baseline.active, jobs)
        return findings

    changed = None
    if baseline.result.device != NONE:
        as_written = probe.observe(replace(probe.options, device=Interpreter.name), repeat=1).result
        if own := [symptom for symptom in symptoms(as_written) if symptom.kind != "timeout"]:
            findings.own_fault, findings.experiments = own[0], back_end_experiments(probe, baseline)
            return findings
        changed = _first_to_change(probe, baseline)

    search = PassSearch(baseline, lambda passes: _traced(probe, passes))
    say(f"{len(baseline.active)} of {len(baseline.passes)} passes change the IR; trying without them")
    findings.all_off = search.all_off().verdict
    if findings.all_off == "good":
        say("the test passes with them all off; adding them back in order")
        findings.first_to_fail = search.first_to_fail()
    first = findings.first_to_fail
    if changed and changed.problem:
        findings.culprit, findings.evidence = changed.run, "meaning"
        findings.change = changed.problem.message.partition("\n")[0]
        findings.cure = _cure(changed.run, probe, baseline)
    elif first:
        findings.culprit, findings.evidence, findings.cure = first, "first", _cure(first, probe, baseline)
        _trace_layouts_back(findings, search)
    if not findings.cure:
        say("leaving out each optional pass alone")
        findings.hidden_by = hiding_passes(probe, search.optional, jobs)
        if not changed and (first or failing.symptom.is_check):
            _blame_hiding_pass(findings, search)
    findings.optional = [run.id for run in search.optional]
    findings.required = [name for name in search.order if name in search.required]
    findings.experiments = back_end_experiments(probe, baseline)
    return findings


def _first_to_change(probe: Probe, baseline: Observation) -> AfterPass | None:
    say("interpreting the IR after each pass")
    try:
        changed: AfterPass | None = in_worker(
            "ttlit.triage.interpretation:first_to_change", probe.case, probe.options, baseline.passes
        )
    except (Problem, WorkerDied) as problem:
        say(f"the interpreter cannot judge: {str(problem).splitlines()[0]}")
        return None
    say(
        f"{changed.run.id} changes what the IR means" if changed else "it finds none that changes its meaning"
    )
    return changed


def _cure(run: PassRun, probe: Probe, baseline: Observation) -> str:
    """The --skip-pass with which the test passes: that run, or else every run of the pass."""
    repeats = sum(other.name == run.name for other in baseline.passes) > 1
    spellings = (run.id, run.name) if repeats else (run.name,)
    return next((name for name in spellings if probe.observe(probe.without(name)).verdict == "good"), "")


def _trace_layouts_back(findings: PassFindings, search: PassSearch) -> None:
    """A pass that changes only layouts may just spread one. The culprit is then the pass that chose it."""
    first, probe = findings.first_to_fail, findings.probe
    compiler = host_for(probe.options).compiler
    if not first or probe.symptom.is_check or not changes_only_layouts(first, compiler):
        return
    findings.only_layouts = True
    for run in itertools.takewhile(lambda run: run.id != first.id, search.optional):
        if changes_only_layouts(run, compiler) and (cure := _cure(run, probe, search.baseline)):
            findings.hidden_by = [findings.cure] if findings.cure else []
            findings.culprit, findings.cure = run, cure
            return


def _blame_hiding_pass(findings: PassFindings, search: PassSearch) -> None:
    """Where other passes can stand in for the first to fail, it only finishes what an earlier one began."""
    first = findings.first_to_fail
    earlier = itertools.takewhile(lambda run: not first or run.id != first.id, search.optional)
    hiding = list(dict.fromkeys(run.name for run in earlier if run.name in findings.hidden_by))
    if hiding:
        findings.cure, findings.evidence, findings.only_layouts = hiding[-1], "hides", False
        findings.culprit = next(run for run in search.optional if run.name == findings.cure)


def _traced(probe: Probe, passes: Sequence[str]) -> Observation:
    observation = probe.observe(probe.without(*passes), trace=True)
    verdict = {"good": "passes", "bad": "fails"}.get(observation.verdict, "breaks otherwise")
    span = passes[0] if len(passes) == 1 else f"{count(len(passes), 'run')} from {passes[0]} to {passes[-1]}"
    say(f"  without {span}: {verdict}")
    return observation


def hiding_passes(probe: Probe, passes: Sequence[PassRun], jobs: int) -> list[str]:
    """The passes of which each, left out alone in all its runs, makes the test pass."""
    names = list(dict.fromkeys(run.name for run in passes))
    with ThreadPoolExecutor(jobs) as pool:
        verdicts = list(pool.map(lambda name: probe.observe(probe.without(name)).verdict, names))
    return [name for name, verdict in zip(names, verdicts, strict=True) if verdict == "good"]


def back_end_experiments(probe: Probe, baseline: Observation) -> list[Experiment]:
    """LLVM's optimizer off; and, where ptxas has a part in the failure, ptxas at -O0 and the emulator."""
    options, before = probe.options, baseline.result.kernel
    on_gpu = baseline.result.on_hardware
    reads_cubin = probe.symptom.stage == "cubin" or any(c.stage == "SASS" for c in probe.case.file.checks)
    switches = [("llvm-opt-off", LLVM_OFF)]
    if on_gpu or reads_cubin:
        switches.append(("ptxas-O0", PTXAS_OFF))
    experiments = []
    for name, variables in switches:
        changed = replace(options, compiler_environment=options.compiler_environment + variables)
        observation = probe.observe(changed, keep=True)
        took_effect = True
        if before and (after := observation.result.kernel):
            texts = {stages.clean("llir", kernel.stages.get("llir", "")) for kernel in (before, after)}
            took_effect = len(texts) > 1 if name == "llvm-opt-off" else before.cubin != after.cubin
        experiments.append(Experiment(name, changed, observation, took_effect))
    if on_gpu:
        emulated = replace(options, device=Emulator.name)
        experiments.append(Experiment("emulator", emulated, probe.observe(emulated, timeout=options.timeout)))
    return experiments
