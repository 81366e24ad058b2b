"""Runs many clusters in step, so that one NumPy call serves them all.

A batch has one program counter for each group of warps, one set of clocks and barriers, and one log of shared
memory. Only data has an axis for its members: an array that differs between them has one more axis, in front.
A batch reports nothing. On any doubt, the launch starts again and runs one cluster at a time.
"""
