"""`tcgen05.mma` with exact rounding gives the words that others measured on a B200.

The words, and the seeds from which their inputs are drawn, are published in sf-tensor/tcgen05 on GitHub
(tcgen05_model/validation.py, commit 6f19f22).
"""

import random

import numpy as np
import pytest

from devices.emulator.tensor.blackwell import (
    COLUMNS,
    core_matrices,
    instruction_descriptor,
    run,
    shared_descriptor,
)

# The code of each type in an instruction descriptor, its bits, and how one element is drawn.
TYPES = {
    "tf32": (2, 32, lambda draw: finite_word(draw)),
    "bf16": (1, 16, lambda draw: finite_word(draw) >> 16),
    "f16": (0, 16, lambda draw: draw.getrandbits(16)),
    "e4m3": (0, 8, lambda draw: draw.randrange(0x7F)),
    "e5m2": (1, 8, lambda draw: draw.randrange(0x7C)),
    "e2m3": (3, 6, lambda draw: draw.randrange(64)),
    "e3m2": (4, 6, lambda draw: draw.randrange(64)),
    "e2m1": (5, 4, lambda draw: draw.randrange(16)),
}


def finite_word(draw):
    word = draw.getrandbits(32)
    return word & 0x807FFFFF if word >> 23 & 255 == 255 else word


def first_result(kind, bits, a, b, c, descriptor, scales=()):
    """Every row of A is `a` and every column of B is `b`. Each half of them fills a chunk, then padding."""

    def tile(codes, rows):
        halves = (codes[: len(codes) // 2], codes[len(codes) // 2 :])
        row = b"".join(
            sum(code << bits * i for i, code in enumerate(half)).to_bytes(16, "little") for half in halves
        )
        return core_matrices(np.tile(np.frombuffer(row, np.uint8), (rows, 1)))

    cells = np.full((128, COLUMNS), c, np.uint32)
    for column, codes in zip((32, 48), scales, strict=False):
        cells[:, column : column + 4] = int.from_bytes(bytes(codes), "little")
    operands = f"{shared_descriptor(0)}, {shared_descriptor(4096)}, {descriptor}"
    operands += ", [%tmem+32], [%tmem+48]" * bool(scales)
    issued = f"tcgen05.mma.cta_group::1.kind::{kind} [%tmem], {operands}, %yes;"
    found = run(issued, shared=np.concatenate([tile(a, 128), tile(b, 8)]), tmem=cells, exact_mma=True)[
        0, :, :8
    ]
    assert (found == found[0, 0]).all()
    return int(found[0, 0])


@pytest.mark.parametrize(
    ("kind", "name", "seed", "words"),
    [
        ("tf32", "tf32", 104, [0xFF800000, 0xFC347E7C]),
        ("f16", "bf16", 104, [0x7F800000, 0x7F800000]),
        ("f16", "f16", 103, [0x7FFFFFFF, 0x49776BBA]),
        ("f8f6f4", "e4m3", 104, [0xEC63D12A, 0x452AF963]),
        ("f8f6f4", "e5m2", 300, [0x4D92B09A, 0x4C9C1102]),
        ("f8f6f4", "e2m3", 301, [0xC29DD800, 0x449D14C1]),
        ("f8f6f4", "e3m2", 302, [0x52C9EC63, 0xC33B7700]),
        ("f8f6f4", "e2m1", 303, [0xC1FE0000, 0xDC3B62A3]),
    ],
)
def test_floats(kind, name, seed, words):
    (code, bits, element), draw = TYPES[name], random.Random(seed)
    for word in words:
        a, b = ([element(draw) for _ in range(256 // max(bits, 8))] for _ in "ab")
        assert (
            first_result(kind, bits, a, b, finite_word(draw), instruction_descriptor(128, 8, code, code))
            == word
        )


@pytest.mark.parametrize(
    ("signed", "saturate", "seed", "word"),
    [
        ((0, 0), 0, 500, 0x078A5C64),
        ((1, 0), 0, 501, 0xF66E2FA6),
        ((0, 1), 0, 502, 0xD73F1A46),
        ((1, 1), 1, 503, 0x8063D12F),
    ],
)
def test_integers(signed, saturate, seed, word):
    draw = random.Random(seed)
    a, b = ([draw.randrange(256) for _ in range(32)] for _ in "ab")
    descriptor = instruction_descriptor(128, 8, *signed, d=2, flags=saturate << 3)
    assert first_result("i8", 8, a, b, finite_word(draw), descriptor) == word


@pytest.mark.parametrize(
    ("kind", "depth", "count", "seed", "word"),
    [
        ("mxf8f6f4.block_scale", 32, 1, 910, 0x3F094000),
        ("mxf4.block_scale", 64, 2, 920, 0x46BA8000),
        ("mxf4nvf4.block_scale.scale_vec::2X", 64, 2, 921, 0x40580000),
        ("mxf4nvf4.block_scale.scale_vec::4X", 64, 4, 922, 0xC6A88896),
    ],
)
def test_power_of_two_scales(kind, depth, count, seed, word):
    draw, code = random.Random(seed), 5 if depth == 32 else 1
    a, b = ([draw.randrange(16) for _ in range(depth)] for _ in "ab")
    scales = [[draw.randrange(115, 140) for _ in range(count)] for _ in "ab"]
    descriptor = instruction_descriptor(128, 8, code, code, d=0, flags=1 << 23)
    assert first_result(kind, 4, a, b, 0, descriptor, scales) == word


def test_e4m3_scales():
    draw, descriptor = random.Random(700), instruction_descriptor(128, 8, 1, 1, d=0)
    for word in (0x4429730B, 0xC30545D3):
        a, b = ([draw.randrange(16) for _ in range(64)] for _ in "ab")
        c = finite_word(draw)
        scales = [[draw.randrange(0x77) for _ in range(4)] for _ in "ab"]
        assert first_result("mxf4nvf4.block_scale.block16", 4, a, b, c, descriptor, scales) == word


def test_fp4_products_are_summed_before_they_are_cut_off():
    a = "eeb6 08f9 ab39 f7e0 2615 a864 7c6b 1c6d bb86 c8c5 041f 16f5 2465 a7b7 01ad bfe7"
    b = "6cb2 89b4 3d29 9c18 7263 d29a 59f5 a860 8dd2 cc52 834f f11a ba5b f3be a571 178a"
    a, b = ([int(digit, 16) for digit in text.replace(" ", "")] for text in (a, b))
    scales, descriptor = (
        ([0x09, 0x7C, 0x6D, 0x44], [0x07, 0x78, 0x26, 0x79]),
        instruction_descriptor(128, 8, 1, 1, d=0),
    )
    assert first_result("mxf4nvf4.block_scale.block16", 4, a, b, 0x094E5986, descriptor, scales) == 0x49FCAFB7
