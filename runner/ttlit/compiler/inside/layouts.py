"""The job that asks Triton which thread holds which element."""

from __future__ import annotations

import tempfile
from typing import Any

from ttlit.compiler.inside.contexts import bindings, ir, new_context
from ttlit.ir.types import Type

# For the bits of a register's, a lane's, a warp's and a CTA's number: how each moves the element's index.
Bases = tuple[list[list[int]], ...]


def of_assembly_operands(text: str) -> dict[str, Bases]:
    """The layout of each inline assembly's first operand, under its text. Empty before Triton 3.6."""
    context = new_context()
    with tempfile.NamedTemporaryFile("w", suffix=".mlir", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        module = ir.parse_mlir_module(file.name, context)
    module.context = context  # which must outlive it
    builder: Any = getattr(bindings, "gluon_ir", None) and bindings.gluon_ir.GluonOpBuilder(context)
    found = {}

    def visit(operation: Any) -> None:
        if operation.get_name() == "tt.elementwise_inline_asm" and operation.get_num_operands():
            operand = operation.get_operand(0)
            if shape := list(Type(str(operand.get_type())).shape):
                layout = builder.get_gluon_layout_from_tensor(operand)
                linear = builder.to_linear_layout(layout._to_ir(builder), shape)
                bases = (linear.reg_bases, linear.lane_bases, linear.warp_bases, linear.block_bases)
                found[operation.get_str_attr("asm_string")] = tuple([list(b) for b in each] for each in bases)

    if hasattr(builder, "to_linear_layout"):
        module.walk(visit)
    return found
