"""A kernel's parameters, and what it does with each. Runs in a compile worker."""

from __future__ import annotations

from pathlib import Path

from triton._C.libtriton import ir

from ttlit.capture.effects import Effects, effects_of
from ttlit.capture.flow import Flow
from ttlit.compiler.inside.contexts import new_context
from ttlit.compiler.model import SOURCE_STEM, Signature
from ttlit.compiler.signature import the_kernel
from ttlit.ir import scanner


def read_interface(text: str) -> tuple[Signature, Effects]:
    """The text is known to parse."""
    context = new_context()
    path = Path(f"{SOURCE_STEM}.mlir")
    path.write_text(text, encoding="utf-8")
    module = ir.parse_mlir_module(str(path), context)
    try:
        signature = the_kernel(scanner.without_locations(str(module)), text)
        try:
            flow = Flow(module)
        except (AttributeError, KeyError):  # a release whose bindings cannot walk a module
            flow = None
        return signature, effects_of(flow, len(signature.parameters))
    finally:
        del module  # before its context
