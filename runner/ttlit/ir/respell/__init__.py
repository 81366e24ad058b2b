"""Translates Triton IR into the syntax of whichever Triton is in use. See docs/guides/releases.md.

This runs in the compile worker under any Triton: it imports only the standard library.
"""

from ttlit.ir.respell.engine import Respelled, Untranslatable, adapt, reconcile, respell, rewrite, translate

__all__ = ["Respelled", "Untranslatable", "adapt", "reconcile", "respell", "rewrite", "translate"]
