"""For a compile that fails: the pass, and the operation or the time that it takes."""

from __future__ import annotations

import bisect
import re
from collections import Counter
from dataclasses import replace

from ttlit.base.errors import Problem
from ttlit.compiler.client import Compiler
from ttlit.compiler.model import CompileFailure, Diagnosis, PassRun, Request
from ttlit.header.scope import Scope
from ttlit.ir.model import Module, Operation
from ttlit.running.run import compile_request, host_for
from ttlit.triage.explain import origins
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.observe import logs, sites
from ttlit.triage.report import code, table
from ttlit.triage.subject import Failing

_IN_LLVM = {"llir": "LLVM's optimizer", "hsaco": "LLVM's assembler"}
_IN_LLVM |= dict.fromkeys(("ptx", "amdgcn"), "LLVM's code generator")
_OUTSIDE_PASSES = {**_IN_LLVM, "cubin": "ptxas"}
_SHOWN_TIMES = 6
_PLUMBING = ("arith.", "tt.splat", "tt.broadcast", "tt.expand_dims", "tt.addptr", "tt.make_")


def explain_compile(failing: Failing, diagnosis: Diagnosis) -> Explanation:
    found = Explanation(details=failing.result.findings[0].render(failing.result.file).split("\n"))
    host = host_for(failing.options)
    request = compile_request(Scope(failing.case, host, failing.options.seed), failing.options)
    if diagnosis.times:
        if not any(each.pass_id for each in diagnosis.times):
            diagnosis = replace(diagnosis, times=host.compiler.times(request, failing.options.timeout))
        _blame_time(diagnosis, found)
        return found
    try:
        host.compiler.compile(replace(request, trace=True), failing.options.timeout)
    except CompileFailure as again:  # which has the IR before each pass
        diagnosis = again.diagnosis
    found.run = diagnosis.passes[-1] if diagnosis.pass_name else None
    _blame(found, diagnosis.stage, diagnosis.pass_name)
    where = code(found.run.id) if found.run else code(_OUTSIDE_PASSES.get(diagnosis.stage, diagnosis.stage))
    found.findings.append(f"The compile stops in {where}, on the way to {diagnosis.stage}.")

    module = host.compiler.read_module(request.ir, respell=request.respell)
    if not module:
        return found
    if operation := origins.at_line(module, failing.symptom.line, diagnosis.summary):
        found.findings.append("The compiler's own message names the operation.")
        origins.name(found, operation, None)
        return found
    # From the last TTGIR, leaving operations out changes no layout of those that stay.
    ttgir = next((run.ir_before for run in diagnosis.passes if run.stage == "llir"), None)
    if (
        ttgir
        and (request.stage != "ttgir" or request.passes)
        and (lowered := host.compiler.read_module(ttgir, source=request.ir))
    ):
        module, request = lowered, replace(request, stage="ttgir", frontend_passes=False, passes=())
    if operation := _first_to_fail(host.compiler, request, module, diagnosis, failing.options.timeout):
        last = f"{code(operation.name)} on line {operation.line}"
        found.findings.append(f"The shortest beginning of the kernel that stops it there ends with {last}.")
        if found.blame == "ptxas" and re.search(r"line \d+; error", diagnosis.summary):
            found.findings.append("`ptxas` refuses a line of the PTX, so the fault lies with what wrote it.")
            found.blame = "test" if operation.name == "tt.elementwise_inline_asm" else "lowering"
        if found.blame == "pass" and _only_keeps_alive(operation):
            feeding = origins.ancestors(module, [operation])
            sources = [op for op in module.body() if op.id in feeding and not _only_keeps_alive(op)]
            marked = (op for op in module.body() if op.regions and op.attributes)  # as for a pass
            found.is_confident, operation = False, next(reversed(sources), next(marked, None))
    origins.name(found, operation, None)
    return found


def _only_keeps_alive(operation: Operation) -> bool:
    """A pass is rarely about such an operation, but needs it for the work before it to stay."""
    return operation.name.startswith(_PLUMBING) or operation.name.endswith("store")


def _blame(found: Explanation, stage: str, pass_name: str) -> None:
    if pass_name:
        found.blame = "lowering" if "to-llvm" in pass_name else "pass"
    else:
        found.blame = "ptxas" if stage in ("cubin", "sass") else "llvm" if stage in _IN_LLVM else None


def _blame_time(diagnosis: Diagnosis, found: Explanation) -> None:
    found.times, by_stage = diagnosis.times, Counter[str]()
    for each in diagnosis.times:
        by_stage[each.stage] += round(1000 * each.seconds)
    slowest = sorted(diagnosis.times, key=lambda each: -each.seconds)[:_SHOWN_TIMES]
    rows = [
        (t.stage, t.pass_id or _OUTSIDE_PASSES.get(t.stage, "outside the passes"), f"{t.seconds:.2f}")
        for t in slowest
    ]
    found.details += ["", *table(("Stage", "Part", "Seconds"), rows).split("\n")]
    stages = ", ".join(f"{stage} {spent / 1000:.1f} s" for stage, spent in by_stage.items())
    found.findings.append(f"Until the timeout, the stages took: {stages}.")
    most = code(rows[0][1]) if slowest[0].pass_id else rows[0][1]
    found.findings.append(f"Most went to {most}. A longer `--timeout` shows the later stages too.")
    name, _, occurrence = slowest[0].pass_id.partition("#")
    found.run = PassRun(slowest[0].stage, name, int(occurrence)) if name else None
    _blame(found, slowest[0].stage, found.run.name if found.run else "")


def _essence(diagnosis: Diagnosis) -> tuple[str, str]:
    """MLIR catches some signals, and then does not say which."""
    return diagnosis.stage, re.sub(r"killed by.*|line \d+", "", diagnosis.summary)


def _first_to_fail(
    compiler: Compiler, request: Request, module: Module, diagnosis: Diagnosis, timeout: float
) -> Operation | None:
    """Bisects over the kernel's beginnings."""
    inside = {operation.id for operation in sites.walk(module.kernel)}
    operations = [
        op
        for op in module.body()
        if op.id in inside and not op.name.startswith(("scf.", "cf.", "ttg.warp_spec"))
    ]

    def fails(count: int) -> bool:
        text = compiler.reprint(_beginning(module, operations[count:]).text())
        try:
            compiler.compile(replace(request, ir=text or "", respell=False), timeout, locate=False)
        except CompileFailure as failure:
            return _essence(failure.diagnosis) == _essence(diagnosis)
        except Problem:
            pass
        return False

    index = bisect.bisect_left(range(1, len(operations) + 1), True, key=fails)
    return operations[index] if index < len(operations) else None


def _beginning(module: Module, later: list[Operation]) -> Module:
    """Less the later operations, as far as nothing that stays needs them. Probes keep the rest alive."""
    root, was_used = module.root, module.root.used_values()
    # A buffer that nothing reads would be dropped, and with it what is put there.
    buffers = [op for op in module.body() if op.results and op.results[0].type.kind == "!ttg.memdesc"]
    for operation in (*reversed(later), *reversed(buffers)):
        if root.used_values().isdisjoint(operation.results):
            root = root.spliced({operation.id: ()})
    orphans = was_used - root.used_values()
    kept = [
        site
        for site in sites.register_sites(Module(root))
        if site.value in orphans and site.value in site.operation.results
    ]
    return logs.marked(sites.instrumented(Module(root), kept))
