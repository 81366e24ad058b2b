"""`wgmma`: every type in every range, and every layout of shared memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tools.evidence.hardware.matrices import (
    RANGES,
    elements,
    in_every_range,
    move_registers,
    type_bits,
    vector,
)
from tools.evidence.hardware.probe import PTX_HEADER, Probe, output, source
from ttlit.devices.device import Conditions
from ttlit.launch.memory import Bytes
from ttlit.launch.ptx_launch import Pointer, PtxLaunch

_SWIZZLE_CODES = {16: 0, 32: 3, 64: 2, 128: 1}  # by bytes in a row


@dataclass(frozen=True)
class _Form:
    d: str
    a: str
    b: str
    n: int = 32
    a_in_registers: bool = False
    transposed: tuple[int, int] = (0, 0)
    signs: tuple[int, int] = (1, 1)
    accumulate: bool = True
    modifier: str = ""

    @property
    def d_registers(self) -> int:
        return self.n * type_bits(self.d) // 64

    def instruction(self) -> str:
        operands = [
            vector("d", self.d_registers),
            vector("a", 4) if self.a_in_registers else "%left",
            "%right",
            "%add",
        ]
        if self.d != "s32":
            operands += map(str, self.signs)
        if type_bits(self.a) == 16:
            operands += map(str, self.transposed[self.a_in_registers :])
        shape = f"m64n{self.n}k{256 // type_bits(self.a)}"
        types = f"{self.d}.{self.a}.{self.b}{self.modifier}"
        return f"wgmma.mma_async.sync.aligned.{shape}.{types} {', '.join(operands)};"


def _descriptor(start: int, leading: int, stride: int, span: int, phase: int = 0) -> int:
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | phase << 49 | _SWIZZLE_CODES[span] << 62


def _launch(form: _Form, image: Bytes, descriptors: list[tuple[int, int]], a: Bytes, c: Bytes) -> PtxLaunch:
    """Copies `image` to shared memory, and multiplies once for each pair of descriptors into it."""
    count = form.d_registers
    ptx = f"""{PTX_HEADER}
