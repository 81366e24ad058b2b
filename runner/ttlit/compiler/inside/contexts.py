"""Triton's backend for a target, and an MLIR context that knows every backend's dialects."""

from __future__ import annotations

from typing import Any

from triton._C import libtriton
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import make_backend

from ttlit.base.errors import NotApplicable
from ttlit.base.targets import BACKENDS, Target

# The bindings are private, but nothing else parses IR or runs a pass.
bindings: Any = libtriton
ir: Any = libtriton.ir


def backend_for(target: Target) -> Any:
    if not hasattr(bindings, target.backend.vendor.lower()):
        raise NotApplicable(f"this Triton was built without its {target.backend.vendor} back end")
    return make_backend(GPUTarget(target.backend.name, target.architecture, target.warp_size))


def new_context() -> Any:
    context = ir.context()
    ir.load_dialects(context)
    for built in filter(None, (getattr(bindings, backend.vendor.lower(), None) for backend in BACKENDS)):
        built.load_dialects(context)
    return context
