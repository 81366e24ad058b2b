"""Triton's backend for a target, and an MLIR context that knows its dialects."""

from __future__ import annotations

from typing import Any

from triton._C import libtriton
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import make_backend

from ttlit.base.targets import DEFAULT_TARGET, Target

# The bindings are private, but nothing else parses IR or runs a pass.
bindings: Any = libtriton
ir: Any = libtriton.ir


def backend_for(target: Target) -> Any:
    return make_backend(GPUTarget(target.backend.name, target.architecture, target.backend.warp_size))


def new_context(backend: Any = None) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    (backend or backend_for(DEFAULT_TARGET)).load_dialects(context)
    return context
