"""Lays out a compiled kernel's parameters, for the GPU and the emulator alike."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ttlit.base import limits
from ttlit.base.errors import BadTest, CannotJudge
from ttlit.compiler import signature
from ttlit.compiler.model import Kernel
from ttlit.ir import scanner
from ttlit.launch.arguments import Argument, View
from ttlit.launch.binding import Bound
from ttlit.launch.launch import Launch
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import SCRATCH_NAMES, Parameter, Pointer, PtxLaunch, TensorMap

# Triton gives the code that `tensormap.replace` takes, and the driver orders three of them differently.
_HOST_DATA_TYPE = {8: 10, 9: 8, 10: 9}
_TF32_DATA_TYPE = 11
_WARP_SIZE = 32


def lower(launch: Launch) -> PtxLaunch:
    """Its first allocations are the launch's own."""
    kernel, grid, allocations = launch.kernel, launch.grid, list(launch.allocations)
    parameters = list(_user_parameters(kernel, launch.arguments))
    widths = signature.parameter_widths(kernel.stages["ptx"], kernel.entry)
    hidden = len(widths) - len(parameters)
    if hidden in (1, 2):
        for name, size in zip(SCRATCH_NAMES[:hidden], kernel.scratch_bytes, strict=False):
            size *= math.prod(grid) * kernel.num_ctas
            if size > limits.TENSOR_BYTES:
                raise BadTest(f"this grid needs {size:,} bytes of {name}, over the limit; use a smaller GRID")
            parameters.append(Pointer(len(allocations)) if size else bytes(8))
            if size:
                allocations.append(Allocation(name, np.zeros(size, np.uint8), initialized=False))

    ours = [len(p) if isinstance(p, bytes) else 8 if isinstance(p, Pointer) else 128 for p in parameters]
    if len(ours) != len(widths) or any(a != b and not a < b <= 4 for a, b in zip(ours, widths, strict=True)):
        raise CannotJudge(
            f"Triton {kernel.triton} made parameters of {widths} bytes, where ttlit expects {ours}; "
            "ttlit does not know this calling convention",
            kernel.signature.line,
        )
    return PtxLaunch(
        ptx=kernel.stages["ptx"],
        entry=kernel.entry,
        parameters=tuple(
            p.ljust(width, b"\0") if isinstance(p, bytes) else p
            for p, width in zip(parameters, widths, strict=True)
        ),
        allocations=tuple(allocations),
        grid=(grid[0] * kernel.num_ctas, grid[1], grid[2]),
        threads=_WARP_SIZE * kernel.num_warps,
        cluster=kernel.num_ctas,
        shared_bytes=kernel.shared_bytes,
        cooperative=kernel.cooperative,
        cubin=kernel.cubin,
        source=launch.source,
    )


def _pointer(view: View) -> Pointer:
    return Pointer(view.storage, view.offset * view.dtype.size)


def _user_parameters(kernel: Kernel, bound: Sequence[Bound]) -> Iterator[Parameter]:
    facts = iter(kernel.descriptors)
    for item in bound:
        argument = item.value
        if isinstance(argument, bytes):
            yield argument
            continue
        assert argument.view
        if not argument.padding:
            yield _pointer(argument.view)
        elif kernel.descriptors:
            yield _tensor_map(argument, argument.view, next(facts))
        else:
            yield _pointer(argument.view)
            yield from (n.to_bytes(8, "little") for n in (*argument.view.shape, *argument.view.strides))
            flags = (argument.padding == "nan", argument.round_f32_to_tf32)[: _fallback_flags(kernel, bound)]
            if argument.padding == "nan" and not flags:
                raise CannotJudge(f"Triton {kernel.triton} cannot pad with NaN here", argument.line)
            yield from (bytes([flag]) for flag in flags)


def _fallback_flags(kernel: Kernel, bound: Sequence[Bound]) -> int:
    """How many flags follow a descriptor that became a pointer. Releases have added them one by one."""
    lowered = signature.kernels(scanner.without_locations(kernel.stages["ttgir"]))[0].parameters
    ranks = [
        len(b.value.view.shape)
        for b in bound
        if isinstance(b.value, Argument) and b.value.padding and b.value.view
    ]
    if any("tensordesc" in parameter.type.kind for parameter in lowered):
        raise CannotJudge(
            f"Triton {kernel.triton} does not say how it lays out host descriptors; use 3.4 or later"
        )
    return (len(lowered) - len(bound) - 2 * sum(ranks)) // len(ranks)


def _tensor_map(argument: Argument, view: View, facts: Mapping[str, Any]) -> TensorMap:
    shape = list(view.shape[::-1])
    if facts["fp4_padded"]:
        shape[0] *= 2
    data_type = _HOST_DATA_TYPE.get(facts["elem_type"], facts["elem_type"])
    return TensorMap(
        base=_pointer(view),
        data_type=_TF32_DATA_TYPE if argument.round_f32_to_tf32 else data_type,
        shape=tuple(shape),
        strides=tuple(stride * view.dtype.size for stride in view.strides[-2::-1]),
        box=tuple(facts["block_size"][::-1]),
        swizzle=facts["swizzle"],
        nan_fill=argument.padding == "nan",
        pixels=argument.pixels,
    )
