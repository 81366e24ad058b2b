"""Types and attributes. Each keeps its printed text, with aliases resolved, and is parsed on use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from ttlit.ir import scanner

_SCALAR = re.compile(r"(?:(?P<integer>[su]?i)|[bt]?f)(?P<bits>\d+)(?:E\d\w+)?|(?P<index>index)")
_SHAPED = ("tensor", "!ttg.memdesc", "!tt.tensordesc", "!ttng.tensordesc_im2col")
_NUMBER = re.compile(r"(true|false|-?(?:0x[0-9A-F]+|\d[\d.eE+-]*))(?: : (\w+))?")
_ENTRY = re.compile(rf"({scanner.STRING}|[\w$.-]+)(?: = (.*))?", re.S)


@dataclass(frozen=True)
class Type:
    text: str

    def __str__(self) -> str:
        return self.text

    @cached_property
    def kind(self) -> str:
        """All before the `<`: `tensor`, `!tt.ptr`, `!ttg.memdesc`, `i32`."""
        return self.text.partition("<")[0]

    @cached_property
    def _inside(self) -> list[str]:
        parts = scanner.split_commas(self.text[len(self.kind) + 1 : -1])
        # Before Triton 3.8, a descriptor holds a tensor type.
        is_wrapped = self.kind in _SHAPED and parts[0].startswith("tensor<")
        return Type(parts[0])._inside if is_wrapped else parts

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of a tensor, a memdesc or a descriptor's block."""
        sizes = re.findall(r"^(?:\d+x)+", self._inside[0]) if self.kind in _SHAPED else ()
        return tuple(map(int, sizes[0].split("x")[:-1])) if sizes else ()

    @cached_property
    def element(self) -> Type:
        """The type itself, if it has no shape."""
        return Type(re.sub(r"^(\d+x)*", "", self._inside[0])) if self.kind in _SHAPED else self

    @cached_property
    def pointee(self) -> Type | None:
        return Type(self._inside[0]) if self.kind == "!tt.ptr" else None

    @cached_property
    def parameters(self) -> tuple[Any, ...]:
        """What follows the element: a layout, and for a memdesc its space, `mutable` and its whole shape."""
        return tuple(map(parse_attribute, self._inside[1:]))

    @property
    def layout(self) -> Record | None:
        return next((each for each in self.parameters if isinstance(each, Record)), None)

    @property
    def is_tensor(self) -> bool:
        return self.kind == "tensor"

    @property
    def is_descriptor(self) -> bool:
        return self.kind == "!tt.tensordesc"

    @cached_property
    def bits(self) -> int:
        """Of a number. Other types have 0."""
        found = _SCALAR.fullmatch(self.text)
        return int(found["bits"] or 64) if found else 0

    @cached_property
    def is_float(self) -> bool:
        return bool(self.bits) and "f" in self.text[:2]

    def with_element(self, element: Type | str) -> Type:
        sizes = "".join(f"{size}x" for size in self.shape)
        return Type(self.text.replace(f"{sizes}{self.element}", f"{sizes}{element}", 1))

    def without_layout(self) -> Type:
        return Type(f"tensor<{self._inside[0]}>") if self.is_tensor else self


@dataclass(frozen=True)
class Record:
    """A dialect's attribute, such as a layout: `#name<{field = value}>` or `#name<word, word>`."""

    name: str
    fields: Mapping[str, Any]  # a word alone is True


class Bits(int):
    """A float that MLIR gave by its encoding, as it does for NaN, infinities and long fractions."""


@dataclass(frozen=True)
class Dense:
    type: Type
    elements: tuple[bool | int | float, ...] | bytes  # flat, and only one for a splat; bytes are as stored


def entries(text: str) -> dict[str, str]:
    """The unparsed values of `key = value, key`. That of a key alone is empty."""
    found = [(_ENTRY.fullmatch(entry), entry) for entry in scanner.split_commas(text)]
    return {(match[1].strip('"') if match else entry): (match and match[2]) or "" for match, entry in found}


@lru_cache(maxsize=4096)
def parse_attribute(text: str) -> Any:
    """A bool, int, float, Bits, str, tuple, dict, Dense, Record or Type. Other syntax stays as it is."""
    if not text:
        return True
    if number := _NUMBER.fullmatch(text):
        return _number(number[1])
    if re.fullmatch(f"@?{scanner.STRING}", text):
        return _unescaped(text.removeprefix("@")[1:-1])
    if text[0] == "@":
        return text[1:]
    if text.startswith(("[", "array<")) and text[-1] in "]>":
        listed = text[1:-1] if text[0] == "[" else text[:-1].partition(":")[2]
        return tuple(map(parse_attribute, scanner.split_commas(listed)))
    if text[0] == "{":
        return {key: parse_attribute(value) for key, value in entries(text[1:-1]).items()}
    if text.startswith("dense<"):
        listed, _, type_ = text[len("dense<") :].partition("> : ")
        if listed.startswith('"'):
            return Dense(Type(type_), bytes.fromhex(listed[3:-1]))
        return Dense(Type(type_), tuple(map(_number, re.findall(r"[^\[\], ]+", listed))))
    if text[0] == "#":
        name, _, inside = text[1:].removesuffix(">").partition("<")
        return Record(name, parse_attribute(inside if inside[:1] == "{" else f"{{{inside}}}"))
    return Type(text) if text.startswith(("!", "tensor<")) or _SCALAR.fullmatch(text) else text


def _number(text: str) -> bool | int | float:
    if text in ("true", "false"):
        return text == "true"
    if "0x" in text:
        return Bits(text, 16)
    return float(text) if "." in text else int(text)


def _unescaped(text: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 16)]) if found[1] else found[2]

    return re.sub(rb"\\(?:([0-9A-F]{2})|(.))", byte, text.encode()).decode(errors="replace")
