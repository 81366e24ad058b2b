"""Jobs that parse and verify IR, and print it again in either of MLIR's two forms."""

from __future__ import annotations

import tempfile

from ttlit.compiler.inside.contexts import ir, new_context

_MARK = "ttlit_generic"


def reprint(text: str, generic: bool) -> str | None:
    """None if the text does not verify. Some releases abort instead, which ends only this worker."""
    context = new_context()
    with tempfile.NamedTemporaryFile("w", suffix=".mlir", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        try:
            module = ir.parse_mlir_module(file.name, context)
        except RuntimeError:
            return None
    module.context = context  # which must outlive it
    if not generic:
        return str(module)
    # No binding asks for the generic form, but MLIR falls back to it for a module that does not verify,
    # and a module's attributes must have a dialect's prefix.
    module.set_attr(_MARK, ir.builder(context).get_bool_attr(True))
    entry = f"{_MARK} = true"
    return str(module).replace(f", {entry}", "").replace(f"{entry}, ", "").replace(f" {{{entry}}}", "")
