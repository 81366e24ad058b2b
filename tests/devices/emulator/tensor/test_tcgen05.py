"""The forms of tcgen05 that Triton's kernels in the census do not reach, and its faults."""

import numpy as np
import pytest

from devices.emulator.tensor.blackwell import (
    COLUMNS,
    core_matrices,
    instruction_descriptor,
    run,
    shared_descriptor,
    vector,
)
from ttlit.base.errors import CannotJudge, Failure

A, B = shared_descriptor(0), shared_descriptor(4096)
F16 = "tcgen05.mma.cta_group::1.kind::f16"
NUMBERED = np.arange(128 * COLUMNS, dtype=np.uint32).reshape(128, COLUMNS)


def numbers(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def operands(a, b):
    image = np.zeros(8192, np.uint8)
    image[: a.nbytes], image[4096 : 4096 + b.nbytes] = core_matrices(a), core_matrices(b)
    return image


@pytest.mark.parametrize(
    ("flags", "tail", "sign", "kept"),
    [
        (0, "%no", 1, 0),
        (1 << 13, "%yes", -1, 1),
        (1 << 14, "{0, 0, 0, 0}, %yes", -1, 1),
        (3 << 13, "%yes, 3", 1, 1 / 8),
    ],
)
def test_negation_and_scaling_of_the_accumulator(flags, tail, sign, kept):
    a, b, c = numbers(128, 16), numbers(24, 16), numbers(128, COLUMNS, dtype=np.float32)
    issued = f"{F16} [%tmem+8], {A}, {B}, {instruction_descriptor(128, 24, flags=flags)}, {tail};"
    found = run(issued, shared=operands(a, b), tmem=c.view(np.uint32)).view(np.float32)[0]
    c[:, 8:32] = sign * a.astype(np.float32) @ b.T + kept * c[:, 8:32]
    np.testing.assert_array_equal(found, c)


@pytest.mark.parametrize("first_lane", [0, 16])
def test_64_rows_take_half_of_each_quarter(first_lane):
    a, b = numbers(64, 16), numbers(8, 16)
    issued = f"{F16} [%tmem+{first_lane << 16}], {A}, {B}, {instruction_descriptor(64, 8)}, %no;"
    expected = np.zeros((4, 32, COLUMNS), np.float32)
    expected[:, first_lane : first_lane + 16, :8] = (a @ b.T).reshape(4, 16, 8)
    np.testing.assert_array_equal(
        run(issued, shared=operands(a, b)).view(np.float32)[0], expected.reshape(128, -1)
    )


def test_a_pair_with_128_rows_folds_its_right_half_under_the_left():
    a, b = numbers(128, 16), numbers(32, 16)
    shared = np.stack([operands(a[:64], b[:16]), operands(a[64:], b[16:])])
    issued = f"tcgen05.mma.cta_group::2.kind::f16 [%tmem], {A}, {B}, {instruction_descriptor(128, 32)}, %no;"
    found = run(issued, shared=shared, ctas=2).view(np.float32)
    np.testing.assert_array_equal(
        np.concatenate([found[:, :64, :16], found[:, 64:, :16]], 2).reshape(128, 32), a @ b.T
    )


def test_transposed_tf32_is_swizzled_in_atoms_of_32_bytes():
    a, b = numbers(128, 8, dtype=np.float32), numbers(64, 8, dtype=np.float32)
    image = operands(a, b)
    for (n, k), value in np.ndenumerate(b):
        address = n % 32 * 4 + k % 4 * 128 + k // 4 * 512 + n // 32 * 1024
        image[4096:].view(np.float32)[(address ^ address >> 2 & 0x60) // 4] = value
    tile = shared_descriptor(4096, leading=1024, stride=512, swizzle="128 in atoms of 32")
    bits = instruction_descriptor(128, 64, a=2, b=2, flags=1 << 16)
    found = run(f"tcgen05.mma.cta_group::1.kind::tf32 [%tmem], {A}, {tile}, {bits}, %no;", shared=image)
    np.testing.assert_array_equal(found.view(np.float32)[0], a @ b.T)


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        ("128x256b", range(128)),
        ("128x128b", range(128)),
        ("64x128b.warpx2::02_13", [*range(64)] * 2),
        ("64x128b.warpx2::01_23", [*range(32)] * 2 + [*range(32, 64)] * 2),
        ("32x128b.warpx4", [*range(32)] * 4),
    ],
)
def test_copy_shapes(shape, rows):
    source, width = NUMBERED[:, :8] + 1, 8 if "256" in shape else 4
    expected = np.zeros_like(NUMBERED)
    expected[:, 16 : 16 + width] = source[rows, :width]
    found = run(f"tcgen05.cp.cta_group::1.{shape} [%tmem+16], {A};", shared=core_matrices(source))
    np.testing.assert_array_equal(found[0], expected)


