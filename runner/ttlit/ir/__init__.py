"""Triton's IR as text and as data, and its translation between releases. None of it needs Triton."""
