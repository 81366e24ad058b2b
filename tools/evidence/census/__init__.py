"""Compiles a broad set of kernels and lists the PTX instructions that the emulator cannot decode."""
