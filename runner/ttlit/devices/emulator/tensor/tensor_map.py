"""The 128 bytes of a tiled tensor map, as the driver and `tensormap.replace` write them."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from functools import lru_cache

from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator.tensor.faults import Invalid
from ttlit.launch.ptx_launch import PixelBox, TensorMap

SIZE = 128
MAX_RANK = 5


@dataclass(frozen=True)
class _Field:
    """Bits of the map, read as one little-endian integer."""

    start: int
    width: int

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.start

    def get(self, bits: int) -> int:
        return (bits & self.mask) >> self.start

    def put(self, bits: int, value: int) -> int:
        return bits & ~self.mask | (value << self.start) & self.mask


_ADDRESS = _Field(0, 64)
_IM2COL = _Field(64, 1)
_RANK = _Field(68, 3)
_TYPE = _Field(71, 4)
_INTERLEAVE = _Field(75, 2)
_SWIZZLE = _Field(77, 2)
_NAN_FILL = _Field(79, 1)
_TF32 = _Field(80, 1)
_L2_PROMOTION = _Field(81, 2)
_ATOMICITY = _Field(83, 2)
_LARGE = _Field(85, 1)  # a hint that some drivers set
_SWIZZLE_96 = _Field(86, 1)
_STRIDE_LOW = [_Field(96 + 32 * i, 32) for i in range(MAX_RANK - 1)]
_STRIDE_HIGH = [_Field(224 + 4 * i, 4) for i in range(MAX_RANK - 1)]
_SHAPE = [_Field(256 + 32 * i, 32) for i in range(MAX_RANK)]
_STEP = [_Field(416 + 3 * i, 3) for i in range(MAX_RANK)]
_BOX = [_Field(440 + 8 * i, 8) for i in range(MAX_RANK)]
# The driver derives these two. The copy engine works without them.
_BOX_BYTES = _Field(512, 64)
_SWIZZLE_PERIOD = _Field(576, 64)
# No recording shows where the driver keeps an im2col map's box, so it is kept where the hardware never looks.
_PIXELS = _Field(640, 16)
_LOWER, _UPPER = ([_Field(start + 16 * i, 16) for i in range(MAX_RANK - 2)] for start in (656, 704))
_CORNER_BIAS = 1 << 15

_FLAGS = (_IM2COL, _RANK, _TYPE, _INTERLEAVE, _SWIZZLE, _NAN_FILL, _TF32, _L2_PROMOTION, _ATOMICITY, _LARGE)
_KNOWN = sum(f.mask for f in (_ADDRESS, *_FLAGS, *_STRIDE_LOW, *_STRIDE_HIGH, *_SHAPE, *_STEP, *_BOX))
_READ_BY_HARDWARE = (1 << 512) - 1

# The same types go by three numberings: the map's own, the driver's and that of `tensormap.replace`.
_INTEGERS = ("u8", "u16", "u32", "s32", "u64", "s64")
_SUB_BYTE = ("b4x16", "b4x16_p64", "b6x16_p32")
_STORED_TYPES = (*_INTEGERS, "f16", "f32", "f32.ftz", "f64", "bf16", *_SUB_BYTE)
_DRIVER_TYPES = (*_INTEGERS, "f16", "f32", "f64", "bf16", "f32.ftz", "tf32", "tf32.ftz", *_SUB_BYTE)
_PTX_TYPES = (*_STORED_TYPES[:11], "tf32", "tf32.ftz", *_SUB_BYTE)
_ELEMENT_BITS = dict(
    zip(_PTX_TYPES, (8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 32, 32, 4, 4, 6), strict=True)
)
_FLOATS = ("f16", "bf16", "f32", "f32.ftz", "tf32", "tf32.ftz", "f64")

_L2_128_BYTES = 2  # what Triton asks the driver for


@dataclass(frozen=True)
class Tensor:
    """A decoded map. Dimensions are listed innermost first."""

    address: int
    element: str  # as `tensormap.replace` names it
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, for every dimension but the innermost
    box: tuple[int, ...]
    steps: tuple[int, ...]  # the box takes every n-th element
    swizzle: int  # the span in bytes, or 0
    atom: int  # bytes that a swizzle keeps together
    nan_fill: bool
    pixels: PixelBox | None = None  # in im2col mode, where `box` is channels and pixels

    @property
    def element_bits(self) -> int:
        return _ELEMENT_BITS[self.element]

    @property
    def padded(self) -> bool:
        """Whether each 16 elements of 4 or 6 bits take 16 bytes of shared memory."""
        return self.element in _SUB_BYTE[1:]

    @property
    def row_bytes(self) -> int:
        """The size of one row of the box in global memory."""
        return self.box[0] * self.element_bits // 8

    @property
    def shared_row_bytes(self) -> int:
        return self.box[0] if self.padded else self.row_bytes


def encode(tensor_map: TensorMap, address: int) -> bytes:
    """What cuTensorMapEncodeTiled returns for a tensor that starts at `address`."""
    element = _DRIVER_TYPES[tensor_map.data_type]
    span = min(tensor_map.swizzle, 3)
    element_bytes = _ELEMENT_BITS[element] // 8
    bits = _put_type(_ADDRESS.put(0, address), element)
    for field, value in (
        (_RANK, len(tensor_map.shape) - 1),
        (_SWIZZLE, span),
        (_ATOMICITY, tensor_map.swizzle - span),
        (_NAN_FILL, tensor_map.nan_fill),
        (_L2_PROMOTION, _L2_128_BYTES),
        (_BOX_BYTES, math.prod(tensor_map.box) * element_bytes),
        (_SWIZZLE_PERIOD, 128 << span if span else 16),
    ):
        bits = field.put(bits, value)
    for field, size in (
        *zip(_SHAPE, tensor_map.shape, strict=False),
        *zip(_BOX, tensor_map.box, strict=False),
    ):
        bits = field.put(bits, size - 1)
    if pixels := tensor_map.pixels:
        bits = _PIXELS.put(_IM2COL.put(bits, 1), tensor_map.box[1])
        for axis, (lower, upper, step) in enumerate(
            zip(pixels.lower, pixels.upper, pixels.steps, strict=True)
        ):
            bits = _LOWER[axis].put(_UPPER[axis].put(bits, upper + _CORNER_BIAS), lower + _CORNER_BIAS)
            bits = _STEP[axis + 1].put(bits, step - 1)
    for axis, stride in enumerate(tensor_map.strides):
        bits = _put_stride(bits, axis, stride)
    return bits.to_bytes(SIZE, "little")


def _put_type(bits: int, element: str) -> int:
    stored = _STORED_TYPES.index(element.replace("tf32", "f32"))
    return _TYPE.put(bits, stored) | (_TF32.mask if "tf32" in element else 0)  # nothing clears that flag


def _put_stride(bits: int, axis: int, stride: int) -> int:
    return _STRIDE_HIGH[axis].put(_STRIDE_LOW[axis].put(bits, stride >> 4), stride >> 36)


_PLAIN_FIELDS = {
    "global_address": _ADDRESS,
    "rank": _RANK,
    "interleave_layout": _INTERLEAVE,
    "swizzle_mode": _SWIZZLE,
    "swizzle_atomicity": _ATOMICITY,
    "fill_mode": _NAN_FILL,
}
_SIZE_FIELDS = {"box_dim": _BOX, "global_dim": _SHAPE, "element_stride": _STEP}
SCALAR_FIELDS = (*_PLAIN_FIELDS, "elemtype")
AXIS_FIELDS = (*_SIZE_FIELDS, "global_stride")


def replace(raw: bytes, field: str, axis: int, value: int) -> bytes:
    """The map with one field changed. Like the hardware, it drops the bits that do not fit."""
    bits = int.from_bytes(raw, "little")
    if field in AXIS_FIELDS and axis >= MAX_RANK - (field == "global_stride"):
        raise Invalid("fault", f"a tensor map has no {field} number {axis}")
    if field == "global_stride":
        bits = _put_stride(bits, axis, value)
    elif field in _SIZE_FIELDS:
        bits = _SIZE_FIELDS[field][axis].put(bits, value - 1)
    elif field == "elemtype" and value < len(_PTX_TYPES):
        bits = _put_type(bits, _PTX_TYPES[value])
    elif field in _PLAIN_FIELDS and not value >> _PLAIN_FIELDS[field].width:
        bits = _PLAIN_FIELDS[field].put(bits, value)
        if field == "swizzle_mode":
            bits = _SWIZZLE_96.put(bits, 0)
    else:
        raise CannotJudge(f"the emulator lacks the value {value} of a tensor map's {field}")
    return bits.to_bytes(SIZE, "little")


@lru_cache(maxsize=1024)
def decode(raw: bytes) -> Tensor:
    bits = int.from_bytes(raw, "little")
    if unknown := bits & _READ_BY_HARDWARE & ~_KNOWN:
        byte, bit = divmod(unknown.bit_length() - 1, 8)
        raise Invalid("fault", f"this is no tensor map: the reserved bit {bit} of byte {byte} is set")
    rank, stored = _RANK.get(bits) + 1, _TYPE.get(bits)
    if rank > MAX_RANK or stored >= len(_STORED_TYPES):
        raise Invalid("fault", f"this is no tensor map: it has rank {rank} and element type {stored}")
    for name, used in (
        ("the driver's im2col mode", _IM2COL.get(bits) and not _PIXELS.get(bits)),
        ("interleaved layouts", _INTERLEAVE.get(bits)),
        ("the 8-byte flip of swizzles", _ATOMICITY.get(bits) == 2),
        ("an innermost element stride", _STEP[0].get(bits)),
    ):
        if used:
            raise CannotJudge(f"the emulator lacks {name} in tensor maps")
    element = _STORED_TYPES[stored]
    span = _SWIZZLE.get(bits)
    tensor = Tensor(
        address=_ADDRESS.get(bits),
        element=element.replace("f32", "tf32") if _TF32.get(bits) else element,
        shape=tuple(field.get(bits) + 1 for field in _SHAPE[:rank]),
        strides=tuple(
            _STRIDE_LOW[i].get(bits) << 4 | _STRIDE_HIGH[i].get(bits) << 36 for i in range(rank - 1)
        ),
        box=tuple(field.get(bits) + 1 for field in _BOX[:rank]),
        steps=tuple(field.get(bits) + 1 for field in _STEP[:rank]),
        swizzle=16 << span if span else 0,
        atom={0: 16, 1: 32, 3: 64}[_ATOMICITY.get(bits)],
        nan_fill=bool(_NAN_FILL.get(bits)),
    )
    if _IM2COL.get(bits):
        lower, upper = (
            tuple(f.get(bits) - _CORNER_BIAS for f in each[: rank - 2]) for each in (_LOWER, _UPPER)
        )
        pixels = PixelBox(lower, upper, tensor.steps[1:-1])
        tensor = dataclasses.replace(tensor, box=(tensor.box[0], _PIXELS.get(bits)), pixels=pixels)
    _validate(tensor)
    return tensor


def _validate(tensor: Tensor) -> None:
    """The driver's rules, which nothing enforces on a map made on the device."""
    alignment = 32 if tensor.padded else 16
    if tensor.address % alignment or any(stride % alignment for stride in tensor.strides):
        raise Invalid(
            "misaligned",
            f"a tensor map's address and strides must be multiples of {alignment} bytes, "
            f"but are {tensor.address:#x} and {list(tensor.strides)}",
        )
    row = tensor.shared_row_bytes
    for broken, rule in (
        (row % 16, f"box rows of {row} bytes, which is no multiple of 16"),
        (0 < tensor.swizzle < row, f"box rows of {row} bytes, wider than its {tensor.swizzle}-byte swizzle"),
        (tensor.padded and tensor.box[0] != 128, f"padded box rows of {tensor.box[0]} elements, not 128"),
        (tensor.padded and tensor.shape[0] % 128, "padded rows that are no multiple of 128 elements"),
        (tensor.atom > 16 and tensor.swizzle != 128, f"{tensor.atom}-byte atoms with no 128-byte swizzle"),
        (tensor.nan_fill and tensor.element not in _FLOATS, f"NaN fill for the type {tensor.element}"),
    ):
        if broken:
            raise Invalid("fault", f"the tensor map is invalid: it has {rule}")
