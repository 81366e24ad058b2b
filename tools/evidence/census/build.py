"""From a specimen to a launch, with the Triton that this process has imported."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource

from tools.evidence.census.specimen import Argument, Described, Output, Specimen, type_name
from ttlit.base import dtypes
from ttlit.compiler import signature
from ttlit.compiler.model import Kernel, launch_facts
from ttlit.ir import scanner
from ttlit.launch.arguments import Argument as KernelArgument
from ttlit.launch.arguments import View
from ttlit.launch.launch import Launch, prepare_launch
from ttlit.launch.memory import Allocation

_POISON = 0x5A


def _flattened(arguments: tuple[Any, ...]) -> Iterator[Argument]:
    for argument in arguments:
        yield from argument if isinstance(argument, tuple) else (argument,)


def _array(argument: Any) -> Any:
    tensor = argument.tensor if isinstance(argument, Described) else argument
    return tensor.expected if isinstance(tensor, Output) else tensor


def _type(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_type, argument))
    if isinstance(argument, int):
        return "i32"
    element = type_name(_array(argument))
    if not isinstance(argument, Described):
        return f"*{element}"
    layout = "" if argument.layout is None else f",{argument.layout!r}"
    return f"tensordesc<{element}{list(argument.block)}{layout}>"


def _aligned(arguments: tuple[Any, ...], path: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    for index, argument in enumerate(arguments):
        if isinstance(argument, tuple):
            yield from _aligned(argument, (*path, index))
        elif argument % 16 == 0 if isinstance(argument, int) else not isinstance(argument, Described):
            yield (*path, index)


def compile_specimen(specimen: Specimen, target: int) -> Kernel:
    """It has no cubin: ptxas would take most of the time, and a GPU's driver can assemble the PTX."""
    kernel, source_type = specimen.kernel, ASTSource
    if hasattr(kernel, "is_gluon") and kernel.is_gluon():
        from triton.experimental.gluon._runtime import GluonASTSource as source_type
    types = dict.fromkeys(kernel.arg_names, "constexpr") | dict(
        zip(kernel.arg_names, map(_type, specimen.arguments), strict=False)
    )
    hints = {path: [["tt.divisibility", 16]] for path in _aligned(specimen.arguments)}
    source = source_type(kernel, types, specimen.constants, hints)
    gpu = GPUTarget("cuda", target, 32)
    # Parts of the front end ask the driver for the target.
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: gpu))
    try:
        with mock.patch.object(CUDABackend, "make_cubin", lambda *_: b"\0"):
            compiled = triton.compile(source, target=gpu, options=specimen.options)
    finally:
        triton.runtime.driver.set_active(None)
    facts = compiled.metadata._asdict()
    stages = {name: compiled.asm[name] for name in ("ttir", "ttgir", "ptx") if name in compiled.asm}
    return Kernel(
        signature=signature.kernels(scanner.without_locations(stages.get("ttir") or stages["ttgir"]))[0],
        entry=facts["name"],
        stages=stages,
        cubin=b"",
        triton=triton.__version__,
        **launch_facts(facts),
    )


def make_launch(specimen: Specimen, kernel: Kernel) -> tuple[Launch, list[tuple[Output, Allocation]]]:
    """The launch, and where in it each output is."""
    arguments, allocations, outputs = [], [], []
    for index, argument in enumerate(_flattened(specimen.arguments)):
        name = f"argument {index}"
        if isinstance(argument, int):
            arguments.append(KernelArgument(name, "INPUT", 0, argument))
            continue
        tensor = argument.tensor if isinstance(argument, Described) else argument
        array = _array(argument)
        start = tensor.start if isinstance(tensor, Output) else array
        data = (
            np.full(array.nbytes, _POISON, np.uint8)
            if start is None
            else np.frombuffer(start.tobytes(), np.uint8).copy()
        )
        allocations.append(Allocation(name, data, isinstance(tensor, Output), start is not None))
        if isinstance(tensor, Output):
            outputs.append((tensor, allocations[-1]))
        strides = tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
        view = View(len(allocations) - 1, dtypes.DTYPES_BY_ANY_NAME[array.dtype.name], array.shape, strides)
        padding = ("nan" if argument.nan_fill else "zero") if isinstance(argument, Described) else ""
        arguments.append(KernelArgument(name, "INPUT", 0, view=view, padding=padding))
    x, y, z = (*specimen.grid, 1, 1)[:3]
    launch = prepare_launch(kernel, arguments, allocations, (x, y, z), specimen.name)
    return launch, outputs
