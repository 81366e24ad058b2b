"""Runs in a compile worker, under whichever Triton was chosen."""
