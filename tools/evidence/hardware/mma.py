"""Every shape and type of `mma.sync` that an H100 runs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import partial

from tools.evidence.hardware.matrices import RANGES, in_every_range, move_registers, type_bits, vector
from tools.evidence.hardware.probe import PTX_HEADER, Probe, output, source
from ttlit.devices.device import Conditions
from ttlit.launch.ptx_launch import Pointer, PtxLaunch

_THREADS = 128  # for each range


def _forms() -> Iterator[str]:
    for k, result in itertools.product((8, 16), ("f16", "f32")):
        yield f"m16n8k{k}.row.col.{result}.f16.f16.{result}"
    for k, name in ((8, "bf16"), (16, "bf16"), (4, "tf32"), (8, "tf32")):
        yield f"m16n8k{k}.row.col.f32.{name}.{name}.f32"
    fp8 = ("e4m3", "e5m2")
    for k, result, a, b in itertools.product((16, 32), ("f16", "f32"), fp8, fp8):
        yield f"m16n8k{k}.row.col.{result}.{a}.{b}.{result}"
    for shape in ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"):
        yield f"{shape}.row.col.f64.f64.f64.f64"
    for rounding in ("rn", "rz", "rm", "rp"):
        yield f"m16n8k8.row.col.f64.f64.f64.f64.{rounding}"
    for bits, shapes in ((8, ("m8n8k16", "m16n8k16", "m16n8k32")), (4, ("m8n8k32", "m16n8k32", "m16n8k64"))):
        for shape in shapes:
            for saturation, a, b in (
                ("", "s", "s"),
                ("", "u", "s"),
                (".satfinite", "s", "u"),
                (".satfinite", "u", "u"),
            ):
                yield f"{shape}.row.col{saturation}.s32.{a}{bits}.{b}{bits}.s32"
    for shape, operation in itertools.product(("m8n8k128", "m16n8k128", "m16n8k256"), ("and", "xor")):
        yield f"{shape}.row.col.s32.b1.b1.s32.{operation}.popc"
    for orders in ("row.col", "row.row", "col.row", "col.col"):
        for d, c in (("f16", "f16"), ("f32", "f16"), ("f32", "f32")):
            yield f"m8n8k4.{orders}.{d}.f16.f16.{c}"


def _launch(form: str) -> PtxLaunch:
    m, n, k = map(int, re.findall(r"\d+", form)[:3])
    types = dict(zip("dabc", re.findall(r"\.(\w+\d+)(?=\.|$)", form), strict=True))
    bits = 64 if types["a"] == "f64" else 32
    products = 4 if (m, types["a"]) == (8, "f16") else 1  # each quarter of the warp has its own
    sizes = {"a": m * k, "b": k * n, "c": m * n, "d": m * n}
    counts = {role: products * sizes[role] * type_bits(types[role]) // (32 * bits) for role in sizes}
    newline = "\n"
    ptx = f"""{PTX_HEADER}
.visible .entry probe(.param .u64 a, .param .u64 b, .param .u64 c, .param .u64 d)
{{
.reg .b{bits} {", ".join(f"%{role}<{count}>" for role, count in counts.items())};
.reg .b32 %index;
.reg .b64 %at;
mov.u32 %index, %tid.x;
{{ .reg .b32 %block; mov.u32 %block, %ctaid.x; mad.lo.u32 %index, %block, {_THREADS}, %index; }}
{newline.join(move_registers(role, counts[role], bits) for role in "abc")}
mma.sync.aligned.{form} {", ".join(vector(role, counts[role]) for role in "dabc")};
{move_registers("d", counts["d"], bits, store=True)}
ret;
}}
"""
    size = {role: _THREADS * count * bits // 8 for role, count in counts.items()}
    inputs = [source(role, in_every_range(form, types[role], role, size[role])) for role in "abc"]
    allocations = (*inputs, output("d", len(RANGES) * size["d"]))
    return PtxLaunch(ptx, "probe", tuple(map(Pointer, range(4))), allocations, (len(RANGES), 1, 1), _THREADS)


def probes() -> Iterator[Probe]:
    for form in _forms():
        yield Probe(form, partial(_launch, form), Conditions(exact_mma=True))