.extern .shared .align 1024 .b8 tiles[];
.visible .entry probe(.param .u64 image, .param .u64 table, .param .u64 a, .param .u64 c, .param .u64 d)
{{
.reg .b32 %a<4>, %c<{count}>, %d<{count}>, %w<4>, %index, %offset, %base, %place;
.reg .b64 %at, %table, %left, %right, %shift;
.reg .pred %more, %add;
mov.u32 %index, %tid.x;
mov.u32 %base, tiles;
shl.b32 %offset, %index, 4;
fill:
ld.param.u64 %at, [image];
mad.wide.u32 %at, %offset, 1, %at;
ld.global.v4.b32 {vector("w", 4)}, [%at];
add.u32 %place, %base, %offset;
st.shared.v4.b32 [%place], {vector("w", 4)};
add.u32 %offset, %offset, 2048;
setp.lt.u32 %more, %offset, {image.size};
@%more bra fill;
fence.proxy.async.shared::cta;
bar.sync 0;
shr.u32 %base, %base, 4;
cvt.u64.u32 %shift, %base;
ld.param.u64 %table, [table];
setp.{"eq" if form.accumulate else "ne"}.u32 %add, %base, %base;
next:
ld.global.v2.b64 {{%left, %right}}, [%table];
add.u64 %left, %left, %shift;
add.u64 %right, %right, %shift;
{move_registers("a", 4)}
{move_registers("c", count)}
{" ".join(f"mov.b32 %d{i}, %c{i};" for i in range(count))}
wgmma.fence.sync.aligned;
{form.instruction()}
wgmma.commit_group.sync.aligned;
wgmma.wait_group.sync.aligned 0;
{move_registers("d", count, store=True)}
add.u64 %table, %table, 16;
add.u32 %index, %index, 128;
setp.lt.u32 %more, %index, {128 * len(descriptors)};
@%more bra next;
ret;
}}
"""
    inputs = {"image": image, "table": np.array(descriptors, np.uint64), "a": a, "c": c}
    allocations = (*itertools.starmap(source, inputs.items()), output("d", c.size))
    return PtxLaunch(ptx, "probe", tuple(map(Pointer, range(5))), allocations, shared_bytes=image.size)


def _in_every_range(name: str, form: _Form) -> PtxLaunch:
    a, b = in_every_range(name, form.a, "a", 2048), in_every_range(name, form.b, "b", 32 * form.n)
    descriptors = [
        (_descriptor(i * 2048, 128, 256, 16), _descriptor(a.size + i * 32 * form.n, 128, 256, 16))
        for i in range(len(RANGES))
    ]
    c = in_every_range(name, form.d, "c", 512 * form.d_registers)
    return _launch(form, np.concatenate([a.ravel(), b.ravel()]), descriptors, a, c)


def _in_layouts(name: str, form: _Form, descriptors: list[int]) -> PtxLaunch:
    """Any descriptor will do, as all of shared memory holds numbers."""
    pairs = list(zip(descriptors, descriptors[1:] + descriptors[:1], strict=True))
    image, a = (
        elements(name, form.a, role, "near one", size)
        for role, size in (("b", 40960), ("a", 2048 * len(pairs)))
    )
    return _launch(
        form, image, pairs, a, elements(name, form.d, "c", "near one", 512 * form.d_registers * len(pairs))
    )


def _typed_forms() -> Iterator[_Form]:
    fp8, integers = ("e4m3", "e5m2"), ("s8", "u8")
    types = [("f16",) * 3, ("f32", "f16", "f16"), ("f32", "bf16", "bf16"), ("f32", "tf32", "tf32")]
    types += [*itertools.product(("f16", "f32"), fp8, fp8), *itertools.product(("s32",), integers, integers)]
    for d, a, b in types:
        yield _Form(d, a, b)
        signs = (1, 1) if d == "s32" else (-1, 1)
        yield _Form(
            d, a, b, 16, a_in_registers=True, signs=signs, modifier=".satfinite" if d == "s32" else ""
        )
        yield _Form(d, a, b, 8, signs=signs[::-1], accumulate=False)
    yield _Form("s32", "b1", "b1", modifier=".and.popc")
    yield _Form("s32", "b1", "b1", 8, a_in_registers=True, modifier=".and.popc")


def _layouts(span: int) -> dict[str, list[int]]:
    block = 8 * span
    layouts = {
        "dense": [_descriptor(0, block, 4 * block, span), _descriptor(2048, 4 * block, block, span)],
        "sliced": [_descriptor(start, 2 * block, block, span) for start in range(0, max(span, 64), 32)],
        "spread": [_descriptor(1024, 3 * block, 0, span), _descriptor(3072, 0, block, span)],
        "odd-line": [_descriptor(128 * line, 2 * block, block, span) for line in (1, 2, 5)],
        "odd-stride": [
            _descriptor(0, block + 128, block - 256 * (span > 32), span),
            _descriptor(0, block, block + 128, span),
        ],
        "odd-chunk": [_descriptor(start, 2 * block, block, span) for start in (16, 48, 112)],
    }
    if span > 16:
        layouts["phase"] = [
            _descriptor(128 * line, 2 * block, block, span, phase)
            for line, phase in ((1, 1), (0, 3), (6, 6), (2, 5))
        ]
    return layouts


def probes() -> Iterator[Probe]:
    exact = Conditions(exact_mma=True)
    for form in _typed_forms():
        name = f"{form.d}.{form.a}.{form.b}-n{form.n}{'-registers' * form.a_in_registers}"
        yield Probe(name, partial(_in_every_range, name, form), exact)
    for span, major in itertools.product(_SWIZZLE_CODES, ("k", "mn")):
        form = _Form("f32", "f16", "f16", 64, transposed=(int(major == "mn"),) * 2)
        for label, descriptors in _layouts(span).items():
            name = f"layout-{major}-{span}-{label}"
            yield Probe(name, partial(_in_layouts, name, form, descriptors), exact)
    wide = [_descriptor(0, 2048, 1024, 128), _descriptor(64, 2048, 1024, 128)]
    for label, form in {
        "n256": _Form("f32", "bf16", "bf16", 256, transposed=(1, 0)),
        "n200": _Form("f16", "f16", "f16", 200, transposed=(0, 1), a_in_registers=True),
        "n24": _Form("f32", "f16", "f16", 24, transposed=(0, 1)),
        "tf32": _Form("f32", "tf32", "tf32", 128),
        "e4m3": _Form("f32", "e4m3", "e4m3", 128),
        "s8": _Form("s32", "s8", "s8", 48),
    }.items():
        yield Probe(f"layout-{label}", partial(_in_layouts, label, form, wide), exact)
