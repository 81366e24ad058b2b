"""The places at which a value is watched. Each becomes an operation of the module."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ttlit.devices.interpreter.table import Compute, means
from ttlit.devices.interpreter.table import Site as Interpreted
from ttlit.ir.effects import Effect, declared
from ttlit.ir.flow import Flow
from ttlit.ir.model import Block, Module, Operation, Value
from ttlit.ir.types import Type

PROBE = "watch.probe"
_MOST_CTAS = 8  # each has a word of a barrier
COMBINING = ("tt.reduce", "tt.scan", "tt.map_elementwise")  # whose regions see single elements


@means(PROBE, ignoring="site")
def _probe(_: Interpreted) -> Compute:
    return lambda *_: ()


@dataclass(frozen=True, eq=False)
class Site:
    value: Value
    operation: Operation  # that gives it, as a result or as the argument of a block
    reader: Operation | None = None  # set for a memdesc, whose contents are watched as this reads them


def walk(function: Operation) -> Iterator[Operation]:
    """Less what is inside combiners."""
    yield function
    for block in () if function.name in COMBINING else function.blocks:
        for operation in block.operations:
            yield from walk(operation)


def holds_numbers(type_: Type) -> bool:
    is_plain = type_.is_tensor or type_ == type_.element
    return (
        is_plain
        and bool(type_.element.pointee or type_.element.bits in (1, 8, 16, 32, 64))
        and type_.text != "index"
    )


def tiles_of(operation: Operation) -> list[Value]:
    """Its operands in shared or tensor memory, less the barriers."""
    buffers = [value for value in operation.operands if value.type.kind == "!ttg.memdesc"]
    if not operation.name.startswith(("ttng.async_tma", "ttng.tc_gen5", "ttng.tmem_copy")):
        return buffers
    return [v for v in buffers if v.type.element.text != "i64" or math.prod(v.type.shape) > _MOST_CTAS]


def reads_memory(operation: Operation) -> bool:
    effect = declared(operation.name)
    return effect != Effect.ANYTHING and Effect.READS_LOCAL in effect


def destination(operation: Operation) -> Value | None:
    """The memdesc that it puts numbers into."""
    effect = declared(operation.name)
    if effect == Effect.ALLOCATES:
        return operation.results[0] if operation.operands else None
    if effect == Effect.ANYTHING or Effect.WRITES_LOCAL not in effect:
        return None
    return operation.operands[2] if "_mma" in operation.name else next(reversed(tiles_of(operation)), None)


def memory_sites(module: Module) -> list[Site]:
    makers = {result: operation for operation in walk(module.kernel) for result in operation.results}
    return [
        Site(tile, makers.get(tile, reader), reader)
        for reader in filter(reads_memory, walk(module.kernel))
        for tile in dict.fromkeys(tiles_of(reader))
        if tile is not destination(reader) or "_mma" in reader.name
    ]


def register_sites(module: Module, *, in_callees: bool = False) -> list[Site]:
    """Every value that is in registers and complete. Constants have no code of their own."""
    sites = []
    for operation in (
        each for each in walk(module.root if in_callees else module.kernel) if each.name != "arith.constant"
    ):
        # A tensor that a loop carries is seen where it is made.
        arguments = [a for block in operation.blocks for a in block.arguments if not a.type.is_tensor]
        values = [*([] if operation.name in COMBINING else arguments), *operation.results]
        sites += [Site(value, operation) for value in values if holds_numbers(value.type)]
    unreadable = in_flight(module)
    return [site for site in sites if site.value not in unreadable]


def in_flight(module: Module) -> set[Value]:
    """The products that the tensor cores may still be making. The wait that ends that gives them again."""

    def onwards(user: Operation, value: Value) -> Sequence[Value]:
        if user.name == "ttng.warp_group_dot_wait" and user.attribute("pendings"):
            return [user.results[user.operands.index(value)]]
        return user.results if user.name == "arith.select" else ()

    flow = Flow(module)
    dots = (
        each for each in flow.operations if each.name == "ttng.warp_group_dot" and each.attribute("isAsync")
    )
    return flow.reach((dot.results[0] for dot in dots), onwards)


def instrumented(module: Module, sites: Sequence[Site]) -> Module:
    """With a `PROBE` for each site, which has its index."""
    numbers = {site.value: number for number, site in enumerate(sites) if not site.reader}
    before, after = (defaultdict[int, list[Operation]](list) for _ in range(2))

    def probe(value: Value, number: int) -> Operation:
        return Operation(PROBE, (value,), (), {"site": f"{number} : i32"})

    def probes(values: Sequence[Value]) -> list[Operation]:
        return [probe(value, numbers[value]) for value in values if value in numbers]

    for number, site in enumerate(sites):
        if site.reader:
            # After its reader, the barriers that the compiler adds for that one have been passed.
            # But a tcgen05 MMA changes its accumulator, and may hand its operands back to their producer.
            side = before if "gen5_mma" in site.reader.name else after
            side[site.reader.id].append(probe(site.value, number))

    def changed(block: Block) -> Block:
        operations = probes(block.arguments)
        for each in block.operations:
            operations += [
                *before[each.id],
                each.with_blocks(changed),
                *after[each.id],
                *probes(each.results),
            ]
        return replace(block, operations=tuple(operations))

    root = module.root.with_blocks(changed)
    # A thread's place in its log is in the kernel's registers, so a callee with probes must be inlined.
    inlined = {
        each.id: [replace(each, attributes={**each.attributes, "noinline": "false"})]
        for each in Module(root).functions
        if any(inner.name == PROBE for inner in each.walk())
    }
    return Module(root.spliced(inlined))
