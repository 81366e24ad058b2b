"""Functions that are not inlined, and so share the kernel's shared memory and barriers."""

from __future__ import annotations

from dataclasses import replace

from ttlit.fuzz.generation import dtypes, layouts, memory
from ttlit.fuzz.generation.builder import Builder, Frame, captured
from ttlit.fuzz.generation.forms import Form, Term
from ttlit.ir.model import Operation, Region


def function(name: str, visibility: str, body: Region) -> Operation:
    types = ", ".join(each.type.text for each in body[0].arguments)
    properties = {
        "sym_name": f'"{name}"',
        "sym_visibility": f'"{visibility}"',
        "function_type": f"({types}) -> ()",
    }
    return Operation("tt.func", properties=properties, regions=(body,))


def call(b: Builder, value: Term) -> Term:
    """Such a function takes no tensor, so it has work of its own, while the value stays live across it."""
    with b.without("calls", "dots"), b.inside(Frame(is_isolated=True)) as frame:
        loaded = memory.load(b, Form(layouts.any_shape(b), dtypes.any_dtype(b)))
        memory.store(b, b.grow(loaded, 2))
        b.do("tt.return")
    name, (arguments, (body,)) = f"helper{len(b.functions)}", captured([frame])
    b.functions.append(replace(function(name, "private", body), attributes={"noinline": "true"}))
    b.do("tt.call", *arguments, callee=f"@{name}")
    return value
