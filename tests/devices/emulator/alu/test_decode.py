"""The table of forms: what it refuses, and the contract that the interpreter relies on."""

import re

import numpy as np
import pytest

from tools.evidence.hardware.probe import random_bits
from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.alu import decode
from ttlit.devices.emulator.alu.forms import spellings
from ttlit.devices.emulator.alu.types import width_of


def test_other_units_opcodes_are_left_to_them():
    assert decode("ld", ("global", "b32"), 1) is None


@pytest.mark.parametrize(
    ("text", "results", "sources", "message"),
    [
        ("add.fast.f32", 1, 2, "the modifier `.fast` of `add.fast.f32`"),
        ("cvt.rs.f16x2.f32", 1, 3, "the modifier `.rs`"),
        ("add.rn.rz.f32", 1, 2, "combination of modifiers: `add.rn.rz.f32`"),
        ("add.ftz.ftz.f32", 1, 2, "combination"),
        ("add.sat.u32", 1, 2, "combination"),
        ("mul.s32", 1, 2, "combination"),
        ("cvt.f16.f32", 1, 1, "combination"),
        ("setp.ltu.s32", 1, 2, "combination"),
        ("max.f16", 1, 3, "combination"),
        ("add.s32", 2, 2, "with 1 destination operands, not 2"),
        ("fma.rn.f32", 1, 2, "with 3 source operands, not 2"),
    ],
)
def test_what_is_not_understood_is_refused(text, results, sources, message):
    opcode, *modifiers = text.split(".")
    with pytest.raises(CannotJudge, match=re.escape(message)):
        decode(opcode, tuple(modifiers), results, sources)


def test_only_the_order_of_types_matters():
    one = np.array([0x3F800000], np.uint32)
    assert decode("cvt", ("s32", "f32", "rzi"), 1).compute(one).tolist() == [1]
    assert decode("cvt", ("f32", "rz", "s32"), 1).compute(np.array([1], np.uint32)).tolist() == one.tolist()


def test_every_form_returns_fresh_raw_bits_and_keeps_its_sources():
    def dtype_of(type_name):
        return np.dtype(bool if type_name == "pred" else f"u{width_of(type_name) // 8}")

    lanes = {np.dtype(f"u{size}"): random_bits("lanes", 8, f"u{size}").reshape(2, 4) for size in (1, 2, 4, 8)}
    lanes[np.dtype(bool)] = lanes[np.dtype("u1")] < 128
    for each in lanes.values():
        each.flags.writeable = False
    with np.errstate(all="ignore"):
        for spelling in spellings():
            operation = decode(*spelling)
            sources = [lanes[dtype_of(name)] for name in operation.sources]
            results = operation.compute(*sources)
            results = results if len(operation.results) > 1 else (results,)
            found = [
                (each.dtype, each.shape, each.flags.writeable, each.flags.c_contiguous) for each in results
            ]
            assert found == [(dtype_of(name), (2, 4), True, True) for name in operation.results], spelling
