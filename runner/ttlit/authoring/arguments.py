"""Makes up arguments that fit a kernel's signature."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterator

from ttlit.base.errors import BadTest
from ttlit.capture.effects import effects_of
from ttlit.compiler.model import KernelParameter, Signature
from ttlit.header.expressions import vocabulary
from ttlit.ir.flow import Flow
from ttlit.ir.model import Module
from ttlit.ir.types import Type
from ttlit.launch.binding import buffer_dtype, extent_parameters, pointee, scalar_dtype

_DESCRIPTOR_ROW = 16  # elements, so that a row of any type is a multiple of 16 bytes


def argument_lines(signature: Signature, module: Module, ir: str) -> list[str]:
    """The INPUT and OUTPUT lines, then a blank EXPECT for each OUTPUT. `ir` still has its locations."""
    effects = effects_of(Flow(module), len(signature.parameters))
    types = (
        value.type for operation in module.root.walk() for value in (*operation.operands, *operation.results)
    )
    tiles = [type_.shape for type_ in types if type_.shape and type_.element.pointee]
    elements = max(map(math.prod, tiles), default=1)
    # With one dimension an integer is usually the length, and with more a side or a stride.
    extent = min(
        (side for tile in tiles if math.prod(tile) == elements for side in tile if side > 1), default=1
    )
    lines, outputs, names = [], [], set[str]()
    for position, parameter in _own_parameters(signature):
        name = _name(parameter, position, ir, names)
        names.add(name)
        type_ = parameter.type
        element = type_.element if type_.is_descriptor else pointee(type_)
        if not element:
            lines.append(f"INPUT: {name} = {_scalar(parameter, extent, signature.line)}")
            continue
        is_written = position in effects.writes
        is_blank = is_written and position not in effects.reads
        if type_.is_descriptor:
            shape = (*type_.shape[:-1], max(type_.shape[-1], _DESCRIPTOR_ROW))
            value = f"desc({_tensor(shape, element, is_blank=is_blank)})"
        else:
            value = _tensor((elements,), element, is_blank=is_blank)
        lines.append(f"{'OUTPUT' if is_written else 'INPUT'}: {name} = {value}")
        if is_written:
            outputs.append(name)
    return lines + [f"EXPECT: {name} == ..." for name in outputs]


def _own_parameters(signature: Signature) -> Iterator[tuple[int, KernelParameter]]:
    """All but the shapes and strides that a descriptor fills in."""
    position = 0
    while position < len(signature.parameters):
        yield position, signature.parameters[position]
        position += 1 + extent_parameters(signature.parameters, position)


def _name(parameter: KernelParameter, position: int, ir: str, taken: set[str]) -> str:
    name = parameter.name
    # Where a parameter is only numbered, its location may still have the name from Python.
    if re.fullmatch(r"%arg\d+", name) and (at := re.search(rf"public @.*?{name}: [^%\n]*?loc\(([^()]*)", ir)):
        alias = re.search(rf"^{re.escape(at[1])} = loc\((.*)", ir, re.M)
        found = re.match(r'"([A-Za-z_][\w.]*)"(?!:)', alias[1] if alias else at[1])
        name = found[1] if found else name
    name = re.sub(r"\W", "_", name, flags=re.A).strip("_")
    name = name if name[:1].isalpha() else f"arg{position}"
    while name in taken or name in vocabulary.RESERVED | vocabulary.VALUES or keyword.iskeyword(name):
        name += "_"
    return name


def _tensor(shape: tuple[int, ...], element: Type, *, is_blank: bool) -> str:
    sizes = ", ".join(map(str, shape))
    if not element.bits:
        return f"zeros({sizes}, dtype=i64)"
    dtype = buffer_dtype(element)
    if is_blank or dtype.is_float:
        typed = sizes if dtype.name == "f32" else f"{sizes}, dtype={dtype}"
        return f"{'empty' if is_blank else 'randn'}({typed})"
    return f"randint(0, {2 if dtype.name == 'i1' else 8}, {shape}, dtype={dtype})"


def _scalar(parameter: KernelParameter, extent: int, line: int) -> str:
    dtype = scalar_dtype(parameter.type)
    if dtype is None:
        raise BadTest(
            f"no launch can pass `{parameter}`; a kernel takes pointers, descriptors and scalars", line
        )
    if dtype.is_float or dtype.name == "i1":
        return "1.0" if dtype.is_float else str(parameter.divisibility == 1)
    step, largest = parameter.divisibility, 2 ** (8 * dtype.size - 1) - 1
    return str(min(-(-extent // step), largest // step) * step)
