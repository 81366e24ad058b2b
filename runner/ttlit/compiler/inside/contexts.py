"""Triton's backend for a target, and an MLIR context that knows its dialects."""

from __future__ import annotations

from typing import Any

from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import make_backend

from ttlit.base.targets import DEFAULT_TARGET, capability


def backend_for(target: str) -> Any:
    return make_backend(GPUTarget("cuda", capability(target), 32))


def new_context(backend: Any = None) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    (backend or backend_for(DEFAULT_TARGET)).load_dialects(context)
    return context
