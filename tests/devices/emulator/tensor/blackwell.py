"""Runs a few tcgen05 instructions on given contents of shared and tensor memory.

The encodings here follow the tables of the PTX ISA, and use nothing of the emulator.
"""

import numpy as np

from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Pointer, PtxLaunch

COLUMNS = 64
BASE = 1024  # where dynamic shared memory starts
SWIZZLES = {16: 0, 32: 6, 64: 4, 128: 2, "128 in atoms of 32": 1}


def vector(count):
    return "{" + ", ".join(f"%v{i}" for i in range(count)) + "}"


def shared_descriptor(offset, leading=128, stride=256, swizzle=16):
    return BASE + offset >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | 1 << 46 | SWIZZLES[swizzle] << 61


def instruction_descriptor(m, n, a=0, b=0, d=1, flags=0):
    return d << 4 | a << 7 | b << 10 | n >> 3 << 17 | m >> 4 << 24 | flags


def core_matrices(rows):
    """Rows of 32 bytes, in the layout of `shared_descriptor`'s defaults."""
    return np.ascontiguousarray(rows).view(np.uint8).reshape(-1, 8, 2, 16).transpose(0, 2, 1, 3).ravel()


def run(issued="", by_all="", shared=None, tmem=None, ctas=1, **settings):
    """One thread runs `issued`, and after its completion all run `by_all`, with %own at their warp's lanes.

    Returns tensor memory as [CTA, lane, column].
    """
    image = np.zeros((ctas, 16384), np.uint8)
    if shared is not None:
        image[:, : shared.shape[-1]] = shared
    cells = np.zeros((ctas, 128, COLUMNS), np.uint32)
    cells[:] = 0 if tmem is None else tmem
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    moves = [
        (f"[%row+{16 * i}]", "{" + ", ".join(f"%v{4 * i + j}" for j in range(4)) + "}")
        for i in range(COLUMNS // 4)
    ]
    fill = " ".join(
        f"ld.global.v4.b32 {vector(4)}, [%at+{at}]; st.shared.v4.b32 [%place+{at}], {vector(4)};"
        for at in range(0, 16384, 2048)
    )
    ptx = f""".version 8.8
.target sm_100a
.address_size 64
.extern .shared .align 1024 .b8 tiles[];
.visible .entry kernel(.param .u64 image, .param .u64 cells)
{{
.reg .b32 %v<{COLUMNS}>, %t, %rank, %index, %place, %bar, %tmem, %own;
.reg .b64 %at, %row;
.reg .pred %p, %leader, %first_warp, %yes, %no;
mov.u32 %t, %tid.x; mov.u32 %rank, %ctaid.x; mov.u32 %place, tiles; mov.pred %yes, 1; mov.pred %no, 0;
add.u32 %bar, %place, 16384; mad.lo.u32 %index, %rank, 128, %t; mad.lo.u32 %place, %t, 16, %place;
setp.eq.u32 %leader, %index, 0; setp.lt.u32 %first_warp, %t, 32; setp.eq.u32 %p, %t, 0;
@%p mbarrier.init.shared::cta.b64 [%bar], 1;
@%first_warp tcgen05.alloc.cta_group::{ctas}.sync.aligned.shared::cta.b32 [%bar+8], {COLUMNS};
ld.param.u64 %at, [image]; mad.wide.u32 %at, %rank, 16384, %at; mad.wide.u32 %at, %t, 16, %at;
{fill}
fence.proxy.async;
bar.sync 0;
ld.shared.b32 %tmem, [%bar+8]; and.b32 %own, %t, 96; mad.lo.u32 %own, %own, 65536, %tmem;
ld.param.u64 %row, [cells]; mad.wide.u32 %row, %index, {4 * COLUMNS}, %row;
{" ".join(f"ld.global.v4.b32 {registers}, {at};" for at, registers in moves)}
tcgen05.st.sync.aligned.32x32b.x{COLUMNS}.b32 [%own], {vector(COLUMNS)};
tcgen05.wait::st.sync.aligned;
{meet}
@!%leader bra wait;
{issued}
tcgen05.commit.cta_group::{ctas}.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64
  [%bar], {2**ctas - 1};
wait: mbarrier.try_wait.parity.shared::cta.b64 %p, [%bar], 0; @!%p bra wait;
{by_all}
tcgen05.ld.sync.aligned.32x32b.x{COLUMNS}.b32 {vector(COLUMNS)}, [%own];
tcgen05.wait::ld.sync.aligned;
{" ".join(f"st.global.v4.b32 {at}, {registers};" for at, registers in moves)}
{meet}
@%first_warp tcgen05.dealloc.cta_group::{ctas}.sync.aligned.b32 %tmem, {COLUMNS};
ret;
}}
"""
    allocations = (
        Allocation("image", image.ravel(), writable=False),
        Allocation("cells", cells.ravel().view(np.uint8)),
    )
    launch = PtxLaunch(ptx, "kernel", (Pointer(0), Pointer(1)), allocations, (ctas, 1, 1), 128, ctas, 16400)
    emulate(launch, Conditions(**settings))
    return cells
