"""Every register-to-register instruction that the emulator knows and sm_90 has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from tools.evidence.hardware.bounds import within_isa_bounds
from tools.evidence.hardware.lane_kernel import Step, lane_kernel
from tools.evidence.hardware.operands import operands
from tools.evidence.hardware.probe import Probe
from ttlit.devices.emulator.alu import Operation, decode
from ttlit.devices.emulator.alu.forms import spellings
from ttlit.devices.emulator.alu.types import width_of
from ttlit.launch.ptx_launch import PtxLaunch

_THREADS = 1024
_AFTER_SM90 = re.compile(
    r"f32x2|e2m|e3m|ue8m0|e\dm\dx2\.bf16x2|bf16x2\.e\d|r[nz]\.satfinite.*tf32"
    r"|^(add|sub|fma).*f32\.b?f16"  # mixed precision
    r"|^(min|max)(?!.*xorsign).*abs"  # three sources
)
_PERMUTE_SELECTORS = (0x3210, 0x5410, 0x7632, 0x6420, 0x8880, 0x9991, 0xBA98, 0xFEDC, 0x10C73)


def steps_of(text: str, operation: Operation, immediate: tuple[int, int] | None = None) -> list[Step]:
    """Run one instruction, and store each of its results. `immediate` is a source's index and value."""
    sources = [f"%a{index}" for index in range(len(operation.sources))]
    name, before, after = text + "|" * (len(operation.results) - operation.writes_carry - 1), "", ""
    if immediate:
        sources[immediate[0]] = hex(immediate[1])
        name += f" {immediate[1]:#x}"
    if operation.reads_carry:
        before = f"selp.u32 %t0, 1, 0, {sources.pop()};\nadd.cc.u32 %t0, %t0, 0xffffffff;\n"
    # Conversions of bf16 refuse a byte that lives in a wider register.
    if re.search(r"bf16\.[su]8", text):
        before, sources = "cvt.u8.u16 %byte, %a0;\n", ["%byte"]
    stores, results = [], []
    for index, result in enumerate(operation.results[: len(operation.results) - operation.writes_carry]):
        if result == "pred":
            results.append(f"%p{index}")
            stores.append((16, f"selp.u16 %d16, 1, 0, %p{index};"))
        elif re.search(r"[su]8\.bf16", text):
            results.append("%byte")
            stores.append((16, "cvt.u16.u8 %d16, %byte;"))
        else:
            width = 32 if result in ("s8", "u8") else max(width_of(result), 16)
            results.append(f"%d{width}")
            stores.append((width, ""))
    if operation.writes_carry:
        after = "addc.u32 %t1, 0, 0;\n"
        stores.append((32, "mov.u32 %d32, %t1;"))
    code = f"{before}{text} {'|'.join(results)}, {', '.join(sources)};\n{after}"
    return [
        Step(f"{name} second" if index else name, width, store if index else code + store)
        for index, (width, store) in enumerate(stores)
    ]


def _immediates(text: str) -> list[tuple[int, int] | None]:
    if text == "lop3.b32":
        return [(3, table) for table in range(256)]
    if text.startswith("lop3"):
        return [(3, 0x80), (3, 0x16)]
    return [None, *((2, selector) for selector in _PERMUTE_SELECTORS if text == "prmt.b32")]


def _launch(name: str, sources: tuple[str, ...], steps: list[Step], ctas: int) -> PtxLaunch:
    return lane_kernel(operands(sources, ctas * _THREADS, name), steps, _THREADS)


def _underflow() -> PtxLaunch:
    """Values just below the smallest normal f32, which random f64 operands do not meet."""
    sizes = 2.0**-126 * (1 - np.arange(32) * 2.0**-27)
    forms = [f"cvt.{mode}{flush}.f32.f64" for mode in ("rn", "rz", "rm", "rp") for flush in ("", ".ftz")]
    return lane_kernel([np.r_[sizes, -sizes]], [Step(form, 32, f"{form} %d32, %a0;") for form in forms], 64)


def probes() -> Iterator[Probe]:
    yield Probe("cvt at underflow", _underflow)
    groups: dict[tuple[str, tuple[str, ...], bool], list[Step]] = {}
    for opcode, modifiers, result_count in spellings():
        text, operation = ".".join((opcode, *modifiers)), decode(opcode, modifiers, result_count)
        if operation and not _AFTER_SM90.search(text):
            steps = groups.setdefault((opcode, operation.sources, "approx" in text or "full" in text), [])
            for immediate in _immediates(text):
                steps += steps_of(text, operation, immediate)
    for (opcode, sources, approximate), steps in groups.items():
        name = f"{opcode}{'.approx' * approximate} {','.join(sources)}"
        # The first CTA meets every pair of edge values, which is all that a comparison can get wrong.
        ctas = min(len(sources), 2) if approximate else 1 if opcode in ("set", "setp", "lop3") else 3
        judge = within_isa_bounds if approximate else None
        yield Probe(name, partial(_launch, name, sources, steps, ctas), judge=judge)
