"""What is wrong with a test's variants: those that run nowhere, and numbers that cannot fail."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ttlit.base.arrays import numeric
from ttlit.base.errors import BadTest
from ttlit.base.targets import CUDA, DEFAULT_TARGET, EMULATED_SMS, TARGETS, Target
from ttlit.compiler.releases import OLDEST_RELEASE
from ttlit.devices.cuda.device import Cuda
from ttlit.devices.device import Device
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.devices.registry import DEVICES
from ttlit.header import comments, features
from ttlit.header.model import Case, TestFile
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.own_runs import OwnRun
from ttlit.running.trial import Trial
from ttlit.verdict.numbers import wrong_elements
from ttlit.verdict.usable_patterns import require_usable, require_usable_classic
from ttlit.workload.expectation import Expectation

_NUMERIC_KEYWORDS = ("LET", "GRID", "INPUT", "OUTPUT", "SCRATCH", "EXPECT", "LAUNCH")


@dataclass(frozen=True)
class _Place:
    """A machine on which the test might run, so that lint says the same wherever it runs itself."""

    device: type[Device]
    version: tuple[int, ...]
    suite_features: tuple[str, ...]
    device_names = tuple(DEVICES)

    timeout = Options.timeout

    def default_target(self) -> Target:
        return DEFAULT_TARGET

    def device_name(self, target: Target) -> str:
        return self.device.name if target.backend == CUDA else TtgirInterpreter.name

    def num_sms(self, target: Target) -> int:
        return DEFAULT_TARGET.sms if self.device.is_hardware else EMULATED_SMS

    def triton_version(self) -> tuple[int, ...]:
        return self.version


def _places(file: TestFile, of_suite: tuple[str, ...]) -> list[_Place]:
    """The emulator first, and the newest release first. Each release that the file names is a boundary."""
    header = " ".join(directive.text for directive in file.directives)
    named = re.findall(r"triton-(?:ge-|lt-)?(\d+)\.(\d+)(?:\.(\d+))?", header)
    named += re.findall(r"triton_version\W+(\d+), *(\d+)(?:, *(\d+))?", header)
    versions = {OLDEST_RELEASE, (99, 0, 0)}
    for major, minor, patch in ((int(a), int(b), int(c or 0)) for a, b, c in named):
        versions |= {(major, minor, patch), (major, minor, patch + 1), (major, minor + 1, 0)}
    return [_Place(device, v, of_suite) for device in (Emulator, Cuda) for v in sorted(versions)[::-1]]


def variant_faults(file: TestFile, runs: Sequence[OwnRun], of_suite: tuple[str, ...]) -> Iterator[BadTest]:
    places = _places(file, of_suite)
    cases = list_cases(file, places[0])
    features.require_spelt_right(file, _Place.device_names)

    def supported(case: Case) -> list[Scope]:
        return [scope for place in places if not features.obstacle(scope := Scope(case, place))]

    runnable = [scopes for case in cases if (scopes := supported(case))]
    if not runnable:
        # With no TARGETS, the file takes the GPU's, which may be the one that it requires.
        is_open = not file.targets and "ttg.target" not in file.text
        if not is_open or not any(supported(Case(file, t, cases[0].values)) for t in TARGETS.values()):
            line = (file.requires or file.unsupported)[0].line
            yield BadTest("no variant can run anywhere; loosen REQUIRES or UNSUPPORTED", line)
        return
    for check in {check.prefix: check for check in reversed(file.checks)}.values():
        if not any(s.applies(check) or not file.targets for scopes in runnable for s in scopes):
            message = f"this `{check.prefix}` line is only for variants that REQUIRES or UNSUPPORTED rule out"
            yield BadTest(f"{message}; fix its condition, or remove it", check.line)

    # Variants for the GPU alone are large, so they are evaluated only if there is nothing else.
    small = [
        scopes[0].case for scopes in runnable if scopes[0].host.device_name(DEFAULT_TARGET) == Emulator.name
    ]
    chosen = [(scopes[0].case, scopes[0].host) for scopes in runnable]
    chosen = [pair for pair in chosen if pair[0] in small] or chosen[:1]
    # Each scope holds its tensors, so they are made one at a time.
    yield from _number_faults(file, (Scope(*pair) for pair in chosen), runs)


def _number_faults(file: TestFile, scopes: Iterator[Scope], runs: Sequence[OwnRun]) -> Iterator[BadTest]:
    compares_runs = any(run.gives("--save") or run.gives("--compare") for run in runs)
    validates = any("--validate" in run.command.words for run in runs)
    launches = any(run.launches for run in runs)
    # A target's twin has the same numbers, unless they name the target or a condition.
    numeric_lines = [d.text for d in file.directives if d.keyword in _NUMERIC_KEYWORDS]
    words = set(re.findall(r"\w+", " ".join(numeric_lines)))
    by_target = bool(words & {"target", *(when.name for when in file.whens)})
    prefixes = comments.filecheck_prefixes(file.directives, file.path)
    seen, idle, wide = set(), [], dict[int | None, BadTest]()
    for scope in scopes:
        scope.expanded()
        scope.options()
        scope.passes()
        for check in map(scope.resolved, filter(scope.applies, file.checks)):
            negative = check.kind in ("NOT", "NEVER", "TOTAL-0")
            require_usable(check.pattern, check.line, negative=negative, literal=check.literal)
        require_usable_classic(scope, prefixes)
        identity = (by_target and scope.case.target, scope.case.values)
        if scope.expected_errors() or identity in seen or not file.arguments:
            continue
        seen.add(identity)
        trial = Trial(scope, Options(save=compares_runs, validate=validates), launches=launches)
        for expectation in trial.expectations:
            if expectation.line not in wide and (fault := _too_wide(expectation, scope.case)):
                wide[expectation.line] = fault
        idle.append(_passes_untouched(trial))
    yield from wide.values()
    is_about_faults = any(run.command.is_negated for run in runs)
    if idle and all(idle) and not (wide or compares_runs or is_about_faults):
        yield BadTest(
            "a kernel that did nothing would pass, as the outputs start with their expected values; "
            "start them as `empty(...)`, or choose inputs that change them",
            file.expects[0].line,
        )


def _too_wide(expectation: Expectation, case: Case) -> BadTest | None:
    tolerance, reference = expectation.tolerance, np.atleast_1d(expectation.reference)
    if not (tolerance.atol or tolerance.rtol or tolerance.ulp):
        return None
    # One NaN or infinity in the reference must not excuse the tolerance for all the other elements.
    finite = reference[np.isfinite(numeric(reference))]
    zeros = np.zeros(finite.shape, expectation.view.dtype.to_numpy())
    if not numeric(finite).any() or wrong_elements(zeros, finite, tolerance).any():
        return None
    largest = np.abs(numeric(finite).astype(np.float64)).max()
    return BadTest(
        f"with {tolerance}, zeros would pass for `{expectation.subject}` in [{case.label}], where the "
        f"largest expected magnitude is {largest:g}; tighten the tolerance, or scale the inputs",
        expectation.line,
    )


def _passes_untouched(trial: Trial) -> bool:
    storages, expectations = trial.workload.storages, trial.expectations
    if trial.workload.twins or trial.workload.meant or not trial.elements:
        return False
    for expectation in expectations:
        view, storage = expectation.view, storages[expectation.view.storage]
        if storage.is_empty and 0 not in view.shape:  # its poison fails every EXPECT
            return False
        if wrong_elements(view.values(storage.data), expectation.reference, expectation.tolerance).any():
            return False
    return True