# The lane and column of a thread's register, as the figures of the ISA draw them.
@pytest.mark.parametrize(
    ("shape", "split", "cell"),
    [
        ("16x64b.x4", "", lambda t, r: (t // 4 + 8 * (t & 1), 2 * r + (t >> 1 & 1))),
        ("16x128b.x2", "", lambda t, r: (t // 4 + (0, 8, 0, 8)[r], t % 4 + (0, 0, 4, 4)[r])),
        ("16x256b.x1", "", lambda t, r: (t // 4 + (0, 0, 8, 8)[r], 2 * (t % 4) + (0, 1, 0, 1)[r])),
        ("16x32bx2.x4", ", 20", lambda t, r: (t % 16, r + 20 * (t >= 16))),
    ],
)
def test_load_shapes(shape, split, cell):
    by_all = f"""tcgen05.ld.sync.aligned.{shape}.b32 {vector(4)}, [%own+{16 << 16 | 8}]{split};
    tcgen05.wait::ld.sync.aligned;
    tcgen05.st.sync.aligned.32x32b.x4.b32 [%own], {vector(4)};
    tcgen05.wait::st.sync.aligned;"""
    expected = [[NUMBERED[t // 32 * 32 + 16 :, 8:][cell(t % 32, r)] for r in range(4)] for t in range(128)]
    np.testing.assert_array_equal(run(by_all=by_all, tmem=NUMBERED)[0, :, :4], expected)


@pytest.mark.parametrize(
    ("by_all", "kind", "words"),
    [
        (
            "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%v0}, [%tmem];",
            "out of bounds",
            "its warp owns lanes 32 to 63",
        ),
        ("tcgen05.ld.sync.aligned.32x32b.x2.b32 {%v0, %v1}, [%own+63];", "out of bounds", "columns 63 to 64"),
        (f"tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%v0}}, [%own+{16 << 16}];", "misaligned", "lane 16"),
        (
            "add.u32 %v0, %own, %t; tcgen05.ld.sync.aligned.32x32b.x1.b32 {%v0}, [%v0];",
            "fault",
            "same in all",
        ),
        ("tcgen05.st.sync.aligned.32x32b.x1.b32 [%own], {%t};", "race", "tcgen05.wait::st"),
    ],
)
def test_faults_of_loads_and_stores(by_all, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        run(by_all=by_all)
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("address", "a", "bits", "kind", "words"),
    [
        (0, A, instruction_descriptor(32, 8), "fault", "M = 32"),
        (0, A, instruction_descriptor(128, 0), "fault", "N = 0"),
        (0, A, instruction_descriptor(128, 8, a=2), "fault", "invalid type 2 for A"),
        (0, A | 7 << 61, instruction_descriptor(128, 8), "fault", "no valid swizzle"),
        (0, shared_descriptor(15360), instruction_descriptor(128, 8), "out of bounds", "shared memory"),
        (60, A, instruction_descriptor(128, 8), "out of bounds", "columns 60 to 67"),
        (16 << 16, A, instruction_descriptor(128, 8), "misaligned", "lane 16"),
    ],
)
def test_faults_of_a_product(address, a, bits, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        run(f"{F16} [%tmem+{address}], {a}, {B}, {bits}, %no;")
    assert caught.value.kind == kind
    assert caught.value.message.startswith(f"`{F16}`")


@pytest.mark.parametrize(
    ("issued", "words"),
    [
        (
            f"{F16} [%tmem], {A}, {B}, {instruction_descriptor(128, 8, flags=1 << 29)}, %no;",
            "bit 29 of the instruction",
        ),
        (f"{F16} [%tmem], {A}, {B}, {instruction_descriptor(128, 8, flags=4)}, %no;", "sparse"),
        (
            f"{F16} [%tmem], {A | 1 << 52}, {B}, {instruction_descriptor(128, 8)}, %no;",
            "bit 52 of the shared",
        ),
        (
            f"{F16} [%tmem], {A}, {B}, {instruction_descriptor(128, 8)}, {{1, 0, 0, 0}}, %no;",
            "disabled output lanes",
        ),
        (f"tcgen05.mma.ws.cta_group::1.kind::f16 [%tmem], {A}, {B}, 0, %no;", r"`\.ws`"),
        (f"tcgen05.cp.cta_group::1.128x256b.b8x16.b4x16_p64 [%tmem], {A};", r"`\.b8x16`"),
        ("tcgen05.shift.cta_group::1.down [%tmem];", "tcgen05.shift"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(issued, words):
    with pytest.raises(CannotJudge, match=words):
        run(issued)


def test_a_pair_needs_a_peer():
    with pytest.raises(Failure, match="no peer"):
        run(f"tcgen05.mma.cta_group::2.kind::f16 [%tmem], {A}, {B}, {instruction_descriptor(256, 16)}, %no;")
