"""Shrinks a failing test, and keeps its failure. See docs/bisecting.md."""
