"""The first two questions: is the test at fault, and if not, does a pass change what the IR means?"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ttlit.base.errors import Failure
from ttlit.compiler.model import PassRun
from ttlit.devices.interpreter.device import Interpreter
from ttlit.header.model import Case
from ttlit.ir.effects import Effect, declared
from ttlit.ir.model import Module, Operation
from ttlit.running.options import Options
from ttlit.running.result import Finding, Result
from ttlit.running.run import host_for, run_case
from ttlit.triage.each_pass import AfterPass, Reference, changing_passes
from ttlit.triage.explain import origins
from ttlit.triage.explain.explanation import Explanation
from ttlit.triage.explain.timeline import add_timeline
from ttlit.triage.observe.bench import Bench
from ttlit.triage.report import code
from ttlit.triage.symptom import WRONG_NUMBERS

_SHOWN_CHANGES = 8
# A pass makes many of these around whatever it changes.
_SAY_LITTLE = ("arith.constant", "scf.", "tt.reshape", "tt.trans", "tt.splat", "ttg.convert_layout", "ub.")


def interpreted_run(case: Case, options: Options) -> Result:
    """With the header's view of the machine kept, as its `num_sms` may choose the shapes."""
    case = replace(case, file=replace(case.file, requires=(), unsupported=()))
    return run_case(case, replace(options, repeat=1), host_for(options), Interpreter(case.target))


def blame_test(case: Case, bench: Bench | None, finding: Finding, found: Explanation) -> None:
    found.blame = "test"
    found.details += finding.render(str(case.file.path)).split("\n")
    if finding.kind in WRONG_NUMBERS:
        found.findings.append(
            f"The IR does not mean what line {finding.line} expects: the interpreter, which runs the file as "
            "written, fails it too. Look for a slip in the IR or in the header."
        )
        found.line = finding.line
        return
    found.findings.append(
        f"The IR as written has a fault of its own ({finding.kind}), so no compiler can be right."
    )
    mistake = re.search(r"the likely mistake is (.*)(?:\n.*?:(\d+): (in .*))?", finding.message)
    line, words = (int(mistake[2]), mistake[3]) if mistake and mistake[2] else (finding.line, finding.message)
    found.findings += [f"The likely mistake is {mistake[1]}."] if mistake else []
    origins.name(found, origins.at_line(bench.written, line, words) if bench else None, line)
    if bench:
        add_timeline(found, bench, bench.written, finding.kind, finding.line)


def blame_pass(bench: Bench, found: Explanation) -> None:
    """Leaves the blame open if the last TTGIR is right."""
    reference = Reference(bench.written, bench.launch(), bench.conditions, bench.case.target)
    runs = list(changing_passes(bench.kernel.passes))
    last = reference.judge(runs[-1], bench.read) if runs else None
    if not last or not last.problem:
        found.findings.append("The IR means what the test expects, and still does after the last pass.")
        if last and last.lost:
            found.is_confident = False
            found.findings.append(
                f"But {last.lost:,} elements are undetermined only then, so a pass may be at fault."
            )
        return
    guilty, shown_by = _first_at_fault(reference.each_pass(runs, bench.read))
    if not guilty or not shown_by or not isinstance(shown_by.problem, Failure):
        found.is_confident = False
        found.findings.append(f"The IR after the last pass could not be judged: {code(last.problem)}.")
        return
    found.blame, found.run, failure = "pass", guilty.run, shown_by.problem
    when = "it" if guilty is shown_by else f"it, elements are undetermined, and after {code(shown_by.run.id)}"
    found.findings.append(
        f"The IR means what the test expects up to {code(guilty.run.id)}. "
        f"After {when}, the interpreter finds: "
        + code(f"{failure.kind}: {failure.message.partition(chr(10))[0]}")
    )
    found.details += Finding.of(failure).render(str(bench.case.file.path)).split("\n")
    after = bench.read(guilty.run.ir_after)
    changed = _changed_on_the_way(bench, guilty.run, after, failure)
    if failure.kind in WRONG_NUMBERS:  # what the pass made stands for what it rewrote
        origins.name(found, origins.at_line(bench.written, changed[0].line) if changed else None, None)
    else:
        origins.name(found, origins.at_line(after, failure.line, failure.message), None)
        add_timeline(found, bench, after, failure.kind, failure.line)
    if kinds := list({(op.name, op.line): op for op in reversed(changed)}.values()):
        shown = sorted(kinds, key=changed.index)[:_SHOWN_CHANGES]
        found.details += ["", f"operations that {guilty.run.name} made or changed on the way there:"]
        found.details += [f"  line {op.line or '?'}: {origins.sketch(op)}" for op in shown]
        found.details += [f"  and {len(changed) - len(shown)} more"] if len(changed) > len(shown) else []


def _first_at_fault(judged: Iterable[AfterPass]) -> tuple[AfterPass | None, AfterPass | None]:
    """And the first that fails, which may only have given a value to what an earlier one left open."""
    earlier: list[AfterPass] = []
    for each in judged:
        if isinstance(each.problem, Failure):
            guilty = each
            while earlier and earlier[-1].leaves_open(each):
                guilty = earlier.pop()
            return guilty, each
        earlier.append(each)
    return None, None


def _changed_on_the_way(bench: Bench, run: PassRun, after: Module, failure: Failure) -> list[Operation]:
    def identities(module: Module) -> Iterator[tuple[Operation, object]]:
        makers = origins.makers(module)
        for op in module.body():
            sources = [(makers[v].name, makers[v].line) if v in makers else None for v in op.operands]
            types = [value.type.without_layout() for value in op.results]
            yield op, repr((op.name, op.line, sorted(op.properties.items()), types, sources))

    old = Counter(identity for _, identity in identities(bench.read(run.ir_before)))
    if failure.kind in WRONG_NUMBERS:
        ends = [op for op in after.body() if Effect.WRITES_GLOBAL in declared(op.name)]
    else:
        ends = [op for op in after.body() if op.line == failure.line]
    on_the_way = origins.ancestors(after, ends)
    changed = []
    for op, identity in identities(after):
        old[identity] -= 1
        if old[identity] < 0 and op.id in on_the_way:
            changed.append(op)
    reported = origins.reported_lines(failure.message)
    return sorted(
        changed,
        key=lambda op: (
            not op.line or op.name.startswith(_SAY_LITTLE),
            op.line not in reported,
            declared(op.name) == Effect.NONE and bool(reported),
        ),
    )
