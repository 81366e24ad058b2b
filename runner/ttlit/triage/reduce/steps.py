"""The named steps that take operations, parameters and lines of the header out of a draft."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ttlit.ir import scanner
from ttlit.ir.model import Value
from ttlit.triage.reduce.draft import Draft
from ttlit.triage.reduce.edits import Edit, edits
from ttlit.triage.reduce.header import HeaderEdit, header_edits

Change = Callable[[Draft], Draft | None]  # None: it does not apply, or no longer does


@dataclass(frozen=True)
class Step:
    name: str
    apply: Change


ONE_PROGRAM = Step(
    "one-program", lambda draft: replace(draft, header=replace(draft.header, grid="").pruned())
)


def removals(draft: Draft, plainer: Mapping[str, tuple[str, ...]], *, thorough: bool) -> Iterator[Step]:
    yield from (Step(name, on_module(edit)) for name, edit in edits(draft.module, thorough=thorough))
    for parameter in (None, *reversed(draft.parameters)):
        yield Step("drop-parameter", partial(_without_parameters, parameter))
    yield ONE_PROGRAM
    yield from (Step(name, partial(_on_header, edit)) for name, edit in header_edits(draft.header, plainer))
    for output in (each for each in draft.header.arguments if each.role == "OUTPUT"):
        yield Step("unchecked-output", partial(_as_scratch, output.name))


def on_module(edit: Edit) -> Change:
    def change(draft: Draft) -> Draft | None:
        module = edit(draft.module)
        return replace(draft, module=module) if module else None

    return change


def _on_header(edit: HeaderEdit, draft: Draft) -> Draft:
    return replace(draft, header=edit(draft.header))


def _as_scratch(name: str, draft: Draft) -> Draft | None:
    outputs = [definition.name for definition in draft.header.definitions if definition.role == "OUTPUT"]
    if name not in outputs or len(outputs) == 1:  # a launch that compares nothing is refused
        return None
    return replace(draft, header=draft.header.with_definition(name, role="SCRATCH"))


def _without_parameters(chosen: Value | None, draft: Draft) -> Draft | None:
    """Drops the chosen parameter, or else all, where unused. Their arguments stay as LET while needed."""
    used, header, gone = draft.module.root.used_values(), draft.header, set[Value]()
    for index, group in enumerate(draft.parameter_groups()):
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
