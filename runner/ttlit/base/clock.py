"""A clock that a busy machine does not slow."""

from __future__ import annotations

import resource


def processor_seconds() -> float:
    """Of this process, and of the children that it has waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
