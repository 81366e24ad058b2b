"""Kernels whose IR `cross_parse.py` prints with every Triton release, to find where the syntax drifts."""
