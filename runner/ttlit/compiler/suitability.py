"""Whether IR suits its target, as far as its text tells."""

from __future__ import annotations

import re

from ttlit.base.errors import BadTest
from ttlit.base.targets import BACKENDS, CUDA, Target
from ttlit.ir import scanner

_INLINE_PTX = r'(?<=tt\.elementwise_inline_asm ")[^"]*?\b[a-z]\w*(?:\.\w+)*\.(?:[bfsu]|bf)(?:16|32|64)\b'


def needs_frontend_passes(ir: str, target: Target) -> bool:
    # Triton 3.6 turns descriptors into pointers for gfx1250 too.
    keeps_descriptors = target.has_descriptors and target.backend == CUDA
    return "tt.make_tensor_ptr" in ir or ("!tt.tensordesc" in ir and not keeps_descriptors)


def require_own_syntax(ir: str, target: Target) -> None:
    """Another vendor's operations would crash the lowering, which is no fault of the compiler."""
    for other in (backend for backend in BACKENDS if backend != target.backend):
        # A quoted name is an attribute, which any back end may ignore.
        pattern = other.own_syntax + (f"|{_INLINE_PTX}" if other == CUDA else "")
        for found in re.finditer(pattern, ir):
            if not re.match(r'[\w-]*"?\s*[=,}]', ir[found.end() : found.end() + 40]) or "__" in found[0]:
                name = found[0].split()[-1]
                raise BadTest(
                    f"`{name}` is for {other.vendor} targets, and this variant is for {target}; "
                    "name the right target in TARGETS, or SKIP the variant",
                    scanner.line_at(ir, found.start()),
                )
