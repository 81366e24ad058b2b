"""Runs test files under lit. A suite's `lit.cfg.py` calls `configure(config, lit_config)`."""

from ttlit.lit.configuration import configure

__all__ = ["configure"]
