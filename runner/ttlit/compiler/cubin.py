"""Reads a kernel's register count and stack frame from its cubin, which needs no GPU."""

from __future__ import annotations

import struct

_REGISTER_COUNT, _FRAME_SIZE = 0x2F, 0x11
_SIZED_ATTRIBUTE = 4


def resources(cubin: bytes) -> dict[str, int]:
    """`registers` a thread, and `spills` in 32-bit words of local memory, as Triton counts them."""
    try:
        found = _attributes(_section(cubin, b".nv.info"))
    except (struct.error, StopIteration):
        return {}
    if _REGISTER_COUNT not in found:
        return {}
    return {"registers": found[_REGISTER_COUNT], "spills": found.get(_FRAME_SIZE, 0) // 4}


def _section(elf: bytes, name: bytes) -> bytes:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", elf, table + i * entry_size) for i in range(count)]
    names = sections[names_index][1]
    return next(
        elf[at : at + size] for label, at, size in sections if elf.startswith(name + b"\0", names + label)
    )


def _attributes(info: bytes) -> dict[int, int]:
    """For each attribute that pairs a function with a number, the largest number."""
    found: dict[int, int] = {}
    position = 0
    while position < len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, position)
        position += 4
        if form == _SIZED_ATTRIBUTE:
            if size == 8:
                found[attribute] = max(found.get(attribute, 0), *struct.unpack_from("<I", info, position + 4))
            position += size
    return found
