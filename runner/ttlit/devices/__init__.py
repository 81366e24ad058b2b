"""The places where a launch runs."""
