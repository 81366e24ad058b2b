"""TMA: loads, stores and reductions in every layout, fills, multicast, and the bytes of tensor maps."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

from tools.evidence.hardware.copy_kernel import COMMIT_AND_WAIT, TENSOR, copy_launch, wait_for
from tools.evidence.hardware.probe import Probe, random_bits
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import PtxLaunch, TensorMap

# The driver's element types, in its order, with their sizes.
_TYPES = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8, "f16": 2, "f32": 4, "f64": 8, "bf16": 2}
_TYPES |= {"f32.ftz": 4, "tf32": 4, "tf32.ftz": 4}
_FLOATS = [name for name in _TYPES if "f" in name]
_SWIZZLES = (0, 32, 64, 128)
_LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"

Corner = tuple[int, ...]


def _map(element: str, shape: Corner, box: Corner, swizzle: int = 0, nan_fill: bool = False) -> TensorMap:
    """With a gap after each row and each plane."""
    strides, size = [], shape[0] * _TYPES[element]
    for extent in shape[1:]:
        strides.append(size + -size % 16 + 16)
        size = strides[-1] * extent
    return TensorMap(
        TENSOR, list(_TYPES).index(element), shape, tuple(strides), box, _SWIZZLES.index(swizzle), nan_fill
    )


def _element_bytes(tensor_map: TensorMap) -> int:
    return list(_TYPES.values())[tensor_map.data_type]


def _tensor(tensor_map: TensorMap) -> Allocation:
    size = tensor_map.shape[-1] * (tensor_map.strides or (_element_bytes(tensor_map),))[-1]
    return Allocation("tensor", random_bits(repr(tensor_map.shape), size + -size % 16 + 32))


def _at(corner: Corner) -> tuple[str, str]:
    moves = " ".join(f"mov.b32 %w{axis}, {value};" for axis, value in enumerate(corner))
    return moves, "[%map, {" + ", ".join(f"%w{axis}" for axis in range(len(corner))) + "}]"


def _room(tensor_map: TensorMap) -> int:
    """For one box. An odd number of lines, so that each box starts in another phase of the swizzle."""
    row = max(tensor_map.box[0] * _element_bytes(tensor_map), _SWIZZLES[tensor_map.swizzle])
    return (-(-row * math.prod(tensor_map.box[1:]) // 128) | 1) * 128


def _load(tensor_map: TensorMap, corners: list[Corner]) -> PtxLaunch:
    room, lines = _room(tensor_map), []
    for index, (moves, box) in enumerate(map(_at, corners)):
        lines.append(f"{moves} {_LOAD.format(len(tensor_map.box))} [%tiles+{index * room}], {box}, [%bar];")
    lines.append(wait_for(len(corners) * math.prod(tensor_map.box) * _element_bytes(tensor_map)))
    return copy_launch("\n".join(lines), _tensor(tensor_map), tensor_map, room * len(corners))


def _store(tensor_map: TensorMap, corners: list[Corner], reduction: str = "") -> PtxLaunch:
    room, rank, lines = _room(tensor_map), len(tensor_map.box), []
    opcode = (
        f"cp{'.reduce' * bool(reduction)}.async.bulk.tensor.{rank}d.global.shared::cta{reduction}.bulk_group"
    )
    for index, (moves, box) in enumerate(map(_at, corners)):
        lines.append(f"{moves} {opcode} {box}, [%tiles+{index * room}]; {COMMIT_AND_WAIT}")
    return copy_launch("\n".join(lines), _tensor(tensor_map), tensor_map, room * len(corners))


def _on_edge_values(build: Callable[[], PtxLaunch], size: int) -> PtxLaunch:
    """Puts zeros, subnormals, ties, infinities and NaNs of each float type among the noise."""
    launch = build()
    bits = 8 * size
    infinities = {2: (0x7C00, 0x7F80), 4: (0x7F800000,), 8: (0x7FF << 52,)}[size]
    edges = [0, 1, 2, 0x1FFF, 0x3000, 1 << bits - 3, (1 << bits - 2) + 0x1000, (1 << bits - 2) + 0x3000]
    for infinity in infinities:
        smallest_normal = infinity & -infinity
        edges += [infinity - 1, infinity, infinity + 1, infinity + smallest_normal // 2, smallest_normal - 1]
        edges += [smallest_normal, smallest_normal + 1]
    edges += [edge | 1 << bits - 1 for edge in edges]
    for allocation in launch.allocations[0], launch.allocations[2]:
        values = allocation.data.view(f"<u{size}")
        for index, pick in enumerate(random_bits(allocation.name, values.size).tolist()):
            if pick < 192:
                values[index] = edges[pick % len(edges)]
    return launch


def _multicast(mask: int) -> PtxLaunch:
    tensor_map = _map("f16", (64, 40), (64, 8), 128)
    body = f"""mov.b16 %mask, {mask}; mov.b32 %w0, 0; mul.lo.u32 %w1, %rank, 9;
