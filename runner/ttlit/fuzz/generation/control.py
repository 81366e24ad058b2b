"""Steps that put other steps into loops and branches, and assumptions about the scalar arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ttlit.fuzz.generation import configuration, dtypes, elementwise, indices, loops, memory
from ttlit.fuzz.generation.builder import Builder, Frame, Position
from ttlit.fuzz.generation.forms import I32, Term, array, term


def when(b: Builder, condition: Term, action: Callable[[], None]) -> None:
    with b.inside(Frame()) as taken:
        action()
        b.do("scf.yield")
    b.operation("scf.if", [condition], [], [taken.region(), ()])


def either(b: Builder, like: Term, *ways: Callable[[], Term]) -> Term:
    condition, regions = indices.condition(b), []
    for way in b.dice.shuffled(ways):
        with b.inside(Frame()) as frame:
            b.do("scf.yield", dtypes.conform(b, way(), like.form))
        regions.append(frame.region())
    return b.operation("scf.if", [condition], [like.form], regions)[0]


def store_now_and_then(b: Builder, value: Term) -> None:
    if b.dice.chance(0.5):
        when(b, indices.condition(b), lambda: memory.store(b, value))
    else:
        memory.store(b, value)


def branch(b: Builder, value: Term) -> Term | None:
    if b.depth >= configuration.MOST_DEPTH:
        return None
    return either(b, value, lambda: b.grow(value), lambda: b.grow(value, b.dice.between(0, 1)))


def _iteration(b: Builder, value: Term) -> Term:
    """Something new goes in each time, so that a trip too many or too few shows."""
    with b.without("loops"):
        if b.dice.chance(0.5):
            return elementwise.mixed(b, value, b.grow(memory.load(b, value.form), b.dice.between(0, 1)))
        return dtypes.conform(b, b.grow(elementwise.mixed(b, value, memory.load(b, value.form))), value.form)


def loop(b: Builder, value: Term) -> Term | None:
    if b.depth >= configuration.MOST_DEPTH:
        return None
    value = dtypes.for_arithmetic(b, value)
    is_outer = (b.depth == 0 or (b.depth == 1 and b.dice.chance(0.1))) and b.uses("nested_loops")
    others = [
        elementwise.operand(b, value.form) for _ in range(b.dice.pick((1, 1, 2)) * b.uses("shuffled_yields"))
    ]

    def body(carried: list[Term]) -> list[Term]:
        latest = carried[0]
        b.frames[-1].data += carried
        if not is_outer or b.dice.chance(0.3):
            latest = _iteration(b, latest)
        for _ in range(b.dice.pick((1, 1, 1, 1, 2)) * is_outer):
            starts_afresh = b.dice.chance(0.4)
            inner = loop(b, b.constant(value.form, 0) if starts_afresh else latest) or latest
            latest = elementwise.mixed(b, latest, inner) if starts_afresh else inner
        if others and b.dice.chance(0.7):
            latest = elementwise.mixed(b, latest, carried[-1])
        if b.uses("stores_in_loops"):
            store_now_and_then(b, b.dice.pick((latest, latest, carried[-1])))
        yielded = [latest, *(b.dice.pick((latest, latest, value, *carried)) for _ in others)]
        return b.dice.shuffled(yielded) if b.dice.chance(0.3) else yielded

    result, *rest = loops.counted(b, [value, *others], body, is_outer=is_outer)
    b.traits.add("loops")
    for each in rest:
        if b.dice.chance(0.6):
            result = elementwise.mixed(b, result, each)
    return result


def while_loop(b: Builder, value: Term) -> Term | None:
    if b.depth >= configuration.MOST_DEPTH - 1:
        return None
    trips = 0 if b.uses("empty_ranges") else b.dice.pick(configuration.NESTED_TRIPS)
    tested, (count, current) = ([term(I32), term(value.form)] for _ in range(2))
    with b.inside(Frame()) as test:
        b.do("scf.condition", b.compare("slt", tested[0], b.parameter(trips)), *tested)
    with b.inside(Frame(position=Position(count, max(trips, 1)))) as body:
        b.do("scf.yield", b.apply("addi", count, 1), _iteration(b, current))
    regions = test.region(tested), body.region([count, current])
    return b.operation("scf.while", [b.constant(I32, 0), value], [I32, value.form], regions)[1]


def assume(b: Builder) -> None:
    """Says what is true of the scalar arguments. What is false is said on a path that is not taken."""

    def state(value: Term, predicate: str) -> None:
        b.do("llvm.intr.assume", b.compare(predicate, value, 0), op_bundle_sizes=array())

    scalars = [(each.value, each.number) for each in b.arguments if each.number is not None]
    for value, number in scalars:
        if not b.uses("assumptions"):
            continue
        if number > 0 or (number == 0 and b.dice.chance(0.2)):
            state(value, "sgt" if number and b.dice.chance(0.7) else "sge")
        else:
            b.traits.add("assumption_on_another_path")
            when(b, b.compare("ne", b.parameter(0), 0), partial(state, value, "sgt"))
