"""The functions that the driver provides: `vprintf` and `__assertfail`."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import numpy as np

from ttlit.base.errors import CannotJudge, Failure
from ttlit.devices.emulator.decoder import Step
from ttlit.devices.emulator.lanes import Array, Lanes
from ttlit.devices.emulator.machine import Cta
from ttlit.devices.emulator.memory.addresses import REGION_BITS
from ttlit.devices.emulator.memory.spaces import GENERIC, LOCAL
from ttlit.devices.emulator.order.actors import Actor

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z|j|t)?(.?)", re.S)


def _argument(cta: Cta, lanes: Lanes, place: int, dtype: str) -> Array:
    size = np.dtype(dtype).itemsize
    return LOCAL.load(Actor(cta, lanes), np.full(lanes.count, place), size)[0].view(dtype)[:, 0]


def _string(cta: Cta, lanes: Lanes, address: int) -> str:
    buffer = cta.machine.buffers.get(address >> REGION_BITS)
    if buffer is None or not buffer.base <= address < buffer.end:
        cta.fail("out of bounds", f"is given a string at {address:#x}, which is not in global memory", lanes)
    return buffer.data[address - buffer.base :].tobytes().partition(b"\0")[0].decode(errors="replace")


def _print(places: list[int]) -> Step:
    def step(cta: Cta, lanes: Lanes) -> None:
        cta.needs_own_turn()
        for part, address in lanes.by_value(_argument(cta, lanes, places[0], "i8")):
            lines, count = _format(
                cta, part, _string(cta, part, address), _argument(cta, part, places[1], "i8")
            )
            cta.machine.printed += lines
            counts = np.full((part.count, 1), count, np.int32).view(np.uint8)
            LOCAL.store(Actor(cta, part), np.full(part.count, places[2]), counts)

    return step


def _format(cta: Cta, lanes: Lanes, text: str, arguments: Array) -> tuple[list[str], int]:
    """Each lane's text, and how many arguments it took."""
    columns: list[list[str]] = []
    offset = position = count = 0
    for found in _CONVERSION.finditer(text):
        flags, length, letter = found.groups()
        columns.append([text[position : found.start()] + ("%" if letter == "%" else "")] * lanes.count)
        position = found.end()
        if letter == "%":
            continue
        if not letter or letter not in "diuxXocpsfFeEgGaA":
            raise CannotJudge(f"the emulator lacks `{found[0]}` in printf", cta.line)
        size = 8 if letter in "psfFeEgGaA" or length in ("l", "ll", "z", "j", "t") else 4
        offset += -offset % size
        raw = GENERIC.load(Actor(cta, lanes), arguments + offset, size)[0]
        offset, count = offset + size, count + 1
        kind = "f" if letter in "fFeEgGaA" else "i" if letter in "di" else "u"
        values: list[Any] = raw.view(f"{kind}{ ({'h': 2, 'hh': 1}.get(length, size)) }")[:, 0].tolist()
        if letter == "s":
            values = [_string(cta, lanes, value) for value in values]
        elif letter == "p":
            values = [hex(value) if value else "(nil)" for value in values]
        elif letter in "aA":
            values = [re.sub(r"\.?0*p", "p", value.hex()) for value in values]
        elif letter == "c":
            values = [value & 0xFF for value in values]
        pattern = f"%{flags}{'s' if letter in 'paA' else letter}"
        columns.append([pattern % value for value in values])
    columns.append([text[position:]] * lanes.count)
    return ["".join(parts) for parts in zip(*columns, strict=True)], count


def _fail_assertion(places: list[int]) -> Step:
    def step(cta: Cta, lanes: Lanes) -> None:
        cta.needs_own_turn()
        message, file = (_string(cta, lanes, int(_argument(cta, lanes, at, "i8")[0])) for at in places[:2])
        line = int(_argument(cta, lanes, places[2], "u4")[0])
        in_test = PurePath(file).stem == "kernel" and line > 0
        place = f"{cta.reporter.source}:{line}" if in_test else cta.place
        who = cta.reporter.name_warps(cta.position, lanes.warps, cta.partitions)
        report = f"the assertion `{message}` fails\n  {place}: in {who}, first in thread {lanes.first}"
        raise Failure("assertion", report, line if in_test else cta.line)

    return step


# Each takes the local addresses of its arguments and then of its results.
BUILT_IN: dict[str, Callable[[list[int]], Step]] = {"vprintf": _print, "__assertfail": _fail_assertion}
