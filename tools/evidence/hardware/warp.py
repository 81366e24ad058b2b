"""Instructions that pass values between the lanes of a warp."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from tools.evidence.hardware.lane_kernel import Step, lane_kernel
from tools.evidence.hardware.operands import operands
from tools.evidence.hardware.probe import Probe, random_bits
from ttlit.launch.ptx_launch import PtxLaunch

_THREADS = 256
_PREDICATE = "selp.u32 %d32, 1, 0, %p0;"


def _shuffles() -> PtxLaunch:
    values, lanes, controls = random_bits("shuffle", 3 * _THREADS, np.uint32).reshape(3, -1)
    segments = [f"{(32 - width) << 8 | clamp:#x}" for width in (32, 8, 2) for clamp in (0, 31)]
    steps = []
    for mode, lane, control in itertools.product(
        ("up", "down", "bfly", "idx"), ("0", "1", "5", "16", "31", "33", "%a1"), (*segments, "%a2")
    ):
        name = f"{mode} {lane} {control}"
        steps.append(Step(name, 32, f"shfl.sync.{mode}.b32 %d32|%p0, %a0, {lane}, {control}, -1;"))
        if control == "%a2" or lane == "5":
            steps.append(Step(f"{name} in range", 32, _PREDICATE))
    return lane_kernel([values, lanes, controls], steps, _THREADS)


def _among(name: str, code: str) -> list[Step]:
    """Run `code`, whose member mask is written MASK, in whole warps and in a part of each."""
    label = "skip_" + "".join(letter if letter.isalnum() else "_" for letter in name)
    part = (
        "mov.u32 %d32, 7;\nmov.u32 %t3, %lanemask_eq;\nand.b32 %t3, %t3, 0x0ff0a5c4;\n"
        f"setp.eq.u32 %p3, %t3, 0;\n@%p3 bra {label};\n{code.replace('MASK', '0x0ff0a5c4')}\n{label}:"
    )
    return [Step(name, 32, code.replace("MASK", "-1")), Step(f"{name} in part", 32, part)]


def _votes() -> PtxLaunch:
    votes = random_bits("vote", _THREADS) < 128
    votes[:32], votes[32:64], votes[64:96] = True, False, np.arange(32) != 0
    steps = []
    for vote, prefix in (("%a0", ""), ("!%a0", "negated ")):
        steps += _among(f"{prefix}ballot", f"vote.sync.ballot.b32 %d32, {vote}, MASK;")
        for mode in ("all", "any", "uni"):
            steps += _among(prefix + mode, f"vote.sync.{mode}.pred %p0, {vote}, MASK;\n{_PREDICATE}")
    steps += _among("elected", f"elect.sync _|%p0, MASK;\n{_PREDICATE}")
    steps += _among("leader", "elect.sync %d32|%p0, MASK;")
    for relation in ("eq", "lt", "le", "gt", "ge"):
        steps.append(Step(f"lanemask_{relation}", 32, f"mov.u32 %d32, %lanemask_{relation};"))
    return lane_kernel([votes], steps, _THREADS)


def _reductions() -> PtxLaunch:
    forms = [f"{op}.{kind}32" for op in ("add", "min", "max") for kind in "us"]
    steps = []
    for form in (*forms, "and.b32", "or.b32", "xor.b32"):
        steps += _among(form, f"redux.sync.{form} %d32, %a0, MASK;")
    (values,) = operands(["s32"], _THREADS, "redux")
    values[32:64] |= 0x80F00F01
    return lane_kernel([values], steps, _THREADS)


def _matches() -> PtxLaunch:
    narrow = random_bits("match", _THREADS, np.uint32) % 5
    narrow[:64] = 3
    wide = narrow.astype(np.uint64) << 32 | 9
    steps = []
    for index, width in enumerate((32, 64)):
        steps += _among(f"any.b{width}", f"match.any.sync.b{width} %d32, %a{index}, MASK;")
        match_all = f"match.all.sync.b{width} %d32|%p0, %a{index}, MASK;"
        steps += _among(f"all.b{width}", match_all)
        steps += _among(f"all.b{width} holds", f"{match_all}\n{_PREDICATE}")
    return lane_kernel([narrow, wide], steps, _THREADS)


def _matrices() -> PtxLaunch:
    """Each thread owns a 16-byte row of shared memory, and names a shuffled one of its warp's rows."""
    words = list(random_bits("matrices", 4 * _THREADS, np.uint32).reshape(4, -1))
    rows = np.argsort(random_bits("rows", _THREADS, np.uint64).reshape(-1, 32)).astype(np.uint32)
    rows += np.arange(0, _THREADS, 32, dtype=np.uint32)[:, None]
    prologue = (
        ".reg .b32 %own, %named;\nmov.u32 %t0, tile;\n"
        "mad.lo.u32 %own, %thread, 16, %t0;\nmad.lo.u32 %named, %a4, 16, %t0;\n"
    )
    refill = "bar.sync 0;\nst.shared.v4.b32 [%own], {%a3, %a0, %a2, %a1};\nbar.sync 0;\n"
    steps = [Step("movmatrix", 32, prologue + "movmatrix.sync.aligned.m8n8.trans.b16 %d32, %a0;")]
    for count, transposed in itertools.product((1, 2, 4), ("", ".trans")):
        form = f"sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        loaded, stored = (", ".join(f"%{bank}{index}" for index in range(count)) for bank in "ta")
        load = f"ldmatrix.{form} {{{loaded}}}, [%named];\n"
        store = (
            f"stmatrix.{form} [%named], {{{stored}}};\nbar.sync 0;\n"
            "ld.shared.v4.b32 {%t0, %t1, %t2, %t3}, [%own];\n"
        )
        for opcode, code, results in (("ldmatrix", load, count), ("stmatrix", store, 4)):
            for index in range(results):
                move = f"mov.b32 %d32, %t{index};"
                steps.append(Step(f"{opcode}.{form} {index}", 32, move if index else refill + code + move))
    return lane_kernel(
        [*words, rows.ravel()], steps, _THREADS, f".shared .align 16 .b8 tile[{16 * _THREADS}];"
    )


def probes() -> Iterator[Probe]:
    yield Probe("shfl", _shuffles)
    yield Probe("vote and elect", _votes)
    yield Probe("redux", _reductions)
    yield Probe("match", _matches)
    yield Probe("matrices", _matrices)
