"""Where the shape of the IR lets a compiler compute something else than is written."""

from __future__ import annotations

import re

from ttlit.devices.interpreter.table import Code
from ttlit.ir.model import Operation, Value

_ADDERS = ("arith.addf", "arith.subf", "tt.reduce", "tt.scan")
# A product that goes only through these is still in a register, unrounded for all that anyone can tell.
_TRANSPARENT = (
    *("arith.negf", "arith.select", "arith.extf", "arith.truncf", "arith.bitcast", "tt.bitcast", "tt.splat"),
    *(
        "tt.unsplat",
        "tt.broadcast",
        "tt.expand_dims",
        "tt.reshape",
        "tt.trans",
        "tt.join",
        "tt.split",
        "tt.cat",
    ),
    *("tt.gather", "tt.map_elementwise", "ttg.convert_layout", "gluon.set_auto_layout"),
    *("amdg.in_thread_transpose", "amdg.extract_slice", "amdg.concat"),
)
_OPEN_ON_ZEROS = re.compile(
    r"m(ax|in)(num|imum)f|clampf|divf|remf|math\.(?!absf|copysign|fma)|dot|mma|reduce|scan|atomic|extern|inline"
)


def _is_unit(code: Code, value: Value) -> bool:
    """A product with 1 or -1 is folded away."""
    made = code.definitions.get(value)
    if made and made.name == "tt.splat":
        return _is_unit(code, made.operands[0])
    number = made.attribute("value") if made and made.name == "arith.constant" else None
    return getattr(number, "elements", (number,)) in ((1.0,), (-1.0,))


def may_be_fused(code: Code, product: Operation) -> bool:
    def onwards(user: Operation, _: Value) -> tuple[Value, ...]:
        is_folded = user.name == "arith.mulf" and any(_is_unit(code, each) for each in user.operands)
        inner = user.blocks[0].arguments if user.regions else ()
        return (*user.results, *inner) if is_folded or user.name in _TRANSPARENT else ()

    reached = code.flow.reach(product.results, onwards)
    return any(user.name in _ADDERS for value in reached for user in code.flow.users.get(value, ()))


def joinable_reduction(code: Code, add: Operation) -> Operation | None:
    """The sum of `total += sum(x)` in a loop, which may become one sum after the loop."""
    makers = [code.definitions[each] for each in add.operands if each in code.definitions]
    if add.name != "arith.addf" or [each.name for each in makers] != ["tt.reduce"]:
        return None
    return makers[0] if makers[0].blocks[0].operations[0].name == "arith.addf" else None


def keeps_signs_of_zeros(code: Code) -> bool:
    """False if any operation may give either zero, as a sum in any order or a maximum may."""
    for operation in code.flow.operations:
        if operation.name == "arith.mulf" and may_be_fused(code, operation):
            return False
        values = (*operation.operands, *operation.results)
        if _OPEN_ON_ZEROS.search(operation.name) and any(value.type.element.is_float for value in values):
            return False
    return True
