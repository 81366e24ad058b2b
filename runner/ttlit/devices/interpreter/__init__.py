"""Executes Triton's IR as its dialects define it, with a bound on how far a right compiler may differ.

`launching.interpret` is the way in. Importing this package alone loads no NumPy.
"""