mad.lo.u32 %place, %rank, 1024, %tiles;
{_LOAD.format(2)}.multicast::cluster [%place], [%map, {{%w0, %w1}}], [%bar], %mask;
shr.u32 %w0, {mask}, %rank; and.b32 %w0, %w0, 1; setp.eq.u32 %p, %w0, 0; @%p bra done;
{wait_for(4096)}"""
    return copy_launch(body, _tensor(tensor_map), tensor_map, 4096, cluster=4)


def _map_bytes(tensor_map: TensorMap) -> PtxLaunch:
    """All but the address, which is output as its distance from the tensor's."""
    lines = ["ld.param.u64 %long, [map]; sub.u64 %long, %long, %tensor; st.global.u64 [%spare], %long;"]
    lines += [
        f"ld.param.u64 %long, [map+{at}]; st.global.u64 [%spare+{at}], %long;" for at in range(8, 128, 8)
    ]
    return copy_launch("\n".join(lines), Allocation("tensor", random_bits("", 64)), tensor_map)


def _replace(field: str, value: int | str, axis: int | None = None, at: int = 0) -> str:
    bits = 64 if field in ("global_address", "global_stride") else 32
    operands = f"{value}" if axis is None else f"{axis}, {value}"
    return f"tensormap.replace.tile.{field}.shared::cta.b1024.b{bits} [%tiles+{at}], {operands};"


def _replacements() -> PtxLaunch:
    """Each in 128 bytes of noise of its own."""
    changes: list[tuple[str, int, int | None]] = [("global_address", 0x123456789AB0, None)]
    for field, count in (
        ("rank", 5),
        ("elemtype", 13),
        ("interleave_layout", 3),
        ("swizzle_mode", 4),
        ("fill_mode", 2),
    ):
        changes += [(field, value, None) for value in range(count)]
    for axis in range(5):
        changes += [("box_dim", 256 - 50 * axis, axis), ("global_dim", 0xFEDCBA98 >> 7 * axis, axis)]
        changes += [("element_stride", 8 - axis, axis), ("global_dim", 0, axis)]
    changes += [("global_stride", stride, axis) for axis in range(4) for stride in (0xA987654320, 0x1238)]
    lines = [_replace(*change, at=128 * index) for index, change in enumerate(changes)]
    return copy_launch("\n".join(lines), Allocation("tensor", random_bits("", 64)), None, 128 * len(changes))


def _made_on_device(step: int) -> PtxLaunch:
    """Loads every `step`-th row through a map that starts as zeros."""
    zero = " ".join(f"st.shared.u64 [%tiles+{at}], 0;" for at in range(0, 128, 8))
    fields = [
        ("global_address", "%tensor"),
        ("rank", 1),
        ("elemtype", 7),
        ("swizzle_mode", 2),
        ("fill_mode", 1),
    ]
    changes = [_replace(field, value) for field, value in fields] + [_replace("global_stride", 96, 0)]
    for field, values in (("box_dim", (16, 16)), ("global_dim", (19, 20)), ("element_stride", (1, step))):
        changes += [_replace(field, value, axis) for axis, value in enumerate(values)]
    moves, box = _at((4, 7))
    newline = "\n"
    body = f"""@!%first bra made;
{zero}
{newline.join(changes)}
made:
bar.warp.sync -1;
tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
  [%spare], [%tiles], 128;
fence.proxy.tensormap::generic.acquire.gpu [%spare], 128;
bar.warp.sync -1;
@!%first bra done;
cvta.global.u64 %map, %spare;
{moves} {_LOAD.format(2)} [%tiles+512], {box}, [%bar];
{wait_for(64 * -(-16 // step))}
st.shared.u64 [%tiles], 0; st.global.u64 [%spare], 0;"""
    return copy_launch(body, Allocation("tensor", random_bits("device", 96 * 20)), first_lanes=32)


