"""Which parameters a kernel can read and write through. An operation that is not known may do both."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ttlit.capture.flow import Flow, Operation


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LOADS = _names("""
    tt.load tt.descriptor_load tt.descriptor_gather ttg.async_copy_global_to_local
    ttng.async_tma_copy_global_to_local ttng.async_tma_gather
""")
_STORES = _names("""
    tt.store tt.descriptor_store tt.descriptor_scatter ttng.async_tma_copy_local_to_global
    ttng.async_tma_scatter
""")
_UPDATES = _names("tt.atomic_rmw tt.atomic_cas tt.descriptor_reduce ttng.async_tma_reduce")
_TOUCH_NOTHING = _names("""
    tt.addptr tt.advance tt.assert tt.bitcast tt.broadcast tt.cat tt.expand_dims tt.gather tt.int_to_ptr
    tt.join tt.make_tensor_descriptor tt.make_tensor_ptr tt.print tt.ptr_to_int tt.reshape tt.splat tt.split
    tt.trans tt.unsplat ttg.convert_layout gluon.set_auto_layout llvm.intr.assume ttng.tensormap_create
    ttng.tensormap_fenceproxy_acquire ttng.reinterpret_tensor_descriptor
""")


@dataclass(frozen=True)
class Effects:
    reads: frozenset[int]  # positions among the kernel's parameters
    writes: frozenset[int]
    follows_raw_addresses: bool = False  # which it loads, or is given as numbers


def _is_address(kind: str) -> bool:
    return "!tt.ptr" in kind or "tensordesc" in kind


def _carries(operation: Operation, value: int) -> Iterable[int]:
    if operation.name == "ttng.tensormap_create":  # its first operand becomes a descriptor of its second
        return operation.operands[:1]
    if operation.name in _LOADS or operation.name in _UPDATES or operation.name == "arith.cmpi":
        return ()
    return operation.results


def effects_of(flow: Flow | None, parameter_count: int) -> Effects:
    everything = frozenset(range(parameter_count))
    if flow is None:
        return Effects(everything, everything)
    reads, writes, derived = set(), set(), set()
    for position, parameter in enumerate(flow.parameters):
        if not _is_address(flow.types[parameter]):
            continue
        for value in flow.reach([parameter], _carries):
            derived.add(value)
            for user in flow.users.get(value, ()):
                name = user.name
                if name == "ttng.tensormap_create" and value == user.operands[0]:
                    writes.add(position)
                if name in _TOUCH_NOTHING or name.startswith("arith."):
                    continue
                if name not in _STORES or value != user.operands[0]:
                    reads.add(position)
                if name not in _LOADS:
                    writes.add(position)
    for operation in flow.operations:
        is_made_up = operation.name == "tt.int_to_ptr" and operation.operands[0] not in derived
        is_loaded = operation.name in _LOADS and any(_is_address(flow.types[r]) for r in operation.results)
        if is_made_up or is_loaded:
            return Effects(everything, everything, follows_raw_addresses=True)
    return Effects(frozenset(reads), frozenset(writes))
