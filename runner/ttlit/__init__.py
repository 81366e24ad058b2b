"""Run Triton IR files as tests."""

__version__ = "0.1.0"
