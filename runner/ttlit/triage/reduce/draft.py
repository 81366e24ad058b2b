"""A candidate: a header and a module that are edited together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ttlit.ir import scanner
from ttlit.ir.model import Module, Value
from ttlit.triage.reduce.edits import Edit, edits
from ttlit.triage.reduce.header import Header, HeaderEdit, header_edits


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
            *self.header.size(),
        )


Step = Callable[[Draft], Draft | None]


def steps(draft: Draft, plainer: Mapping[str, tuple[str, ...]], *, thorough: bool) -> Iterator[Step]:
    on_header = [partial(_on_header, edit) for edit in header_edits(draft.header, plainer)]
    yield from on_header[:1]  # the grid, which most of an emulated launch's time goes with
    yield from (partial(_on_module, edit) for edit in edits(draft.module, thorough=thorough))
    yield partial(_without_parameters, None)
    yield from (partial(_without_parameters, parameter) for parameter in reversed(draft.parameters))
    yield from on_header[1:]
    yield from (partial(_as_scratch, d.name) for d in draft.header.arguments if d.role == "OUTPUT")


def _on_module(edit: Edit, draft: Draft) -> Draft | None:
    module = edit(draft.module)
    return replace(draft, module=module) if module else None


def _on_header(edit: HeaderEdit, draft: Draft) -> Draft:
    return replace(draft, header=edit(draft.header))


def _as_scratch(name: str, draft: Draft) -> Draft | None:
    if not any(d.name == name and d.role == "OUTPUT" for d in draft.header.definitions):
        return None
    return replace(draft, header=draft.header.with_definition(name, role="SCRATCH"))


def _groups(draft: Draft) -> list[tuple[Value, ...]]:
    """The parameters that each of the header's arguments fills. A descriptor may fill its extents too."""
    parameters, count = draft.parameters, len(draft.header.arguments)
    if count in (0, len(parameters)):
        return [(parameter,) for parameter in parameters]
    groups, start = [], 0
    while start < len(parameters):
        first = parameters[start].type
        groups.append(parameters[start : start + 1 + (2 * len(first.shape) if first.is_descriptor else 0)])
        start += len(groups[-1])
    return groups if len(groups) == count else []


def _without_parameters(chosen: Value | None, draft: Draft) -> Draft | None:
    """Drops the chosen parameter, or else all, where unused. Their arguments stay as LET while needed."""
    used, header, gone = draft.module.root.used_values(), draft.header, set[Value]()
    for index, group in enumerate(_groups(draft)):
        if chosen in (None, group[0]) and not used.intersection(group):
            gone.update(group)
            if draft.header.arguments:
                header = header.with_definition(draft.header.arguments[index].name, role="LET")
    if not gone:
        return None
    kernel, kept = draft.module.kernel, [parameter not in gone for parameter in draft.parameters]
    entry = replace(kernel.blocks[0], arguments=tuple(p for p in draft.parameters if p not in gone))
    results = kernel.properties["function_type"].rpartition(") -> ")[2]
    listed = scanner.split_commas(kernel.properties.get("arg_attrs", "[]")[1:-1])
    shorter = (
        replace(kernel, regions=((entry, *kernel.blocks[1:]),))
        .with_property("function_type", f"({', '.join(p.type.text for p in entry.arguments)}) -> {results}")
        .with_property(
            "arg_attrs", f"[{', '.join(a for a, keep in zip(listed, kept, strict=False) if keep)}]"
        )
    )
    return Draft(header, replace(draft.module, root=draft.module.root.spliced({kernel.id: [shorter]})))
