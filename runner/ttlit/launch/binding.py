"""Matches a header's arguments with the kernel's parameters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ttlit.base.arrays import numeric, rounded
from ttlit.base.dtypes import DTYPES, DType
from ttlit.base.errors import BadTest
from ttlit.compiler.model import KernelParameter, Signature
from ttlit.ir.types import Type
from ttlit.launch.arguments import Argument, View

BUFFER_ALIGNMENT = 256


@dataclass(frozen=True, eq=False)
class Bound:
    """One of the kernel's parameters, with its value: bytes, or the argument that it points to."""

    parameter: KernelParameter
    value: bytes | Argument


def pointee(type_: Type) -> Type | None:
    """None also for a block pointer, which no launch can pass."""
    return type_.pointee if type_.pointee and not type_.pointee.is_tensor else None


def scalar_dtype(type_: Type) -> DType | None:
    return DTYPES.get(type_.text.replace("ui", "u").replace("si", "i"))


def buffer_dtype(element: Type) -> DType:
    """What a buffer of these holds. The numbers that torch lacks are all bytes."""
    return scalar_dtype(element) or DTYPES["u8" if element.bits else "i64"]


def extent_parameters(parameters: Sequence[KernelParameter], index: int) -> int:
    """How many of the parameters after a descriptor can be its shape and strides."""
    rank = len(parameters[index].type.shape) if parameters[index].type.is_descriptor else 0
    following = [parameter.type.text for parameter in parameters[index + 1 : index + 1 + 2 * rank]]
    return 2 * rank if following == ["i32"] * rank + ["i64"] * rank else 0


def bind(arguments: Sequence[Argument], signature: Signature, launch_line: int | None = None) -> list[Bound]:
    readings = list(itertools.islice(_readings(signature.parameters, len(arguments)), 4096))
    fitting, first_error = [], None
    for reading in readings:
        try:
            pairs = zip(arguments, reading, strict=True)
            fitting.append([bound for argument, group in pairs for bound in _bind(argument, group)])
        except BadTest as error:
            first_error = first_error or error
    shown = f"\nthe kernel, on line {signature.line}, is {signature}"
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise BadTest(
            "cannot tell which descriptors fill their own shape and stride parameters; "
            f"give those for every descriptor, or for none{shown}",
            arguments[0].line,
        )
    if first_error:
        raise BadTest(first_error.message + shown, first_error.line)
    count = len(signature.parameters)
    if launch_line:
        message = (
            f"this LAUNCH gives {len(arguments)} arguments, but the kernel takes {count}; give one for each"
        )
        raise BadTest(message + shown, launch_line)
    raise BadTest(
        f"the header gives {len(arguments)} arguments, but the kernel takes {count}; "
        f"write one INPUT, OUTPUT or SCRATCH for each, in order{shown}",
        arguments[min(count, len(arguments) - 1)].line if arguments else signature.line,
    )


def _readings(parameters: Sequence[KernelParameter], count: int) -> Iterator[list[Sequence[KernelParameter]]]:
    """Every way to share the parameters among `count` arguments."""
    tails = {index: n for index in range(len(parameters)) if (n := extent_parameters(parameters, index))}
    spare = len(parameters) - count
    for size in range(len(tails), -1, -1):
        if not sum(sorted(tails.values())[:size]) <= spare <= sum(sorted(tails.values())[::-1][:size]):
            continue
        for filled in itertools.islice(itertools.combinations(tails, size), 100_000):
            if sum(tails[index] for index in filled) == spare:
                skipped = {index + 1 + n for index in filled for n in range(tails[index])}
                starts = [index for index in range(len(parameters)) if index not in skipped]
                yield [parameters[a:b] for a, b in itertools.pairwise([*starts, len(parameters)])]


def _bind(argument: Argument, group: Sequence[KernelParameter]) -> list[Bound]:
    parameter, view = group[0], argument.view

    def misfit(fix: str) -> BadTest:
        return BadTest(
            f"`{argument.name}` is {argument}, which does not fit `{parameter}`; {fix}", argument.line
        )

    if argument.pixels:
        return [Bound(parameter, argument)]
    block, element = parameter.type if parameter.type.is_descriptor else None, pointee(parameter.type)
    if bool(block) != bool(argument.padding):
        raise misfit("wrap the tensor in `desc(...)`" if block else "drop the `desc(...)`")
    if block and view:
        if problem := _element_misfit(view, block.element) or _descriptor_misfit(argument, view, block.shape):
            raise misfit(problem)
        extents = zip(group[1:], (*view.shape, *view.strides), strict=False)
        tail = [_bind(Argument(argument.name, "INPUT", argument.line, value), [p])[0] for p, value in extents]
        return [Bound(parameter, argument), *tail]
    if element:
        if view is None:
            if argument.scalar is not None:
                raise misfit("give a tensor, or `null`")
            return [Bound(parameter, bytes(8))]
        if problem := _element_misfit(view, element):
            raise misfit(problem)
        offset = view.offset * view.dtype.size
        if offset % parameter.divisibility or BUFFER_ALIGNMENT % parameter.divisibility:
            raise misfit(
                f"it starts {offset} bytes into a buffer aligned to {BUFFER_ALIGNMENT}, "
                f"against tt.divisibility = {parameter.divisibility}"
            )
        return [Bound(parameter, argument)]
    if argument.scalar is None or argument.role != "INPUT":
        raise misfit("give a number, with INPUT")
    try:
        return [Bound(parameter, scalar_bytes(argument.scalar, parameter))]
    except ValueError as error:
        raise misfit(str(error)) from None


def _element_misfit(view: View, element: Type) -> str | None:
    dtype = buffer_dtype(element)
    accepted = [dtype.name]
    if element.text[:2] not in ("ui", "si"):
        accepted += [name for name, other in DTYPES.items() if other.mlir == dtype.mlir]
    return None if view.dtype.name in accepted else f"give it `dtype={accepted[0]}`"


def _descriptor_misfit(argument: Argument, view: View, block: tuple[int, ...]) -> str | None:
    if len(view.shape) != len(block):
        return f"the tensor must have the block's {len(block)} dimensions"
    if 0 in view.shape:
        return "a descriptor's tensor cannot be empty"
    if view.strides[-1] != 1:
        return "a descriptor's last dimension must be contiguous; use `.contiguous()`"
    if any(step * view.dtype.size % 16 for step in (view.offset, *view.strides[:-1])):
        return f"its start and strides {view.strides} must be multiples of 16 bytes; slice a wider tensor"
    if argument.padding == "nan" and not view.dtype.is_float:
        return "only floats can be padded with NaN"
    return None


def scalar_bytes(value: bool | int | float, parameter: KernelParameter) -> bytes:
    dtype = scalar_dtype(parameter.type)
    if dtype is None:
        raise ValueError("ttlit cannot pass this type")
    if dtype.is_float:
        nearest = rounded(np.array(np.longdouble(value)), dtype)
        if (isinstance(value, int) or math.isfinite(value)) and not np.isfinite(numeric(nearest)):
            raise ValueError(f"it is beyond the range of {dtype}")
        return nearest.tobytes()
    if isinstance(value, float):
        raise ValueError("give an integer")
    bits = int(dtype.name[1:])
    if not -(2 ** (bits - 1)) <= value < 2**bits:
        raise ValueError(f"it does not fit in {bits} bits")
    if value % parameter.divisibility:
        raise ValueError(f"tt.divisibility promises a multiple of {parameter.divisibility}")
    return (value & (1 << bits) - 1).to_bytes(dtype.size, "little")
