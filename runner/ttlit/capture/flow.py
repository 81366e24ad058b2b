"""A module as a graph of values, read through Triton's own parser."""

from __future__ import annotations

import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

_RETURNS = ("scf.yield", "ttg.warp_yield", "tt.reduce.return", "tt.scan.return", "tt.map_elementwise.return")
_STRUCTURE = (
    *("scf.for", "scf.while", "scf.if", "scf.condition", "cf.br", "cf.cond_br", "tt.call", "tt.return"),
    *("tt.func", "ttg.warp_specialize", "ttg.warp_specialize.partitions", *_RETURNS),
)


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    operands: tuple[int, ...]
    results: tuple[int, ...]
    regions: tuple[int, ...]
    parent: int | None  # the region that holds it
    symbol: str | None  # that it defines or calls


class Flow:
    """Control flow is reduced to edges between values. `operations` holds everything else."""

    def __init__(self, module: Any) -> None:
        self.types: dict[int, str] = {}
        self._blocks: dict[int, dict[int, tuple[int, ...]]] = defaultdict(dict)
        self._edges: dict[int, set[int]] = defaultdict(set)
        everything: list[Operation] = []
        module.walk(lambda operation: everything.append(self._read(operation)))

        self._owners = {region: operation for operation in everything for region in operation.regions}
        self._functions = {each.symbol: each for each in everything if each.name == "tt.func"}
        self._calls = [each for each in everything if each.name == "tt.call"]
        self.parameters = self._arguments(self._functions[module.get_entry_func_name()].regions[0])
        self.operations = [each for each in everything if each.name not in _STRUCTURE]
        for operation in everything:
            self._connect(operation)

    def _values(self, get: Callable[[int], Any], count: int) -> tuple[int, ...]:
        values = [get(index) for index in range(count)]
        self.types |= {value.id(): str(value.get_type()) for value in values if value.id() not in self.types}
        return tuple(value.id() for value in values)

    def _read(self, operation: Any) -> Operation:
        name, block = operation.get_name(), operation.get_block()
        parent = block.get_parent().id() if block else None
        if parent is not None and block.id() not in self._blocks[parent]:
            self._blocks[parent][block.id()] = self._values(block.get_argument, block.get_num_arguments())
        symbol = operation.get_flat_symbol_ref_attr("callee") if name == "tt.call" else None
        return Operation(
            name,
            self._values(operation.get_operand, operation.get_num_operands()),
            self._values(operation.get_result, operation.get_num_results()),
            tuple(operation.get_region(index).id() for index in range(operation.get_num_regions())),
            parent,
            operation.get_str_attr("sym_name") if name == "tt.func" else symbol,
        )

    def _arguments(self, region: int) -> tuple[int, ...]:
        return next(iter(self._blocks[region].values()), ())

    def _pass_on(self, values: Sequence[int], *receivers: Sequence[int]) -> None:
        """Pairs from the right, because bounds, conditions and induction variables come first."""
        for each in receivers:
            for value, receiver in zip(reversed(values), reversed(each), strict=False):
                self._edges[value].add(receiver)

    def _connect(self, operation: Operation) -> None:
        name, operands = operation.name, operation.operands
        owner = self._owners.get(operation.parent) if operation.parent is not None else None
        if name == "scf.for":
            self._pass_on(operands, self._arguments(operation.regions[0])[1:], operation.results)
        elif name == "scf.while":
            self._pass_on(operands, self._arguments(operation.regions[0]))
        elif name == "tt.call":
            self._pass_on(operands, self._arguments(self._functions[operation.symbol].regions[0]))
        elif owner is None:
            return
        elif name == "ttg.warp_specialize.partitions":  # which of the two has the operands varies by release
            self._pass_on(operands or owner.operands, *map(self._arguments, operation.regions))
        elif name == "scf.condition":
            self._pass_on(operands, self._arguments(owner.regions[1]), owner.results)
        elif name in _RETURNS:
            is_loop = owner.name in ("scf.for", "scf.while")
            self._pass_on(operands, self._arguments(owner.regions[0]) if is_loop else ())
            self._pass_on(operands, () if owner.name == "scf.while" else owner.results)
        elif name == "tt.return":
            self._pass_on(operands, *(call.results for call in self._calls if call.symbol == owner.symbol))
        elif name in ("cf.br", "cf.cond_br") and operation.parent is not None:
            # The bindings do not tell a branch's targets, so any later block may get any value of its type.
            later = [value for block in list(self._blocks[operation.parent].values())[1:] for value in block]
            for value in operands:
                self._edges[value] |= {each for each in later if self.types[each] == self.types[value]}

    def reach(self, sources: Iterable[int], step: Callable[[Operation, int], Iterable[int]]) -> set[int]:
        """The values that `sources` flow into. `step` says where an operation takes one of its operands."""
        reached: set[int] = set()
        pending = list(sources)
        while pending:
            value = pending.pop()
            if value not in reached:
                reached.add(value)
                pending += self._edges.get(value, ())
                pending += [each for user in self.users.get(value, ()) for each in step(user, value)]
        return reached

    @functools.cached_property
    def users(self) -> dict[int, list[Operation]]:
        users = defaultdict(list)
        for operation in self.operations:
            for value in operation.operands:
                users[value].append(operation)
        return dict(users)

    def is_used(self, value: int) -> bool:
        return value in self.users or bool(self._edges.get(value))


def read_flow(text: str, backend: Any) -> Flow | None:
    """None if Triton cannot read back what it printed."""
    from triton._C.libtriton import ir

    from ttlit.compiler.inside.contexts import new_context

    context = new_context(backend)
    with tempfile.NamedTemporaryFile("w", suffix=".mlir", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        try:
            module = ir.parse_mlir_module(file.name, context)
        except RuntimeError:
            return None
    flow = Flow(module)
    del module  # before its context
    return flow
