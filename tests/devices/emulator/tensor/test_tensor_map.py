"""Tensor maps. The recordings from hardware check their bytes; these check what the decoder makes of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttlit.base.errors import CannotJudge, Failure, Problem
from ttlit.devices.emulator.tensor.tensor_map import decode, encode, replace
from ttlit.launch.ptx_launch import Pointer, TensorMap

F16 = 6
VALID = encode(TensorMap(Pointer(0), F16, (100, 50), (208,), (64, 8), swizzle=3), 0x1000)


@st.composite
def maps(draw):
    rank, swizzle = draw(st.integers(1, 5)), draw(st.integers(0, 3))
    shape = draw(st.tuples(*[st.integers(1, 2**32)] * rank))
    strides = draw(st.tuples(*[st.integers(0, 2**36 - 1).map(lambda n: 16 * n)] * (rank - 1)))
    row = 8 * draw(st.integers(1, 2**swizzle if swizzle else 32))
    box = (row, *draw(st.tuples(*[st.integers(1, 256)] * (rank - 1))))
    return TensorMap(Pointer(0), F16, shape, strides, box, swizzle, draw(st.booleans()))


@given(maps(), st.integers(0, 2**44).map(lambda n: 16 * n))
def test_the_host_and_the_device_make_the_same_tensor(described, address):
    fields = [("global_address", 0, address), ("rank", 0, len(described.shape) - 1), ("elemtype", 0, F16)]
    fields += [("swizzle_mode", 0, described.swizzle), ("fill_mode", 0, described.nan_fill)]
    for name, values in (
        ("global_dim", described.shape),
        ("global_stride", described.strides),
        ("box_dim", described.box),
    ):
        fields += [(name, axis, value) for axis, value in enumerate(values)]
    made = bytes(128)
    for field in fields:
        made = replace(made, *field)
    tensor = decode(encode(described, address))
    assert tensor == decode(made)
    assert (tensor.address, tensor.element, tensor.nan_fill) == (address, "f16", described.nan_fill)
    assert (tensor.shape, tensor.strides, tensor.box) == (described.shape, described.strides, described.box)
    assert tensor.swizzle == (0, 32, 64, 128)[described.swizzle]


@given(st.sets(st.integers(0, 511), min_size=1, max_size=4))
def test_a_changed_map_is_another_tensor_or_is_refused(flips):
    flips -= {81, 82, 85}  # hints
    changed = int.from_bytes(VALID, "little") ^ sum(1 << bit for bit in flips)
    try:
        tensor = decode(changed.to_bytes(128, "little"))
    except Problem as problem:
        assert "tensor map" in problem.message
    else:
        # The flags, and the address, first stride, sizes and box of a rank of two.
        used = {
            *range(80),
            83,
            84,
            *range(96, 128),
            *range(224, 228),
            *range(256, 320),
            *range(416, 422),
            *range(440, 456),
        }
        assert (tensor != decode(VALID)) == bool(flips & used)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (("global_address", 0, 0x1008), "misaligned", "multiples of 16"),
        (("box_dim", 0, 12), "fault", "no multiple of 16"),
        (("swizzle_mode", 0, 2), "fault", "wider than its 64-byte swizzle"),
        (("rank", 0, 6), "fault", "rank 7"),
        (("elemtype", 0, 14), "misaligned", "multiples of 32"),
        (("global_stride", 4, 16), "fault", "no global_stride number 4"),
    ],
)
def test_invalid_maps(change, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        decode(replace(VALID, *change))
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("change", "words"), [(("interleave_layout", 0, 1), "interleaved"), (("swizzle_mode", 0, 4), "value 4")]
)
def test_what_is_not_modelled_is_refused_by_name(change, words):
    with pytest.raises(CannotJudge, match=words):
        decode(replace(VALID, *change))
