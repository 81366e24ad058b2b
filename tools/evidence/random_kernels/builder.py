"""The text of a kernel under construction, and the tensors that it has defined."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

Shape = tuple[int, ...]

INTEGERS = ("i8", "i16", "i32", "i64")
FLOATS = ("f16", "bf16", "f32", "f64")
FP8 = ("f8E4M3FN", "f8E5M2")

# From here on, kernels are TTIR that also uses TMA and clusters.
FIRST_HOPPER_SEED = 1_000_000


def width_of(dtype: str) -> int:
    return 8 if dtype in FP8 else int(dtype.lstrip("ibf"))


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: str
    layout: str = ""  # empty in TTIR
    name: str = ""  # empty where only the type is meant

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.dtype}{self.layout and ', '}{self.layout}>"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def but(self, **changes: Any) -> Tensor:
        return replace(self, **changes)

    def __str__(self) -> str:
        return self.name


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.uses_hopper_features = seed >= FIRST_HOPPER_SEED
        self.has_layouts = seed % 2 == 1 and not self.uses_hopper_features
        self.warps = self.random.choice((1, 2, 4, 4, 4, 8, 8, 16))
        self.programs = self.random.choice((1, 1, 2, 3))
        self.directives: list[str] = []
        self.parameters: list[str] = []
        self.aliases: dict[str, str] = {}
        self.lines: list[str] = []
        self._names = 0
        self._depth = 1

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def fresh_name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    def scalar(self, text: str) -> str:
        name = self.fresh_name()
        self.line(f"{name} = {text}")
        return name

    def define(self, like: Tensor, text: str) -> Tensor:
        return like.but(name=self.scalar(text))

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1

    def alias(self, stem: str, attribute: str) -> str:
        return self.aliases.setdefault(attribute, f"#{stem}{len(self.aliases)}")

    def argument(self, directive: str, dtype: str, value: str, declaration: str = "") -> str:
        name = f"{directive.lower()}{len(self.parameters)}_{dtype}"
        self.directives.append(f"{directive}: {name} = {value}")
        hint = " {tt.divisibility = 16 : i32}" if self.chance(0.8) else ""
        self.parameters.append(f"%{name}: {declaration or f'!tt.ptr<{dtype}>{hint}'}")
        return f"%{name}"

    def constant(self, like: Tensor, value: int) -> Tensor:
        literal = value if like.dtype.startswith("i") else float(value)
        return self.define(like, f"arith.constant dense<{literal}> : {like.type}")

    def apply(self, operation: str, *operands: Tensor) -> Tensor:
        """An operation whose operands and result have one type."""
        return self.define(operands[0], f"{operation} {', '.join(map(str, operands))} : {operands[0].type}")

    def convert(self, operation: str, value: Tensor, attributes: str = "", **changes: Any) -> Tensor:
        """An operation from one type to another."""
        result, arrow = value.but(**changes), "to" if operation.startswith("arith.") else "->"
        return self.define(result, f"{operation} {value}{attributes} : {value.type} {arrow} {result.type}")

    def splat(self, scalar: str, like: Tensor) -> Tensor:
        return self.define(like, f"tt.splat {scalar} : {like.dtype} -> {like.type}")

    def move(self, value: Tensor, layout: str) -> Tensor:
        return value if value.layout == layout else self.convert("ttg.convert_layout", value, layout=layout)
