"""Warm processes. A service pays for its imports once, then forks workers that run jobs."""
