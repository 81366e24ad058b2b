"""Operations that have regions, and calls."""

from __future__ import annotations

from collections.abc import Sequence

from ttlit.fuzz.programs.writer import Term, Unsayable, Writer, call, only_block, says
from ttlit.ir.effects import Effect, effects
from ttlit.ir.model import Operation, Value

_LOOP_OPTIONS = (
    "num_stages",
    "loop_unroll_factor",
    "disallow_acc_multi_buffer",
    "flatten",
    "warp_specialize",
)
_WORKER_REGISTERS = 80  # which Triton 3.6 must be told


def _carry(w: Writer, variables: Sequence[Value], firsts: Sequence[Value]) -> list[str]:
    names = [w.name(each, "acc") for each in variables]
    for index, (name, first) in enumerate(zip(names, firsts, strict=True)):
        # Of two variables that start as one value, the front end does not carry one that gets the other.
        if first in firsts[:index] and w.terms[first].text.isidentifier():
            w.line(f"{name} = {w.lang}.where(True, {w.text(first)}, {w.text(first)})")
        else:
            w.assign([name], [first])
    return names


@says("scf.for")
def _for(w: Writer, op: Operation) -> None:
    block, (lower, upper, step, *firsts) = only_block(op.regions[0]), op.operands
    index, *carried = block.arguments
    names = _carry(w, op.results, firsts)
    w.terms |= zip(carried, map(Term, names), strict=True)
    bounds = [w.short(each) for each in (lower, upper, step)]
    given = {key: op.attribute(f"tt.{key}") for key in _LOOP_OPTIONS}
    options = {key: each for key, each in given.items() if isinstance(each, int)}
    counted = call("tl.range" if options else "range", *bounds[: 2 if bounds[2] == "(1)" else 3], **options)
    with w.under(f"for {w.name(index, 'i')} in {counted}"):
        w.assign(names, w.body(block))


@says("scf.if")
def _if(w: Writer, op: Operation) -> None:
    names = [w.name(result) for result in op.results]
    for head, region in zip((f"if {w.text(op.operands[0])}", "else"), op.regions, strict=True):
        if region:
            with w.under(head):
                w.assign(names, w.body(only_block(region)))


@says("scf.while")
def _while(w: Writer, op: Operation) -> None:
    before, after = map(only_block, op.regions)
    if any(each.regions or effects(each) not in Effect.READS for each in before.operations):
        raise Unsayable("a loop whose condition is more than an expression")
    names = _carry(w, before.arguments, op.operands)
    condition, *passed = w.body(before, as_expression=True)
    for receivers in (after.arguments, op.results):
        w.terms |= zip(receivers, [w.terms[each] for each in passed], strict=True)
    with w.under(f"while {w.text(condition)}"):
        w.assign(names, w.body(after))


@says("tt.reduce", "tt.scan")
def _combine(w: Writer, op: Operation) -> None:
    block, count = only_block(op.regions[0]), len(op.operands)
    if w.captured(block):
        raise Unsayable("a combiner that uses a value from outside")
    parameters = [w.name(each, "ab"[index // count]) for index, each in enumerate(block.arguments)]
    function = f"{w.lang}.{'reduce' if op.name == 'tt.reduce' else 'associative_scan'}"
    given = (
        f"({', '.join(map(w.text, op.operands))})",
        op.attribute("axis"),
        w.function("combine", parameters, block),
    )
    w.line(
        f"{', '.join(map(w.name, op.results))} = {call(function, *given, reverse=op.attribute('reverse'))}"
    )


@says("tt.call")
def _call(w: Writer, op: Operation) -> str:
    if not (callee := w.module.function(op.attribute("callee"))):
        raise Unsayable("a call of an external function")
    if not (name := w.callees.get(callee)):
        block, options = (
            only_block(callee.regions[0]),
            "noinline=True" if callee.attribute("noinline") else "",
        )
        name = w.callees[callee] = w.function(
            op.attribute("callee"), list(map(w.name, block.arguments)), block, options
        )
    return call(name, *map(w.text, op.operands))


@says("ttg.warp_specialize")
def _specialize(w: Writer, op: Operation) -> None:
    holder = only_block(op.regions[1]).operations[0]
    blocks, partitions = [only_block(region) for region in (op.regions[0], *holder.regions)], []
    for block in blocks[1:]:
        w.terms |= zip(
            block.arguments, [w.terms[each] for each in holder.operands or op.operands], strict=True
        )
    for block, wish in zip(blocks, ["default", *["worker"] * len(blocks)], strict=False):
        parameters = w.captured(block)
        name = w.function(wish, parameters, block, as_tuple=True)
        partitions.append(f"({name}, ({''.join(f'{each}, ' for each in parameters)}))")
    warps = list(op.attribute("partitionNumWarps"))
    registers = list(op.attribute("requestedRegisters", [_WORKER_REGISTERS] * len(warps)))
    results = "".join(f"{w.name(each)}, " for each in op.results)
    text = call("gl.warp_specialize", f"[{', '.join(partitions)}]", warps, registers)
    w.line(f"{results} = {text}" if results else text)
