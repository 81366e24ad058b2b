"""Changes a PARAM or a LET, and with it whatever the test derives from that."""

from __future__ import annotations

import math

from ttlit.fuzz.dice import Dice
from ttlit.header.model import Case
from ttlit.header.variants import overridden

_KINDRED_DTYPES = (("f16", "bf16", "f32"), ("i8", "i16", "i32", "i64"), ("f8E4M3FN", "f8E5M2"))


def _near(dice: Dice, text: str) -> str | None:
    for dtypes in _KINDRED_DTYPES:
        if text in dtypes:
            return dice.pick([each for each in dtypes if each != text])
    if not text.isdecimal():
        return None
    number = int(text)
    if number.bit_count() == 1 and number > 2:  # likely a tile's side, which must stay a power of two
        return str(dice.pick((number // 2, number // 2, number * 2)))
    unit = math.gcd(number, 16)  # which keeps strides aligned, and hints true
    nearby = number - unit, number + unit, number // unit // 2 * unit, unit
    return str(dice.pick([each for each in nearby if 0 < each != number]))


def with_another_value(dice: Dice, case: Case) -> Case | None:
    written = {d.name: d.text for d in case.file.definitions if d.role == "LET"} | dict(case.values)
    for name in dice.shuffled(written):
        is_an_option = any(name == value.text for _, value in case.file.options)  # those have their own rules
        if not is_an_option and (text := _near(dice, written[name])):
            return overridden(case, {name: text})
    return None
