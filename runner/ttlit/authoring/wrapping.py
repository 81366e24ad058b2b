"""Turns a function that no launch could call into a kernel: it loads its arguments and stores its results."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ttlit.authoring import functions
from ttlit.authoring.transfers import Transfers, is_memory, stored_element
from ttlit.base.errors import BadTest
from ttlit.capture.effects import effects_of
from ttlit.ir import scanner
from ttlit.ir.effects import Effect, effects
from ttlit.ir.flow import Flow
from ttlit.ir.model import Module, Operation
from ttlit.ir.types import Type
from ttlit.launch.binding import pointee, scalar_dtype

_VALUE = r"%[\w$.-]+(?:#\d+)?"
_RETURN = re.compile(rf"\btt\.return\b(?:\s*({_VALUE}(?:\s*,\s*{_VALUE})*)\s*:)?")
_TYPE_NAME = re.compile(r"\s*,?\s*[!\w.$-]+")
_LAYOUT = re.compile(r"#(?:ttg|ttng)\.(?!slice)(\w+)<")
# A test of the lowering alone may state these, and they leave no room for what is added.
_SIZES = re.compile(r'(?:, *"?ttg\.(?:shared|tensor_memory_size)"? *= *\d+ *: *i32)')
_ALIGNED = " {tt.divisibility = 16 : i32}"
_MOST_UNUSED = 16
# A function may leave these for its caller to wait for.
_WAITS = {
    "ttg.async_copy_global_to_local": ("ttg.async_commit_group", "ttg.async_wait {num = 0 : i32}"),
    **dict.fromkeys(
        ("ttng.async_tma_copy_local_to_global", "ttng.async_tma_scatter", "ttng.async_tma_reduce"),
        ("ttng.async_tma_store_wait {pendings = 0 : i32}",),
    ),
}


@dataclass(frozen=True)
class Wrapped:
    ir: str
    buffers: Mapping[str, Type]  # for each parameter that was added, the type of the value that it holds
    unchecked: tuple[str, ...]  # results that no buffer can hold


def _is_passed(type_: Type) -> bool:
    return bool(scalar_dtype(type_) or pointee(type_)) or type_.is_descriptor


def _has_numbers(type_: Type) -> bool:
    is_barrier = is_memory(type_) and type_.element.text == "i64"
    is_held = type_.is_tensor or is_memory(type_) or type_ == type_.element
    return is_held and 0 < type_.element.bits <= 64 and not is_barrier


def is_kernel(function: Operation) -> bool:
    returns = any(each.operands for each in _returns(function))
    return not returns and all(_is_passed(value.type) for value in function.blocks[0].arguments)


def _returns(function: Operation) -> list[Operation]:
    return [block.operations[-1] for block in function.blocks if block.operations[-1].name == "tt.return"]


def writes_nothing(module: Module) -> bool:
    return not effects_of(Flow(module), len(module.kernel.blocks[0].arguments)).writes


def unused_values(function: Operation) -> list[tuple[str, Type]]:
    """A function that was written for FileCheck often computes a value, and drops it."""
    used, found = function.used_values(), []
    for operation in function.blocks[0].operations if len(function.blocks) == 1 else ():
        is_computed = operation.name == "tt.make_range" or operation.operands or operation.regions
        for value in operation.results if is_computed else ():
            group = [each for each in operation.results if each.name == value.name]
            if value.name and value not in used and _has_numbers(value.type):
                found.append((f"%{value.name}" + (f"#{group.index(value)}" if group[1:] else ""), value.type))
    return found[-_MOST_UNUSED:]


def wrap(code: str, module: Module) -> Wrapped:
    """`code` has no comments or locations. Raises BadTest with the reason if it cannot be done."""
    return _Wrapper(code, module).wrapped()


class _Wrapper:
    def __init__(self, code: str, module: Module) -> None:
        self.code, self.module, self.function = code, module, module.kernel
        self.place = next(each for each in functions.find(code) if each.is_public)
        self.transfers = Transfers(code, module)
        self.parameters: list[str] = []
        self.buffers: dict[str, Type] = {}

    def _buffer(self, stem: str, type_: Type) -> str:
        name = self.transfers.fresh(stem)
        self.parameters.append(
            f"{name}: {type_.element if type_.element.pointee else _pointer(type_)}{_ALIGNED}"
        )
        self.buffers[name] = type_
        return name

    def _take_arguments(self) -> list[tuple[str, Type]]:
        """Returns those that are memory which the function may write."""
        written = scanner.split_commas(self.code[slice(*self.place.parameters)])
        used, memories = self.function.used_values(), []
        for text, value in zip(written, self.function.blocks[0].arguments, strict=True):
            name, type_ = text.partition(":")[0].strip(), value.type
            if _is_passed(type_):
                self.parameters.append(" ".join(text.split()))
            elif value not in used:
                continue
            elif type_.text == "index":
                self.parameters.append(f"{(number := self.transfers.fresh(f'{name}_i32'))}: i32")
                self.transfers.lines.append(f"{name} = arith.index_cast {number} : i32 to index")
            elif type_.is_tensor and pointee(type_.element):
                self.transfers.addresses(self._buffer(f"{name}_data", type_), type_.element, type_, name)
            elif _has_numbers(type_):
                self.transfers.load(name, type_, self._buffer(f"{name}_in", type_))
                memories += [(name, type_)] if is_memory(type_) else []
            else:
                kind = "a barrier, whose state" if is_memory(type_) else f"a `{type_.kind}`, whose value"
                raise BadTest(f"`{name}` is {kind} only its caller knows", value.line)
        if memories and any(each.name.startswith("ttng.") for each in self.function.walk()):
            self.transfers.lines.append("ttng.fence_async_shared {bCluster = false}")
        may_write = any(Effect.WRITES_LOCAL in effects(each) for each in self.module.body())
        return [(name, type_) for name, type_ in memories if may_write and "mutable" in type_.parameters]

    def wrapped(self) -> Wrapped:
        assert self.place.body
        others = self._take_arguments()
        prologue, body = self._taken_lines(), self.code[slice(*self.place.body)]
        returns = _returns(self.function)
        types = [value.type for value in returns[0].operands] if returns else []
        if not any(map(_has_numbers, types)) and writes_nothing(self.module):
            others += unused_values(self.function)
        results = {
            position: self._buffer(f"result{position if types[1:] else ''}", type_)
            for position, type_ in enumerate(types)
            if _has_numbers(type_)
        }
        kept = [(name, type_, self._buffer(f"{name}_out", type_)) for name, type_ in others]
        waits = dict.fromkeys(line for each in self.module.body() for line in _WAITS.get(each.name, ()))

        indent = re.search(r"^[ \t]*(?=[^\s^])", body.partition("\n")[2], re.M)
        newline = "\n" + (indent[0] if indent else "  ")
        parts, done = [], 0
        for found in _RETURN.finditer(body):
            values = re.findall(_VALUE, found[1] or "")
            self.transfers.lines += waits
            for value, type_, buffer in [*((values[at], types[at], results[at]) for at in results), *kept]:
                self.transfers.store(value, type_, buffer)
            parts += [body[done : found.start()], newline.join([*self._taken_lines(), "tt.return"])]
            done = _after_types(body, found.end(), len(values))
        opening = "".join(newline + line for line in (*self.transfers.offsets, *prologue))

        place, body_start = self.place, self.place.body[0]
        attributes = re.search(r"\battributes\b.*", self.code[place.parameters[1] : body_start - 1], re.S)
        signature = f",{newline}    ".join(self.parameters) + ") " + (attributes[0] if attributes else "")
        text = self.code[: place.parameters[0]] + signature + "{" + opening + "".join(parts)
        unchecked = tuple(
            f"result {at} (`{t.element.kind}`)" for at, t in enumerate(types) if at not in results
        )
        module, first = functions.module_head(self.code), functions.find(self.code)[0]
        ir = _with_aliases(text + self.code[body_start + done :], module.start() if module else first.start)
        return Wrapped(_SIZES.sub("", ir), self.buffers, unchecked)

    def _taken_lines(self) -> list[str]:
        lines, self.transfers.lines = self.transfers.lines, []
        return lines


def _pointer(type_: Type) -> str:
    return f"!tt.ptr<{stored_element(type_)}>"


def _after_types(text: str, at: int, count: int) -> int:
    for _ in range(count):
        name = _TYPE_NAME.match(text, at)
        assert name
        at = name.end()
        if text.startswith("<", at):
            at = (scanner.closing_bracket(text, at) or at) + 1
    return at


def _shortest_layout(text: str) -> str:
    ends = ((found, scanner.closing_bracket(text, found.end() - 1)) for found in _LAYOUT.finditer(text))
    return min((text[found.start() : end + 1] for found, end in ends if end), key=len, default="")


def _with_aliases(text: str, start: int) -> str:
    """The model's types spell their layouts out. This gives them the user's names for those, or new ones."""
    head, rest = text[:start], text[start:]
    own = {"".join(value.split()): name for name, value in re.findall(r"^\s*(#[\w$]+)\s*=(.*)", head, re.M)}
    while layout := _shortest_layout(rest):
        if not (name := own.get("".join(layout.split()))):
            stem = "#" + _LAYOUT.findall(layout)[0].removesuffix("_encoding")
            names = (f"{stem}{number or ''}" for number in itertools.count())
            name = next(name for name in names if not re.search(rf"{name}\b", head + rest))
            head += f"{name} = {layout}\n"
        rest = rest.replace(layout, name)
    return head + rest
