"""What each failure in the samples was traced to. The labels are a model's.

A row has a pattern for "CASE: MESSAGE", then "true finding", "false alarm" or "skipped", then the cause.
"""

from __future__ import annotations

CAUSES: tuple[tuple[str, str, str], ...] = ()
