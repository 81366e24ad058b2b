"""The map of the address spaces."""

from __future__ import annotations

# A generic address is a region's number and an offset. Buffers start in the middle of their
# regions, so that an index that is wrong in either direction hits no other buffer.
REGION_BITS = 36
SHARED_REGION, LOCAL_REGION, PARAMETER_REGION, FIRST_VARIABLE_REGION = 1, 2, 3, 4
SHARED_WINDOW = SHARED_REGION << REGION_BITS
LOCAL_WINDOW = LOCAL_REGION << REGION_BITS

# As on hardware, a shared address holds the rank of its CTA in the cluster, and the first KiB is reserved.
RANK_SHIFT = 24
OFFSET_MASK = (1 << RANK_SHIFT) - 1
SHARED_START = 1024
LOCAL_START = 64


def region_base(number: int) -> int:
    return (number << REGION_BITS) + (1 << REGION_BITS - 1)


PARAMETER_WINDOW = region_base(PARAMETER_REGION)
