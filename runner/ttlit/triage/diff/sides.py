"""Runs one variant under both compilers. It runs in a warm worker, which has torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ttlit.base.errors import Problem
from ttlit.compiler import cubin, stages
from ttlit.compiler.model import Kernel, distinct
from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.devices.registry import NONE
from ttlit.header import features
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir.respell import Respelled
from ttlit.running.options import Options
from ttlit.running.result import Result
from ttlit.running.run import compile_all, compile_requests, host_for, run_case
from ttlit.triage import diffs
from ttlit.triage.diff.measures import measure
from ttlit.triage.diff.pairs import Pair, Side

_FRESH = (("TRITON_ALWAYS_COMPILE", "1"),)
# A compile's time is looked at again if it moved by both of these.
_SLOWER_BY, _SLOWER_SECONDS = 1.5, 0.25


def compare(cases: tuple[Case | None, Case | None], sides: tuple[Options, Options]) -> Pair:
    """A side has no case where SKIP drops it there."""
    case = cases[0] or cases[1]
    assert case
    old, new = (replace(options, is_one_side=True, locate_pass=False) for options in sides)
    before = run_case(case, old) if cases[0] else None
    after = _second_run(case, before, new) if cases[1] else None
    if not (before and before.kernels and after and after.kernels):
        return Pair(case, _side(case, before, old), _side(case, after, new))

    is_same = _same_code(case, before.kernels, after.kernels)
    first = _side(case, before, old)
    seconds = sum(kernel.cpu_seconds for kernel in distinct(after.kernels))
    known = {**first.metrics, "compile_seconds": seconds} if is_same else None
    pair = Pair(case, first, _side(case, after, new, known))
    if not is_same and (text := _difference(case, before.kernels, after.kernels, sides)):
        pair = replace(pair, changed=True, diff=text)
    return _with_compile_times(pair, sides)


def _second_run(case: Case, before: Result | None, options: Options) -> Result:
    """Launches only if the code differs, or the header may."""
    host = host_for(options)
    asks_release = "triton_version" in case.file.text or any(e.form == "same" for e in case.file.expects)
    if not before or before.device == NONE or before.status not in ("passed", "failed") or asks_release:
        return run_case(case, options, host)
    compiled = run_case(case, replace(options, device=NONE), host)
    if not compiled.kernels or compiled.refused or set(compiled.kinds) - {"check failed"}:
        return compiled
    run = "ttgir" if before.device == TtgirInterpreter.name else case.target.backend.assembly
    if not _same_code(case, before.kernels, compiled.kernels, run):
        launched = run_case(case, options, host)
        return replace(launched, kernels=compiled.kernels)  # which say whether they came from the cache
    of_launch = tuple(finding for finding in before.findings if finding.kind != "check failed")
    return replace(
        compiled, findings=compiled.findings + of_launch, device=before.device, elements=before.elements
    )


def _same_code(case: Case, old: Sequence[Kernel], new: Sequence[Kernel], stage: str = "") -> bool:
    """To the letter, and so certain to do the same."""
    stage = stage or case.target.backend.assembly

    def facts(kernel: Kernel) -> object:
        launch = (kernel.num_warps, kernel.num_ctas, kernel.shared_bytes, kernel.tensor_memory_columns)
        return launch, kernel.scratch_bytes, kernel.cooperative, kernel.descriptors

    return all(
        facts(a) == facts(b)
        and stages.clean(stage, a.stages[stage]) == stages.clean(stage, b.stages[stage])
        and (a.cubin == b.cubin or cubin.machine_code(a.cubin) == cubin.machine_code(b.cubin))
        for a, b in zip(old, new, strict=True)
    )


def _side(
    case: Case, result: Result | None, options: Options, metrics: dict[str, float] | None = None
) -> Side:
    if result is None:
        return Side("unsupported", message="SKIP drops it")
    first = next((finding for finding in result.findings if finding.status == result.status), None)
    is_marked = result.status == "failed" and bool(case.file.xfails)
    if is_marked:
        available = features.available(Scope(case, host_for(options), options.seed))
        is_marked = any(features.holds(xfail, available) for xfail in case.file.xfails)
    return Side(
        result.status,
        tuple(result.kinds),
        first.message.partition("\n")[0] if first else "",
        first.line if first else None,
        is_marked,
        result.device,
        metrics or (measure(result.kernels, case.target) if result.kernels else {}),
        is_fresh=bool(result.kernels) and not any(kernel.cached for kernel in result.kernels),
    )


def _difference(
    case: Case, old: Sequence[Kernel], new: Sequence[Kernel], sides: tuple[Options, Options]
) -> str:
    """Empty if only names differ."""
    before, after, stage = Kernel.joined(old), Kernel.joined(new), case.target.backend.assembly

    def diff(name: str, first: str, second: str) -> str:
        return diffs.diff(name, first, second, (f"old/kernel.{name}", f"new/kernel.{name}"))

    if not diffs.are_alike(stage, before.stages[stage], after.stages[stage]):
        ttgir = stages.clean("ttgir", before.stages["ttgir"])
        if before.triton != after.triton and len(old) == 1:  # a change of syntax is no change of code
            respelled = host_for(sides[1]).compiler.translate(ttgir)
            ttgir = respelled.text if isinstance(respelled, Respelled) else ttgir
        of_code = (
            diff(stage, before.stages[stage], after.stages[stage])
            or "Only the choice of registers differs.\n"
        )
        return diff("ttgir", ttgir, after.stages["ttgir"]) + of_code
    machine_code = [[cubin.machine_code(kernel.cubin) for kernel in side] for side in (old, new)]
    if machine_code[0] != machine_code[1]:
        try:
            return "The PTX is the same, and `ptxas` assembles it differently.\n" + diff(
                "sass",
                *(
                    Kernel.joined(_compiled(case, replace(each, emit="sass"))).stages["sass"]
                    for each in sides
                ),
            )
        except Problem as problem:
            return f"The PTX is the same, and the machine code differs, but cannot be shown: {problem}\n"
    launches = [
        [(k.num_warps, k.num_ctas, k.shared_bytes, k.tensor_memory_columns) for k in s] for s in (old, new)
    ]
    if launches[0] != launches[1]:
        return f"Warps, CTAs, shared bytes and TMEM columns:\n-{launches[0]}\n+{launches[1]}\n"
    return ""


def _compiled(case: Case, options: Options) -> list[Kernel]:
    host = host_for(options)
    requests = compile_requests(Scope(case, host, options.seed), options)
    return compile_all(host, requests, options.timeout, locate=False)


def _with_compile_times(pair: Pair, sides: tuple[Options, Options]) -> Pair:
    """One compile is too noisy to go by, so a large move must survive two more on each side, in turn."""

    def is_large(times: Sequence[float]) -> bool:
        return max(times) > max(_SLOWER_BY * min(times), min(times) + _SLOWER_SECONDS)

    times = [side.metrics["compile_seconds"] for side in (pair.old, pair.new)]
    fresh = [replace(each, compiler_environment=each.compiler_environment + _FRESH) for each in sides]
    for attempt in range(2):
        if not is_large(times):
            return pair
        try:
            again = [Kernel.joined(_compiled(pair.case, options)).cpu_seconds for options in fresh]
        except Problem:
            return pair
        times = list(map(min, times, again)) if attempt else again
        old, new = (
            replace(side, metrics={**side.metrics, "compile_seconds": seconds})
            for side, seconds in zip((pair.old, pair.new), times, strict=True)
        )
        pair = replace(pair, old=old, new=new)
    return replace(pair, sure=pair.sure | {"compile_seconds"}) if is_large(times) else pair
