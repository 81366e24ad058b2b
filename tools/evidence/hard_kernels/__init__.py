"""Launches that are hard on the interpreter's bounds, as a program for `ttlit capture`."""
