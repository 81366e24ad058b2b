"""Seals the entries of Triton's cache, which would serve a damaged one. A `NEVER` line holds on that."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from triton.compiler import compiler
from triton.runtime.cache import get_cache_manager

from ttlit.base import patching
from ttlit.base.errors import CannotJudge

_SEAL = "seal.sha256"


def _digest(compiled: Any) -> bytes:
    digest = hashlib.sha256(repr(compiled.metadata).encode())
    for name, code in sorted(compiled.asm.items()):
        digest.update(name.encode() + (code if isinstance(code, bytes) else code.encode()))
    return digest.hexdigest().encode()


def seal(compiled: Any) -> None:
    get_cache_manager(compiled.hash).put(_digest(compiled), _SEAL)


def is_intact(compiled: Any) -> bool:
    path = get_cache_manager(compiled.hash).get_file(_SEAL)
    return bool(path) and Path(path).read_bytes() == _digest(compiled)


def write_only() -> AbstractContextManager[None]:
    """TRITON_ALWAYS_COMPILE would still read the entry's list of files, and stop if that is damaged."""

    def forgetful(real: Callable[[str], Any], key: str) -> Any:
        manager = real(key)
        manager.get_group = lambda _: None
        return manager

    return patching.wrapped(compiler, "get_cache_manager", forgetful)


def require_usable() -> None:
    """For when a compile failed before its first stage."""
    try:
        get_cache_manager(hashlib.sha256().hexdigest()).put(b"", _SEAL)
    except Exception as error:
        raise CannotJudge(
            f"cannot use Triton's cache: {error}; set TRITON_CACHE_DIR to a writable folder with room, "
            "and check any TRITON_CACHE_MANAGER"
        ) from None
