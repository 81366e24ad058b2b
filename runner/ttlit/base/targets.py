"""The GPU architectures that a test can name."""

from __future__ import annotations

import re

from ttlit.base.errors import BadTest, did_you_mean

DEFAULT_TARGET = "sm_90"

# The most shared memory that one CTA can have, in KiB.
SHARED_MEMORY_KIB = {
    "sm_70": 96,
    "sm_75": 64,
    "sm_80": 163,
    "sm_86": 99,
    "sm_87": 163,
    "sm_89": 99,
    "sm_90": 227,
    "sm_100": 227,
    "sm_103": 227,
    "sm_110": 227,
    "sm_120": 99,
    "sm_121": 99,
}
TENSOR_MEMORY_COLUMNS = 512
EMULATED_SMS = 4  # both a header's `num_sms` and the kernel's `%nsmid`


def parse_target(text: str, line: int | None = None) -> str:
    if text in SHARED_MEMORY_KIB:
        return text
    digits = re.search(r"\d+", text)
    hint = did_you_mean(f"sm_{digits[0]}" if digits else text, SHARED_MEMORY_KIB)
    raise BadTest(f"unknown target `{text}`{hint} (known: {', '.join(SHARED_MEMORY_KIB)})", line)


def capability(target: str) -> int:
    return int(target.removeprefix("sm_"))
