"""Helps to write tests: new headers, generated check lines, lint, and the edit-and-run loop."""