def _layout_probes() -> Iterator[Probe]:
    for swizzle, row in itertools.product(_SWIZZLES, (16, 32, 48, 64, 128, 512)):
        if not swizzle or row <= swizzle:
            tensor_map = _map("u16", (row // 2 + 24, 30), (row // 2, 11), swizzle)
            corners: list[Corner] = [(0, 0), (8, 3), (32, 25), (16, 12)]
            outside: list[Corner] = [(-8, -4), (512, 0), (0, -11)]
            yield Probe(f"load-swizzle{swizzle}-row{row}", partial(_load, tensor_map, corners + outside))
            yield Probe(
                f"store-swizzle{swizzle}-row{row}", partial(_store, tensor_map, [*corners, (512, 0), (0, 30)])
            )
    for rank, swizzle in itertools.product(range(1, 6), (0, 64)):
        tensor_map = _map("u32", (28, 5, 3, 4, 3)[:rank], (16, 3, 2, 3, 2)[:rank], swizzle)
        corners = [(0,) * rank, (16, 3, 2, 2, 2)[:rank], (4, 1, 1, 1, 1)[:rank]]
        yield Probe(
            f"load-rank{rank}-swizzle{swizzle}",
            partial(_load, tensor_map, [*corners, (-4, *[-1] * (rank - 1))]),
        )
        yield Probe(f"store-rank{rank}-swizzle{swizzle}", partial(_store, tensor_map, corners))
    for element, size in list(_TYPES.items())[:5]:
        # Rows end in the middle of 16 bytes.
        tensor_map = _map(element, (32 // size + 1, 6), (64 // size, 4))
        yield Probe(f"load-ragged-{element}", partial(_load, tensor_map, [(0, 3), (32 // size, 0)]))
        yield Probe(f"store-ragged-{element}", partial(_store, tensor_map, [(0, 4), (32 // size, 0)]))
    repeated = dataclasses.replace(_map("u32", (16, 8, 1), (16, 4, 1)), strides=(0, 4096))
    yield Probe("load-stride0", partial(_load, repeated, [(0, 6, 0)]))
    yield Probe("reduce-ragged", partial(_store, _map("u32", (9, 6), (16, 4)), [(0, 3)], ".add"))
    yield Probe("store-ragged-rank1", partial(_store, _map("u16", (21,), (32,)), [(0,)]))


def _value_probes() -> Iterator[Probe]:
    for element in _FLOATS:
        size = _TYPES[element]
        tensor_map = _map(element, (128 // size + 1, 20), (128 // size, 16), 128, nan_fill=True)
        corners: list[Corner] = [(0, 0), (16 // size, 10)]
        yield Probe(
            f"load-nan-{element}", partial(_on_edge_values, partial(_load, tensor_map, corners), size)
        )
        yield Probe(
            f"store-{element}", partial(_on_edge_values, partial(_store, tensor_map, corners[:1]), size)
        )
    ordered, bitwise = ("u32", "s32", "u64", "s64", "f16", "bf16"), ("u32", "s32", "u64")
    added = ("u32", "s32", "u64", *_FLOATS)
    reductions = {"add": added, "min": ordered, "max": ordered, "inc": ("u32",), "dec": ("u32",)}
    for operation, names in (reductions | dict.fromkeys(("and", "or", "xor"), bitwise)).items():
        for element in names:
            size = _TYPES[element]
            tensor_map = _map(element, (128 // size, 60), (128 // size, 64), 128)
            build = partial(_store, tensor_map, [(0, 0)], f".{operation}")
            yield Probe(f"reduce-{operation}-{element}", partial(_on_edge_values, build, size))


def _map_probes() -> Iterator[Probe]:
    for index, (element, size) in enumerate(_TYPES.items()):
        rank, swizzle = index % 5 + 1, _SWIZZLES[index % 4]
        shape = (1000 + index, 3 + 70 * (index % 3), 2, 300, 2**31)[:rank]
        tensor_map = _map(
            element,
            shape,
            (32 // size, 256 if rank == 2 else 5, 2, 7, 3)[:rank],
            swizzle,
            "f" in element and index % 2 == 0,
        )
        yield Probe(f"map-{element}", partial(_map_bytes, tensor_map))
    far = dataclasses.replace(_map("f16", (64, 9, 9), (8, 1, 1)), strides=(0xF123456780, 0x7000000010))
    yield Probe("map-far-strides", partial(_map_bytes, far))
    yield Probe("map-replace", _replacements)
    for step in (1, 2, 3):
        yield Probe(f"map-on-device-step{step}", partial(_made_on_device, step))


def probes() -> Iterator[Probe]:
    yield from _layout_probes()
    yield from _value_probes()
    yield from _map_probes()
    for mask in (0b1111, 0b0110):
        yield Probe(f"multicast-{mask:04b}", partial(_multicast, mask))
