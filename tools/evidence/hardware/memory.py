"""Atomics, and the loads and moves that change a value's width."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

from tools.evidence.hardware.lane_kernel import Step, lane_kernel
from tools.evidence.hardware.operands import operands
from tools.evidence.hardware.probe import Probe
from ttlit.devices.emulator.alu.types import width_of
from ttlit.launch.ptx_launch import PtxLaunch

_THREADS = 1024
_SHARED = f".shared .align 8 .b8 cells[{8 * _THREADS}];"
_ATOMICS = {
    "b16": ("cas",),
    "b32": ("and", "or", "xor", "exch", "cas"),
    "b64": ("and", "or", "xor", "exch", "cas"),
    "u32": ("add", "min", "max", "inc", "dec"),
    "s32": ("add", "min", "max"),
    "u64": ("add", "min", "max"),
    "s64": ("min", "max"),
    "f32": ("add",),
    "f64": ("add",),
    **dict.fromkeys(("f16", "bf16", "f16x2", "bf16x2"), ("add.noftz",)),
}
# These give one result in whatever order the threads arrive.
_COMMUTATIVE = ("and", "or", "xor", "add", "min", "max")


def _atomics(type_name: str, space: str) -> PtxLaunch:
    """A cell starts as operand 0, and is updated with operand 1."""
    width = width_of(type_name)
    result, cell = f"%d{width}", "[%slot]" if space == "global" else "[%t0]"
    own = f"mov.u32 %t0, cells;\nmad.lo.u32 %t0, %thread, 8, %t0;\nst.{space}.b{width} {cell}, %a0;\n"
    read = f"ld.{space}.b{width} {result}, {cell};"
    steps = []
    for operation in _ATOMICS[type_name]:
        form = f"{space}.{operation}.{type_name}"
        atom = f"atom.{form} {result}, {cell}, %a1{', %a2' * (operation == 'cas')};\n"
        steps += [Step(f"atom.{form} old", width, own + atom), Step(f"atom.{form}", width, own + atom + read)]
        if operation not in ("cas", "exch"):
            steps.append(Step(f"red.{form}", width, f"{own}red.{form} {cell}, %a1;\n{read}"))
        if space == "shared" and operation in _COMMUTATIVE and "f" not in type_name:
            contended = (
                f"{own}bar.sync 0;\nmov.u32 %t1, cells;\nrem.u32 %t2, %thread, 201;\nshr.u32 %t2, %t2, 1;\n"
                f"mad.lo.u32 %t1, %t2, 8, %t1;\nred.{form} [%t1], %a1;\nbar.sync 0;\n{read}"
            )
            steps.append(Step(f"red.{form} contended", width, contended))
    return lane_kernel(operands([type_name] * 3, 2 * _THREADS, type_name), steps, _THREADS, _SHARED)


def _vector_atomics(type_name: str) -> PtxLaunch:
    width = width_of(type_name)
    count, updates = 64 // width, ("%a2", "%a3", "%a3", "%a2")
    start = ", ".join(("%a0", "%a1", "%a0", "%a1")[:count])
    steps = []
    for operation in ("add",) if type_name == "f32" else ("add.noftz", "min.noftz", "max.noftz"):
        form = f"global.{operation}.v{count}.{type_name}"
        old = ", ".join(f"%old{index}" for index in range(count))
        code = (
            f"{{\n.reg .b{width} %old<{count}>;\nst.global.v{count}.b{width} [%slot], {{{start}}};\n"
            f"atom.{form} {{{old}}}, [%slot], {{{', '.join(updates[:count])}}};\n"
        )
        steps.append(Step(f"atom.{form} old", 64, f"{code}mov.b64 %d64, {{{old}}};\n}}"))
        steps.append(Step(f"atom.{form}", 64, f"{code}ld.global.b64 %d64, [%slot];\n}}"))
    first, second = operands([type_name] * 2, _THREADS, type_name)
    return lane_kernel([first, first[::-1], second, second[::-1]], steps, _THREADS)


def _widths() -> PtxLaunch:
    steps = []
    for kind, stored, register in itertools.product("usb", (8, 16, 32), (16, 32, 64)):
        if stored < register:
            code = f"st.global.b{stored} [%slot], %a0;\nld.global.{kind}{stored} %d{register}, [%slot];"
            steps.append(Step(f"ld.{kind}{stored} into {register}", register, code))
    halves = "{\n.reg .b16 %h<4>;\nmov.b64 {%h0, %h1, %h2, %h3}, %a0;\n"
    steps += [
        Step("words swapped", 64, "mov.b64 {%t0, %t1}, %a0;\nmov.b64 %d64, {%t1, %t0};"),
        Step("halves rotated", 64, halves + "mov.b64 %d64, {%h1, %h2, %h3, %h0};\n}"),
        Step("halves paired", 32, halves + "mov.b32 %d32, {%h3, %h1};\n}"),
        Step("selp", 64, "selp.b64 %d64, %a0, -2, %a1;"),
        Step("f32 immediate", 32, "selp.f32 %d32, 0f3F800001, -1.1, %a1;"),
        Step("f64 immediate", 64, "selp.f64 %d64, 0d3FF0000000000001, 1e-3, %a1;"),
    ]
    return lane_kernel(operands(["u64", "pred"], 2 * _THREADS, "widths"), steps, _THREADS)


def probes() -> Iterator[Probe]:
    for type_name, space in itertools.product(_ATOMICS, ("global", "shared")):
        yield Probe(f"atomics {space} {type_name}", partial(_atomics, type_name, space))
    for type_name in ("f32", "f16", "bf16", "f16x2", "bf16x2"):
        yield Probe(f"vector atomics {type_name}", partial(_vector_atomics, type_name))
    yield Probe("widths", _widths)
