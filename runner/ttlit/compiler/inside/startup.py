"""Imports Triton, and says so plainly when that fails."""

from __future__ import annotations

from ttlit.base.errors import CannotJudge


def preload() -> None:
    try:
        from ttlit.compiler.inside import worker

        worker.preload()
    except Exception as error:
        raise CannotJudge(f"cannot import this Triton: {type(error).__name__}: {error}") from None
