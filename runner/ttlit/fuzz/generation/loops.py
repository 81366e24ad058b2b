"""Counted loops with random bounds, attributes and carried values, around a body that the caller builds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ttlit.fuzz.generation import configuration, memory
from ttlit.fuzz.generation.builder import Builder, Frame, Position, Property
from ttlit.fuzz.generation.forms import I32, Term, term

Body = Callable[[list[Term]], Sequence[Term]]
_UNIT = ""


def _bounds(b: Builder, is_outer: bool) -> tuple[list[Term], int, int]:
    """The first index, the end and the step; then limits on the trips and on the end."""
    enclosing = b.positions()[1:]
    trips = b.dice.pick(configuration.NESTED_TRIPS if enclosing or is_outer else configuration.TRIPS)
    if enclosing and b.uses("dependent_bounds"):
        outer, more = enclosing[-1], b.dice.between(0, 1)
        end = outer.count - 1 + more
        return [b.constant(I32, 0), b.apply("addi", outer.value, more), b.constant(I32, 1)], end, end
    if not enclosing and b.programs > 1 and b.uses("persistent_loops"):
        end = trips * b.programs - b.dice.between(0, b.programs - 1)
        return [b.program, b.parameter(end), b.constant(I32, b.programs)], trips, end
    first, step = b.dice.pick((0, 0, 0, 0, 1, 2)), b.dice.pick((1, 1, 1, 1, 2))
    end = first + trips * step - b.dice.between(0, step - 1)
    if not b.uses("run_time_bounds"):
        return [b.constant(I32, each) for each in (first, end, step)], trips, end
    if not is_outer and b.uses("empty_ranges"):
        end = first - b.dice.pick((0, 0, 0, 1))
    return [b.number(first, 0.15), b.parameter(end), b.number(step, 0.1)], trips, end


def _attributes(b: Builder, is_outer: bool) -> dict[str, Property]:
    attributes: dict[str, Property] = {}
    if is_outer and b.uses("flatten"):
        attributes["tt.flatten"] = _UNIT
    if b.uses("loop_stages"):
        attributes["tt.num_stages"] = b.dice.pick(configuration.STAGES)
    if not is_outer and b.uses("unrolling"):
        attributes["tt.loop_unroll_factor"] = b.dice.pick(configuration.UNROLL_FACTORS)
    return attributes


def counted(
    b: Builder,
    firsts: Sequence[Term],
    body: Body,
    *,
    is_outer: bool = False,
    attributes: Mapping[str, Property] | None = None,
) -> list[Term]:
    """An `is_outer` loop is one whose body has another."""
    (bounds, trips, end), index = _bounds(b, is_outer), term(I32)
    frame = Frame(position=Position(index, max(end, 1)), trips=trips)
    has_counter = b.uses("carried_scalars")
    with b.inside(frame):
        if has_counter:  # which then takes the index's place in addresses
            counter = term(I32)
            frame.position = Position(counter, max(trips, 1))
            frame.carried.append((b.constant(I32, 0), counter, b.apply("addi", counter, 1)))
        currents = [term(first.form) for first in firsts]
        carried = [*zip(firsts, currents, body(currents), strict=True), *frame.carried]
        b.do("scf.yield", *(following for _, _, following in carried))
    operands, forms = [*bounds, *(each[0] for each in carried)], [each[0].form for each in carried]
    region = frame.region([index, *(current for _, current, _ in carried)])
    results = b.operation(
        "scf.for", operands, forms, [region], {**_attributes(b, is_outer), **(attributes or {})}
    )
    if has_counter and b.dice.chance(0.3):
        memory.store(b, results[len(firsts)])
    return results[: len(firsts)]
