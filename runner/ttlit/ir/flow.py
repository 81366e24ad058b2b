"""A module as a graph of values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ttlit.ir.effects import Effect, declared
from ttlit.ir.model import Module, Operation, Value

_RETURNS = ("scf.yield", "ttg.warp_yield", "tt.reduce.return", "tt.scan.return", "tt.map_elementwise.return")
_STRUCTURE = (
    *("scf.for", "scf.while", "scf.if", "scf.condition", "cf.br", "cf.cond_br", "tt.call", "tt.return"),
    *("tt.func", "ttg.warp_specialize", "ttg.warp_specialize.partitions", *_RETURNS),
)


class Flow:
    """Control flow is reduced to edges between values. `operations` holds everything else."""

    def __init__(self, module: Module) -> None:
        everything = list(module.root.walk())
        self.parameters = module.kernel.blocks[0].arguments
        self.operations = [each for each in everything if each.name not in _STRUCTURE]
        self.users: dict[Value, list[Operation]] = {}
        for operation in self.operations:
            for value in operation.operands:
                self.users.setdefault(value, []).append(operation)

        self._module, self._calls = module, [each for each in everything if each.name == "tt.call"]
        self._edges: dict[Value, set[Value]] = defaultdict(set)
        for owner in everything:
            for region in owner.regions:
                arguments = {block.label: block.arguments for block in region}
                for operation in (each for block in region for each in block.operations):
                    self._connect(operation, owner)
                    for label, values in operation.branches():
                        self._pass_on(values, arguments[label])

    def _pass_on(self, values: Sequence[Value], *receivers: Sequence[Value]) -> None:
        """Pairs from the right, because bounds, conditions and induction variables come first."""
        for each in receivers:
            for value, receiver in zip(reversed(values), reversed(each), strict=False):
                self._edges[value].add(receiver)

    def _connect(self, operation: Operation, owner: Operation) -> None:
        name, operands = operation.name, operation.operands
        if name == "scf.for":
            self._pass_on(operands, operation.blocks[0].arguments[1:], operation.results)
        elif name == "scf.while":
            self._pass_on(operands, operation.blocks[0].arguments)
        elif name == "tt.call" and (callee := self._module.function(operation.attribute("callee"))):
            self._pass_on(operands, callee.blocks[0].arguments)
        elif name == "ttg.warp_specialize.partitions":  # which of the two has the operands varies by release
            self._pass_on(operands or owner.operands, *(region[0].arguments for region in operation.regions))
        elif name == "scf.condition":
            self._pass_on(operands, owner.regions[1][0].arguments, owner.results)
        elif name in _RETURNS:
            self._pass_on(
                operands, owner.blocks[0].arguments if owner.name in ("scf.for", "scf.while") else ()
            )
            self._pass_on(operands, () if owner.name == "scf.while" else owner.results)
        elif name == "tt.return":
            symbol = owner.attribute("sym_name")
            self._pass_on(
                operands, *(call.results for call in self._calls if call.attribute("callee") == symbol)
            )

    def reach(
        self, sources: Iterable[Value], step: Callable[[Operation, Value], Iterable[Value]]
    ) -> set[Value]:
        """The values that `sources` flow into. `step` says where an operation takes one of its operands."""
        reached: set[Value] = set()
        pending = list(sources)
        while pending:
            value = pending.pop()
            if value not in reached:
                reached.add(value)
                pending += self._edges.get(value, ())
                pending += [each for user in self.users.get(value, ()) for each in step(user, value)]
        return reached

    def sources(self, values: Iterable[Value]) -> set[Value]:
        """Those values, and all that control flow alone can hand on as one of them."""
        found, size = set(values), 0
        while len(found) > size:
            size = len(found)
            found |= {value for value, receivers in self._edges.items() if not found.isdisjoint(receivers)}
        return found

    def is_used(self, value: Value) -> bool:
        return value in self.users or bool(self._edges.get(value))


def views_of(flow: Flow, buffer: Value) -> set[Value]:
    """The memdescs that reach the same allocation, itself included."""

    def viewed(user: Operation, _: Value) -> Iterable[Value]:
        return user.results if declared(user.name) == Effect.NONE else ()

    return flow.reach([buffer], viewed)
