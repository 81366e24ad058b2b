"""Makes up arguments that fit a kernel's signature."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ttlit.base.errors import BadTest
from ttlit.capture.effects import effects_of
from ttlit.compiler.model import KernelParameter, Signature
from ttlit.header.expressions import vocabulary
from ttlit.ir.flow import Flow
from ttlit.ir.model import Module, Operation, Value
from ttlit.ir.types import Type
from ttlit.launch.binding import buffer_dtype, extent_parameters, pointee, scalar_dtype

_DESCRIPTOR_ROW = 16  # elements, so that a row of any type is a multiple of 16 bytes
_TRIPS = 4
_CASTS = ("arith.index_cast", "arith.extsi", "arith.extui", "arith.trunci")
_SELECTING = ("tt.descriptor_", "ttng.async_tma_", "ttg.memdesc_index", "tt.addptr", "tt.advance")


@dataclass(frozen=True)
class Guess:
    room: int = 1  # how many tiles a buffer holds, where the IR does not say
    integers: Literal["short side", "long side", "small"] = "short side"  # of the largest tile

    @property
    def is_small(self) -> bool:
        return self.integers == "small"


@dataclass(frozen=True)
class MadeUp:
    name: str
    value: str
    is_output: bool = False


def made_up_arguments(
    signature: Signature, module: Module, ir: str, buffers: Mapping[str, Type], guess: Guess
) -> list[MadeUp]:
    """`ir` still has its locations. `buffers` has the parameters that hold one value of a known type."""
    flow = Flow(module)
    effects = effects_of(flow, len(signature.parameters))
    types = (
        value.type for operation in module.root.walk() for value in (*operation.operands, *operation.results)
    )
    tiles = [type_.shape for type_ in types if type_.shape and type_.element.pointee]
    tiles += [type_.shape for type_ in _buffer_offsets(module)]
    elements = max(map(math.prod, tiles), default=1)
    # With one dimension an integer is usually the length, and with more a side or a stride.
    sides = [side for tile in tiles if math.prod(tile) == elements for side in tile if side > 1] or [1]
    extent = {"short side": min(sides), "long side": max(sides), "small": 1}[guess.integers]
    arguments: list[MadeUp] = []
    for position, parameter in _own_parameters(signature):
        name = _name(parameter, position, ir, {argument.name for argument in arguments})
        type_, held = parameter.type, buffers.get(parameter.name)
        element = type_.element if type_.is_descriptor else pointee(type_)
        if not element:
            wanted = _by_use(flow, module, flow.parameters[position])
            number = extent if wanted is None else wanted
            arguments.append(MadeUp(name, _scalar(parameter, number, signature.line)))
            continue
        is_written = position in effects.writes
        is_blank = is_written and position not in effects.reads
        if type_.is_descriptor:
            shape = (*type_.shape[:-1], max(type_.shape[-1], _DESCRIPTOR_ROW))
            value = f"desc({_tensor(shape, element, is_blank=is_blank)})"
        elif held and not held.element.pointee:
            is_offset = not is_written and _gives_offsets(flow, flow.parameters[position])
            value = _held_tensor(held, element, guess, is_blank=is_blank, is_offset=is_offset)
        else:
            size = math.prod(held.shape) if held else elements
            value = _tensor((size * guess.room,), element, is_blank=is_blank, is_small=guess.is_small)
        arguments.append(MadeUp(name, value, is_written))
    return arguments


def _buffer_offsets(module: Module) -> Iterator[Type]:
    """AMD's buffer operations take a tensor of offsets in place of one of pointers."""
    for operation in (each for each in module.root.walk() if ".buffer_" in each.name):
        yield next(value.type for value in operation.operands if value.type.is_tensor)


def _by_use(flow: Flow, module: Module, parameter: Value) -> int | None:
    """A few trips for a loop's bounds, and the start for a place in memory."""
    alike = flow.reach([parameter], lambda user, _: user.results if user.name in _CASTS else ())
    constants = {
        op.results[0]: op.attribute("value") for op in flow.operations if op.name == "arith.constant"
    }
    for lower, upper, step in (op.operands[:3] for op in module.root.walk() if op.name == "scf.for"):
        if parameter.type.is_float or not alike & {lower, upper, step}:
            continue
        if upper in alike:
            return int(constants.get(lower, 0) + _TRIPS * constants.get(step, 1))
        return 1 if step in alike else 0
    users = [user for value in alike for user in flow.users.get(value, ())]
    return 0 if users and all(user.name.startswith(_SELECTING) for user in users) else None


def _gives_offsets(flow: Flow, pointer: Value) -> bool:
    def through(user: Operation, value: Value) -> Iterable[Value]:
        is_offset = user.name == "tt.addptr" and value == user.operands[1]
        return () if is_offset else user.results

    reached = flow.reach([pointer], through)
    return any(op.name == "tt.addptr" and op.operands[1] in reached for op in flow.operations)


def _held_tensor(held: Type, element: Type, guess: Guess, *, is_blank: bool, is_offset: bool) -> str:
    shape = held.shape or (1,)
    if held.element.text == "i1" and not is_blank:
        return f"randint(0, 2, {shape}, dtype=i8)"
    if is_offset and element.bits >= 32 and not element.is_float:  # distinct, so that stores do not collide
        return f"arange({math.prod(shape)}, dtype={buffer_dtype(element)}).view{shape}"
    return _tensor(shape, element, is_blank=is_blank, is_small=guess.is_small)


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


def _tensor(shape: tuple[int, ...], element: Type, *, is_blank: bool, is_small: bool = False) -> str:
    sizes = ", ".join(map(str, shape))
    if not element.bits:
        return f"zeros({sizes}, dtype=i64)"
    dtype = buffer_dtype(element)
    if is_blank or dtype.is_float:
        typed = sizes if dtype.name == "f32" else f"{sizes}, dtype={dtype}"
        return f"{'empty' if is_blank else 'randn'}({typed})"
    low, high = (0, 2) if dtype.name == "i1" or is_small else (1, 8)  # 1, for it may be a divisor
    return f"randint({low}, {high}, {shape}, dtype={dtype})"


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
