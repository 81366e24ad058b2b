"""Types, in the parts from which the generator puts them together."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from ttlit.ir.model import Value
from ttlit.ir.types import Type

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Form:
    shape: Shape  # empty for whatever is not a tensor
    dtype: str
    layout: str = ""  # empty in TTIR

    def __str__(self) -> str:
        return f"tensor<{self.contents}>" if self.shape else self.dtype

    @property
    def contents(self) -> str:
        """What a tensor's type, or a buffer's, has inside its brackets."""
        return "".join(f"{side}x" for side in self.shape) + self.dtype + (self.layout and f", {self.layout}")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bits(self) -> int:
        return Type(self.dtype).bits

    @property
    def is_float(self) -> bool:
        return Type(self.dtype).is_float

    @property
    def is_fp8(self) -> bool:
        return self.dtype.startswith("f8")

    def but(self, **changes: Any) -> Form:
        return replace(self, **changes)

    def with_side(self, axis: int, side: int) -> Form:
        return self.but(shape=(*self.shape[:axis], side, *self.shape[axis + 1 :]))

    def without(self, axis: int) -> Form:
        """What a reduction along that axis gives."""
        shape = (*self.shape[:axis], *self.shape[axis + 1 :])
        is_sliced = shape and self.layout
        return Form(shape, self.dtype, sliced(self.layout, axis) if is_sliced else "")


def sliced(parent: str, axis: int) -> str:
    return f"#ttg.slice<{{dim = {axis}, parent = {parent}}}>"


def plain(dtype: str) -> Form:
    return Form((), dtype)


I1, I32, I64 = plain("i1"), plain("i32"), plain("i64")


@dataclass(frozen=True, eq=False)
class Term(Value):
    """A value that remembers the parts of its type."""

    form: Form = I32


def term(form: Form, name: str = "") -> Term:
    return Term(Type(str(form)), name, form=form)


def array(*numbers: int) -> str:
    return f"array<i32: {', '.join(map(str, numbers))}>" if numbers else "array<i32>"
