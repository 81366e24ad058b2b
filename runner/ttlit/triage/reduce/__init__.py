"""Shrinks a failing test, and keeps its failure. See docs/guides/bug-reports.md."""
