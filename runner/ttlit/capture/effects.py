"""Which parameters a kernel can read and write through. An operation that is not known may do both."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ttlit.ir.effects import Effect, declared
from ttlit.ir.flow import Flow
from ttlit.ir.model import Operation, Value


@dataclass(frozen=True)
class Effects:
    reads: frozenset[int]  # positions among the kernel's parameters
    writes: frozenset[int]
    follows_raw_addresses: bool = False  # which it loads, or is given as numbers


def _is_address(value: Value) -> bool:
    return bool(value.type.element.pointee) or "tensordesc" in value.type.kind


def _only(access: Effect, operation: Operation) -> bool:
    return declared(operation.name) & Effect.GLOBAL == access


def _stored_through(store: Operation) -> Value:
    return store.operands[1 if store.name.endswith(".buffer_store") else 0]


def _carries(operation: Operation, value: Value) -> Iterable[Value]:
    if operation.name == "ttng.tensormap_create":  # its first operand becomes a descriptor of its second
        return operation.operands[:1]
    effect = declared(operation.name)
    gives_data = effect != Effect.ANYTHING and Effect.READS_GLOBAL in effect
    return () if gives_data or operation.name == "arith.cmpi" else operation.results


def effects_of(flow: Flow | None, parameter_count: int) -> Effects:
    everything = frozenset(range(parameter_count))
    if flow is None:
        return Effects(everything, everything)
    reads, writes, derived = set(), set(), set()
    for position, parameter in enumerate(flow.parameters):
        if not _is_address(parameter):
            continue
        for value in flow.reach([parameter], _carries):
            derived.add(value)
            for user in flow.users.get(value, ()):
                if user.name == "ttng.tensormap_create" and value == user.operands[0]:
                    writes.add(position)
                if declared(user.name) in Effect.ANNOUNCES and not user.regions:
                    continue
                if not _only(Effect.WRITES_GLOBAL, user) or value != _stored_through(user):
                    reads.add(position)
                if not _only(Effect.READS_GLOBAL, user):
                    writes.add(position)
    for operation in flow.operations:
        is_made_up = operation.name == "tt.int_to_ptr" and operation.operands[0] not in derived
        is_loaded = _only(Effect.READS_GLOBAL, operation) and any(map(_is_address, operation.results))
        if is_made_up or is_loaded:
            return Effects(everything, everything, follows_raw_addresses=True)
    return Effects(frozenset(reads), frozenset(writes))
