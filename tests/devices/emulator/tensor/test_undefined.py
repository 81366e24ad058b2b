"""An undefined element spoils just its row or column of a product, so that padding stays quiet."""

import numpy as np
import pytest

from tools.evidence.hardware.probe import PTX_HEADER
from ttlit.base.errors import Failure
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Pointer, PtxLaunch

ONES = 0x3C003C00  # two f16
RESULT = "{%d0, %d1, %d2, %d3}"
MMA = f"""ld.shared.b32 %a, [%own]; ld.shared.b32 %b, [%own+2048];
mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {RESULT}, {{%a, %ones}}, {{%b}}, {{0, 0, 0, 0}};"""
WGMMA = f"""wgmma.fence.sync.aligned;
wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {RESULT},
  {64 | 8 << 16 | 16 << 32}, {192 | 8 << 16}, 0, 1, 1, 0, 0;
wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""


def run(multiply, unwritten, thread, register):
    """Fills shared memory with ones, but for the word at `unwritten`, and stores one result."""
    fill = "\n".join(
        f"setp.ne.u32 %p, %offset, {unwritten - at}; @%p st.shared.b32 [%own+{at}], %ones;"
        for at in range(0, 2560, 512)
    )
    ptx = f"""{PTX_HEADER}
.extern .shared .align 1024 .b8 tiles[];
.visible .entry kernel(.param .u64 out)
{{
.reg .b32 %d<4>, %a, %b, %ones, %offset, %own; .reg .b64 %at; .reg .pred %p;
mov.u32 %offset, %tid.x; shl.b32 %offset, %offset, 2; add.u32 %own, %offset, tiles; mov.b32 %ones, {ONES};
{fill}
fence.proxy.async; bar.sync 0;
{multiply}
ld.param.u64 %at, [out]; setp.eq.u32 %p, %offset, {4 * thread}; @%p st.global.b32 [%at], %d{register};
ret;
}}"""
    out = Allocation("out", np.zeros(4, np.uint8))
    emulate(PtxLaunch(ptx, "kernel", (Pointer(0),), (out,), shared_bytes=2560), Conditions())
    return out.data.view(np.float32).item()


# In both instructions, the word at byte 16 of a matrix is in its row 1.
@pytest.mark.parametrize(("multiply", "depth"), [(MMA, 8), (WGMMA, 16)], ids=["mma", "wgmma"])
@pytest.mark.parametrize(
    ("unwritten", "spoiled", "sound"),
    [(16, [(4, 0), (7, 1)], [(0, 0), (4, 2), (8, 0)]), (2048 + 16, [(0, 1), (28, 3)], [(0, 0), (1, 1)])],
    ids=["a", "b"],
)
def test_only_the_row_or_column_is_undefined(multiply, depth, unwritten, spoiled, sound):
    for element in sound:
        assert run(multiply, unwritten, *element) == depth
    for element in spoiled:
        with pytest.raises(Failure, match="nothing wrote") as caught:
            run(multiply, unwritten, *element)
        assert caught.value.kind == "uninitialized"
