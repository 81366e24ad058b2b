"""Kernels whose IR `cross_parse` prints with every Triton release, to find where the syntax drifts."""
