"""Integer instructions against Python's unbounded integers."""

import numpy as np
import pytest

from tools.evidence.hardware.operands import operands
from ttlit.devices.emulator.alu import decode
from ttlit.devices.emulator.alu.types import width_of


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


REFERENCES = {
    "add": lambda width, a, b: a + b,
    "sub": lambda width, a, b: a - b,
    "mul.lo": lambda width, a, b: a * b,
    "mul.hi": lambda width, a, b: a * b >> width,
    "mad.hi": lambda width, a, b, c: (a * b >> width) + c,
    "div": lambda width, a, b: truncated(a, b) if b else -1,
    "rem": lambda width, a, b: a - b * truncated(a, b) if b else -1,
    "min": lambda width, a, b: min(a, b),
    "max": lambda width, a, b: max(a, b),
    "sad": lambda width, a, b, c: abs(a - b) + c,
    "shr": lambda width, a, b: a >> b,
}


def operation_of(text):
    opcode, *modifiers = text.split(".")
    return decode(opcode, tuple(modifiers), 1)


@pytest.mark.parametrize("type_name", ["u16", "s16", "u32", "s32", "u64", "s64"])
@pytest.mark.parametrize("name", REFERENCES)
def test_arithmetic_wraps_the_exact_result(name, type_name):
    operation, width = operation_of(f"{name}.{type_name}"), width_of(type_name)
    sources = operands(operation.sources, 2048, name)
    numbers = [
        bits.view(f"{kind[0].replace('s', 'i')}{bits.itemsize}").tolist()
        for bits, kind in zip(sources, operation.sources, strict=True)
    ]
    with np.errstate(all="ignore"):
        results = operation.compute(*sources).tolist()
    assert results == [REFERENCES[name](width, *row) % 2**width for row in zip(*numbers, strict=True)]


@pytest.mark.parametrize(("name", "sign"), [("add", 1), ("sub", -1)])
def test_carries_chain_into_wider_numbers(name, sign):
    a_low, b_low, a_high, b_high = operands(["u64"] * 4, 2048, name)
    low, carry = operation_of(f"{name}.cc.u64").compute(a_low, b_low)
    high = operation_of(f"{name}c.u64").compute(a_high, b_high, carry)

    def joined(upper, lower):
        return upper.astype(object) << 64 | lower.astype(object)

    expected = (joined(a_high, a_low) + sign * joined(b_high, b_low)) % 2**128
    assert joined(high, low).tolist() == expected.tolist()
