"""A candidate: a header and a module that are edited together."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

from ttlit.ir.effects import Effect, effects
from ttlit.ir.model import Module, Operation, Value
from ttlit.triage.reduce import loops
from ttlit.triage.reduce.header import Header
from ttlit.triage.reduce.retyping import values_in

DEFAULT_WARPS, DEFAULT_STAGES = 4, 3  # Triton's


@dataclass(frozen=True)
class Draft:
    header: Header
    module: Module

    @property
    def operations(self) -> int:
        return len(self.module.body())

    @property
    def parameters(self) -> tuple[Value, ...]:
        return self.module.kernel.blocks[0].arguments

    @property
    def has_layouts(self) -> bool:
        return "ttg.num-warps" in self.module.root.attributes

    @property
    def warps(self) -> int:
        return int(self.module.root.attribute("ttg.num-warps", self.header.count("num_warps", DEFAULT_WARPS)))

    @property
    def stages(self) -> int:
        """0 where there is nothing left to pipeline."""
        is_pipelined = not self.has_layouts and any(op.name == "scf.for" for op in self.module.body())
        return self.header.count("num_stages", DEFAULT_STAGES) if is_pipelined else 0

    @property
    def largest_tensor(self) -> int:
        return max((math.prod(value.type.shape) for value in values_in(self.module)), default=1)

    def parameter_groups(self) -> list[tuple[Value, ...]]:
        """The parameters that each of the header's arguments fills. A descriptor may fill its extents too."""
        parameters, count = self.parameters, len(self.header.arguments)
        if count in (0, len(parameters)):
            return [(parameter,) for parameter in parameters]
        groups, start = [], 0
        while start < len(parameters):
            first = parameters[start].type
            groups.append(
                parameters[start : start + 1 + (2 * len(first.shape) if first.is_descriptor else 0)]
            )
            start += len(groups[-1])
        return groups if len(groups) == count else []

    def size(self) -> tuple[int, ...]:
        """Every step must lower this, so the search ends."""
        everything = list(self.module.root.walk())
        blocks = [block for operation in everything for block in operation.blocks]
        return (
            self.operations,
            len(everything),
            sum(len(operation.operands) for operation in everything),
            len(self.module.root.used_values()),
            sum(1 + len(block.arguments) for block in blocks),
            sum(len(operation.attributes) for operation in everything),
            sum(definition.role == "OUTPUT" for definition in self.header.definitions),
            sum(math.prod(value.type.shape) for value in values_in(self.module)),
            self.warps,
            self.stages + sum(operation.attribute(loops.STAGES, 0) for operation in everything),
            sum(map(len, loops.constant_indices(self.module).values())),
            *self.header.size(),
        )

    def likeness(self, *, live_only: bool) -> Hashable:
        """The same for drafts that differ only in names and in where constants stand, so one run judges all.

        `live_only` also overlooks what is computed and never used.
        """
        root = _without_dead(self.module) if live_only else self.module.root
        given = tuple(reference for reference in self.header.references if not reference.derived)
        return replace(self.header, references=given), _outline(root)


def _outline(root: Operation) -> Hashable:
    constants = {op.results[0]: op.properties["value"] for op in root.walk() if op.name == "arith.constant"}
    numbers: dict[Value, int] = {}

    def named(values: tuple[Value, ...]) -> Hashable:
        return tuple(constants.get(v) or (numbers.setdefault(v, len(numbers)), v.type.text) for v in values)

    def outlined(op: Operation) -> Hashable:
        regions = tuple(
            tuple(
                (
                    named(block.arguments),
                    *(outlined(each) for each in block.operations if each.name != "arith.constant"),
                )
                for block in region
            )
            for region in op.regions
        )
        fields = (*op.properties.items(), *op.attributes.items(), *op.successors)
        return op.name, named(op.operands), named(op.results), fields, regions

    return outlined(root)


def _without_dead(module: Module) -> Operation:
    while True:
        used = module.root.used_values()
        dead = [
            op.id
            for op in module.body()
            if not used.intersection(op.results) and effects(op) in Effect.READS_GLOBAL
        ]
        if not dead:
            return module.root
        module = Module(module.root.spliced(dict.fromkeys(dead, ())))
