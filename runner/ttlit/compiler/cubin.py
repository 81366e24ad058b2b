"""Reads a kernel's register count, stack frame and machine code from its cubin, which needs no GPU."""

from __future__ import annotations

import io
import struct

_REGISTER_COUNT, _FRAME_SIZE = 0x2F, 0x11
_SIZED_ATTRIBUTE = 4


def resources(cubin: bytes) -> dict[str, int]:
    """`registers` a thread, and `spills` in 32-bit words of local memory, as Triton counts them."""
    from elftools.elf.elffile import ELFFile  # 40 ms, which commands that compile nothing are spared

    section = ELFFile(io.BytesIO(cubin)).get_section_by_name(".nv.info") if cubin else None
    found = _attributes(section.data()) if section else {}
    if _REGISTER_COUNT not in found:
        return {}
    return {"registers": found[_REGISTER_COUNT], "spills": found.get(_FRAME_SIZE, 0) // 4}


def machine_code(cubin: bytes) -> bytes:
    from elftools.elf.elffile import ELFFile

    sections = ELFFile(io.BytesIO(cubin)).iter_sections() if cubin else ()
    return b"".join(section.data() for section in sections if section.name.startswith(".text."))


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
