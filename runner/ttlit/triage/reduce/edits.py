"""The ways to make a module smaller. An edit only has to be likely to verify: Triton is the judge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ttlit.ir.effects import is_removable
from ttlit.ir.model import Module, Operation, Value, constant
from ttlit.triage.reduce import control_flow

# An edit names its operation by id, so it still applies after others have. None: it no longer does.
Edit = Callable[[Module], Module | None]

_NEAREST = 3
_LEAST_FOR_CHUNKS = 40
# How many operands these need. The rest are a mask, and what a masked lane reads.
_UNMASKED = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}


def edits(module: Module, *, thorough: bool) -> Iterator[tuple[str, Edit]]:
    """Each with its name, and the boldest first. `thorough` adds those that seldom help, or help little."""
    body = module.body()
    if not thorough and len(body) >= _LEAST_FOR_CHUNKS:
        used = module.root.used_values()
        effects = [op.id for op in body if not used.intersection(op.results)]
        size = len(effects) // 2
        while size > max(1, len(effects) // 16):
            starts = reversed(range(0, len(effects), size))
            for at in starts:
                yield "remove-many", partial(_swept, partial(_remove, effects[at : at + size]))
            size //= 2

    # Users before what they use, and a loop before its body, so that one success spares many tries.
    for operation in _backwards(module.root, {op.id for op in body} | {op.id for op in module.functions}):
        yield from ((name, partial(_swept, edit)) for name, edit in _edits_of(operation, thorough))
        if thorough:  # the failure may need an operation that nothing uses
            yield "remove-alone", partial(_remove, [operation.id])
    for operation in module.root.walk() if thorough else ():
        for side in range(len(operation.successors) if len(operation.successors) == 2 else 0):
            yield (
                "take-branch",
                partial(_swept, _rewriting(operation, partial(control_flow.take_branch, side))),
            )
        if operation.name == "cf.br":
            yield "join-blocks", control_flow.tidy_blocks
        for key in operation.attributes if operation is not module.root else ():
            yield "drop-attribute", _rewriting(operation, partial(_without_attribute, key))


def _backwards(holder: Operation, chosen: set[int]) -> Iterator[Operation]:
    for block in reversed(holder.blocks):
        for operation in reversed(block.operations):
            if operation.id in chosen:
                yield operation
                yield from _backwards(operation, chosen)


def _edits_of(operation: Operation, thorough: bool) -> Iterator[tuple[str, Edit]]:
    yield "remove", partial(_remove, [operation.id])
    if operation.name == "tt.func":
        return
    if len(operation.results) == 1:
        alike = [
            n for n, operand in enumerate(operation.operands) if operand.type == operation.results[0].type
        ]
        for index in alike[:_NEAREST]:
            yield "forward-operand", partial(_forward_operand, operation.id, index)
    for index in range(len(operation.regions)):
        yield "unwrap-region", _rewriting(operation, partial(control_flow.unwrap, index))
    for result in operation.results if operation.name in ("scf.for", "scf.if") else ():
        yield "drop-result", _rewriting(operation, partial(control_flow.drop_result, result))
    if operation.name == "scf.if":
        yield "drop-else", _rewriting(operation, control_flow.drop_else)
    if operation.name in _UNMASKED:
        yield "drop-mask", _rewriting(operation, _unmasked)
    if thorough and operation.results:
        yield from (("use-earlier", partial(_use_earlier, operation.id, rank)) for rank in range(_NEAREST))
        if operation.name != "arith.constant":
            yield "replace-by-one", partial(_remove, [operation.id], number=1)
    if thorough and operation.name == "scf.for":
        yield "freeze-index", partial(_freeze, operation.blocks[0].arguments[0], operation.id)


def _rewriting(operation: Operation, rewrite: Callable[[Operation], control_flow.Rewritten | None]) -> Edit:
    def edit(module: Module) -> Module | None:
        current = _find(module, operation.id)
        rewritten = rewrite(current) if current else None
        if rewritten is None:
            return None
        operations, values = rewritten
        root = module.root.spliced({operation.id: operations}).substituted(values)
        changed = replace(module, root=root)
        return (control_flow.tidy_blocks(changed) or changed) if operation.successors else changed

    return edit


def _find(module: Module, identity: int) -> Operation | None:
    return next((operation for operation in module.root.walk() if operation.id == identity), None)


def _swept(edit: Edit, module: Module) -> Module | None:
    """After the edit, also removes what only the edited operations had used."""
    changed, used_before = edit(module), module.root.used_values()
    while changed:
        used = changed.root.used_values()
        dead = [
            op
            for op in changed.body()
            if used_before.intersection(op.results) and not used.intersection(op.results) and is_removable(op)
        ]
        if not dead:
            break
        changed = replace(changed, root=changed.root.spliced({op.id: () for op in dead}))
    return changed


def _remove(identities: Sequence[int], module: Module, number: int = 0) -> Module | None:
    """Removes operations. A result that is still used becomes a constant, or the like."""
    gone = [op for op in module.root.walk() if op.id in identities]
    if not gone or module.kernel.id in identities:
        return None
    used = module.root.spliced({op.id: () for op in gone}).used_values()
    replacements: dict[int, list[Operation]] = {op.id: [] for op in gone}
    values = {}
    for operation in gone:
        for result in (result for result in operation.results if result in used):
            earlier = _visible(module.root, operation.id) or []
            stand_in = _stand_in(result, number, earlier) if operation.name != "arith.constant" else None
            if stand_in is None:
                return None
            replacements[operation.id] += stand_in[0]
            values[result] = stand_in[1]
    return replace(module, root=module.root.spliced(replacements).substituted(values))


def _stand_in(result: Value, number: int, earlier: Sequence[Value]) -> tuple[list[Operation], Value] | None:
    if made := constant(result.type, number):
        return [made], made.results[0]
    element = result.type.element if result.type.is_tensor else result.type
    source = next((value for value in earlier if value.type == element), None)
    if source is None or number:
        return None
    if element == result.type:
        return [], source
    splat = Operation("tt.splat", (source,), (Value(result.type, result.name),))
    return [splat], splat.results[0]


def _visible(holder: Operation, identity: int) -> list[Value] | None:
    """The values that the operation could use, from the outermost on. None if it is not in `holder`."""
    for region in holder.regions:
        entry: list[Value] = []
        for block in region:
            values = [*entry, *block.arguments]
            for operation in block.operations:
                inner = [] if operation.id == identity else _visible(operation, identity)
                if inner is not None:
                    return values + inner
                values += operation.results
            entry = entry or values
    return None


def _forward_operand(identity: int, index: int, module: Module) -> Module | None:
    operation = _find(module, identity)
    if not operation or len(operation.results) != 1 or index >= len(operation.operands):
        return None
    return _replaced(module, operation, [operation.operands[index]])


def _use_earlier(identity: int, rank: int, module: Module) -> Module | None:
    operation, earlier = _find(module, identity), (_visible(module.root, identity) or [])[::-1]
    if not operation:
        return None
    if operation.name == "arith.constant":  # an argument in its place would be shorter, but harder to read
        constants = {op.results[0]: op.properties for op in module.body() if op.name == operation.name}
        earlier = [value for value in earlier if value in constants]
        earlier.sort(key=lambda value: constants[value] != operation.properties)
    choices = [[value for value in earlier if value.type == result.type] for result in operation.results]
    if any(len(values) <= rank for values in choices):
        return None
    return _replaced(module, operation, [values[rank] for values in choices])


def _replaced(module: Module, operation: Operation, values: Sequence[Value]) -> Module:
    root = module.root.spliced({operation.id: ()})
    return replace(module, root=root.substituted(dict(zip(operation.results, values, strict=True))))


def _freeze(counter: Value, loop: int, module: Module) -> Module | None:
    """Uses a loop's first index throughout."""
    operation = _find(module, loop)
    if not operation or counter not in module.root.used_values():
        return None
    return replace(module, root=module.root.substituted({counter: operation.operands[0]}))


def _unmasked(operation: Operation) -> control_flow.Rewritten | None:
    needed = _UNMASKED[operation.name]
    if len(operation.operands) <= needed:
        return None
    sizes = len(operation.operand_groups())
    segments = ", ".join("1" if index < needed else "0" for index in range(sizes))
    shorter = replace(operation, operands=operation.operands[:needed])
    return [shorter.with_property("operandSegmentSizes", f"array<i32: {segments}>")], {}


def _without_attribute(key: str, operation: Operation) -> control_flow.Rewritten | None:
    kept = {other: text for other, text in operation.attributes.items() if other != key}
    return ([replace(operation, attributes=kept)], {}) if kept != operation.attributes else None
