"""Judges a run: numbers, check lines, and the reports on both."""
