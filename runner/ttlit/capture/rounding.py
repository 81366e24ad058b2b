"""How far two correct runs of a kernel can differ, on different devices or releases.

The bounds are rules of thumb for sums that do not cancel. docs/reference.md has the table.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ttlit.base.arrays import Array, dtype_of, numeric
from ttlit.ir.flow import Flow
from ttlit.ir.model import Operation, Value
from ttlit.workload.expectation import Tolerance

# For a few roundings in each type, and for one rounding that falls the other way.
_ACCUMULATED = {"f64": 1e-13, "f32": 1e-5, "f16": 4e-3, "bf16": 3e-2}
_FLIPPED = {"f32": 1e-6, "f16": 1e-3, "bf16": 8e-3}
_FLIPPED_FP8 = 3e-2
_BY_INSTRUCTION = (
    (r"\b(?:mma\.sync|wgmma\.mma_async)\S*\.f32\.|\btcgen05\.mma\S*kind::(?!i8)", 1e-4, "tensor core sums"),
    (r"\b(?:mma\.sync\S*\.col|wgmma\.mma_async\S*k\d+)\.f16\.", 4e-3, "tensor core sums in f16"),
    (r"\b(?:wgmma\.mma_async|mma\.sync)\S*\.e[45]m[23]\.", 1e-2, "the tensor cores' short sums of fp8"),
    (r"\bv_(?:mfma|wmma)_\w*f32_", 1e-4, "matrix core sums"),
    (r"\b(?:tanh\.approx|ex2\.approx\S*f16)", 2e-3, "approximations of half precision"),
)
_CORRECTLY_ROUNDED = ("math.absf", "math.absi", "math.floor", "math.ceil", "math.fma")
_SUMS = ("arith.addf", "arith.subf")
_DOTS = ("tt.dot", "tt.dot_scaled", "ttng.warp_group_dot", "ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
_ARITHMETIC = (*_SUMS, *_DOTS, "arith.mulf", "arith.divf", "math.fma", "tt.reduce", "tt.scan")
_ATOMIC_SUM = re.compile(r"\b(?:atom|red|cp\.reduce\.async\.bulk)\.\S*\badd\b|_atomic_(?:pk_)?add_")


@dataclass(frozen=True)
class Spread:
    relative: float = 0.0
    cause: str = ""

    def tolerance(self, observed: Array) -> Tolerance:
        dtype = dtype_of(observed)
        if not self.relative or not dtype.is_float:
            return Tolerance()
        # The median, so that a few huge values do not excuse all the others.
        sizes = np.abs(numeric(observed).astype(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        typical = float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0
        needs_step = dtype.size < 4 or (dtype.name == "f32" and self.relative < _FLIPPED["f32"])
        return Tolerance(float(f"{self.relative * typical:.1g}"), self.relative, 1 if needs_step else None)


def spread_of(flow: Flow | None, ptx: str) -> Spread:
    if flow is None:
        return Spread()
    inexact = list(_inexact(flow, ptx))
    spreads = [spread for _, spread in inexact]
    spreads += [Spread(bound, cause) for pattern, bound, cause in _BY_INSTRUCTION if re.search(pattern, ptx)]
    spreads += _second_roundings(flow, [operation for operation, _ in inexact], ".tf32" in ptx)
    return max(spreads, key=lambda spread: spread.relative, default=Spread())


def _float_types(values: Iterable[Value]) -> list[str]:
    """Of the values, or of what they point to."""
    elements = ((value.type.element.pointee or value.type).element for value in values)
    return [element.text for element in elements if element.is_float]


def _inexact(flow: Flow, ptx: str) -> Iterator[tuple[Operation, Spread]]:
    """The operations whose result IEEE 754 does not fix."""
    multiplies = [each.results[0] for each in flow.operations if each.name in ("arith.mulf", "arith.divf")]
    products = flow.reach(multiplies, lambda user, _: () if user.name in _ARITHMETIC else user.results)
    for operation in flow.operations:
        name = operation.name
        types = _float_types(operation.results) or _float_types(operation.operands)
        if not types:
            continue
        bound = max(_ACCUMULATED.get(each, _FLIPPED_FP8) for each in types)
        single = min(bound, max(_ACCUMULATED["f32"], *(_FLIPPED.get(each, 0) for each in types)))
        if name in _DOTS:
            accumulator = (_float_types(operation.operands[2:3]) or types)[0]
            yield operation, Spread(_ACCUMULATED.get(accumulator, bound), "the order of sums")
        elif name in ("tt.reduce", "tt.scan") and any(
            each.name in _ARITHMETIC for block in operation.blocks for each in block.operations
        ):
            yield operation, Spread(bound, "the order of sums")
        elif name in ("tt.atomic_rmw", "tt.descriptor_reduce", "ttng.async_tma_reduce"):
            if _ATOMIC_SUM.search(ptx):
                yield operation, Spread(bound, "the order of atomic sums")
        elif name == "tt.atomic_cas":
            continue
        elif name in _SUMS and products.intersection(operation.operands):
            yield operation, Spread(single, "fused multiply-adds")
        elif name in ("arith.divf", "arith.remf", "tt.extern_elementwise") or (
            name.startswith("math.") and name not in _CORRECTLY_ROUNDED
        ):
            yield operation, Spread(single, "approximate functions")
        elif name == "tt.elementwise_inline_asm" and re.search(r"\.approx\b|\bdiv\.full", ptx):
            yield operation, Spread(_ACCUMULATED["f32"], "approximate functions")
    if any(each.name == "tt.atomic_cas" for each in flow.operations):
        for operation in (each for each in flow.operations if each.name in _SUMS):
            bound = _ACCUMULATED.get(_float_types(operation.results)[0], _FLIPPED_FP8)
            yield operation, Spread(bound, "the order of sums made under a lock")


def _second_roundings(flow: Flow, inexact: list[Operation], has_tf32: bool) -> Iterator[Spread]:
    """An inexact value that is narrowed may round either way, and later arithmetic spreads that step."""
    # Shared and tensor memory are taken as one place each.
    spaces = {value: value.type.parameters[1] for value in flow.users if value.type.kind == "!ttg.memdesc"}

    def outputs(operation: Operation, _: Value | None = None) -> list[Value]:
        writes = operation.name.endswith("_store") or "tc_gen5_mma" in operation.name
        into = operation.operands[2:3] if operation.name in _DOTS else operation.operands
        written = [spaces[value] for value in into if writes and value in spaces]
        return [*operation.results, *(value for value, space in spaces.items() if space in written)]

    uncertain = flow.reach([value for operation in inexact for value in outputs(operation)], outputs)
    for operation in flow.operations:
        if operation.name in _DOTS and has_tf32 and uncertain.intersection(operation.operands[:2]):
            yield Spread(_FLIPPED["f16"], "values that are rounded to tf32 on the way")
        if operation.name in ("arith.truncf", "tt.fp_to_fp") and operation.operands[0] in uncertain:
            later = flow.reach(operation.results, outputs)
            if any(user.name in _ARITHMETIC for value in later for user in flow.users.get(value, ())):
                narrow = _float_types(operation.results)[0]
                yield Spread(
                    _FLIPPED.get(narrow, _FLIPPED_FP8), f"values that are rounded to {narrow} on the way"
                )


def may_depend_on_order(flow: Flow | None, ptx: str) -> bool:
    """Whether results can be wholly different when programs take their turns in another order."""
    atomics = [each for each in (flow.operations if flow else ()) if each.name.startswith("tt.atomic_")]
    if flow is None or not atomics:
        return False
    return bool(re.search(r"\batom\.\S*\b(exch|cas)\b", ptx)) or any(
        flow.is_used(value) for each in atomics for value in each.results
    )
