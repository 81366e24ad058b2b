"""Tensor cores, tensor memory and the bulk copy engine."""
