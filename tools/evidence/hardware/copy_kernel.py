"""The kernel around a probe of the bulk copy engine."""

from __future__ import annotations

from tools.evidence.hardware.probe import PTX_HEADER, output, random_bits, source
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Pointer, PtxLaunch, TensorMap

TENSOR = Pointer(2)


def wait_for(size: int) -> str:
    return f"""mbarrier.arrive.expect_tx.shared::cta.b64 _, [%bar], {size};
{{ again: mbarrier.try_wait.parity.shared::cta.b64 %p, [%bar], 0; @!%p bra again; }}"""


COMMIT_AND_WAIT = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"


def _sweep(label: str, buffer: str, size: int, moves: str) -> str:
    return f"""mov.u32 %offset, %tid.x;
shl.b32 %offset, %offset, 4;
{label}:
ld.param.u64 %at, [{buffer}];
mad.lo.u32 %place, %rank, {size}, %offset;
mad.wide.u32 %at, %place, 1, %at;
add.u32 %place, %tiles, %offset;
{moves}
add.u32 %offset, %offset, 2048;
setp.lt.u32 %p, %offset, {size};
@%p bra {label};"""


def copy_launch(
    body: str,
    tensor: Allocation,
    tensor_map: TensorMap | None = None,
    shared_bytes: int = 2048,
    cluster: int = 1,
    first_lanes: int = 1,
) -> PtxLaunch:
    """Fills shared memory with noise, lets the first lanes of each CTA run `body`, and outputs shared memory.

    The body has %tiles, a fresh mbarrier %bar, %rank, and the addresses %tensor, %map and %spare.
    """
    size = shared_bytes + -shared_bytes % 2048
    words = "{%w0, %w1, %w2, %w3}"
    meet = "barrier.cluster.arrive; barrier.cluster.wait;" if cluster > 1 else "bar.sync 0;"
    ptx = f"""{PTX_HEADER}
.extern .shared .align 1024 .b8 tiles[];
.visible .entry probe(.param .u64 before, .param .u64 after, .param .u64 tensor, .param .u64 spare
{", .param .align 64 .b8 map[128]" if tensor_map else ""})
{{
.reg .b32 %w<8>, %offset, %place, %tiles, %bar, %rank;
.reg .b64 %at, %map, %tensor, %spare, %long;
.reg .b16 %mask;
.reg .pred %p, %first;
mov.u32 %tiles, tiles;
mov.u32 %rank, %ctaid.x;
add.u32 %bar, %tiles, {size};
ld.param.u64 %tensor, [tensor];
ld.param.u64 %spare, [spare];
{"mov.b64 %map, map; cvta.param.u64 %map, %map;" if tensor_map else ""}
mov.u32 %place, %tid.x;
setp.eq.u32 %first, %place, 0;
@%first mbarrier.init.shared::cta.b64 [%bar], 1;
{_sweep("fill", "before", size, f"ld.global.v4.b32 {words}, [%at]; st.shared.v4.b32 [%place], {words};")}
fence.proxy.async;
{meet}
mov.u32 %place, %tid.x;
setp.ge.u32 %p, %place, {first_lanes};
@%p bra done;
{body}
done:
{meet}
{_sweep("dump", "after", size, f"ld.shared.v4.b32 {words}, [%place]; st.global.v4.b32 [%at], {words};")}
ret;
}}
"""
    before = source("before", random_bits(body, size * cluster))
    spare = output("spare", 128)
    parameters = (*map(Pointer, range(4)), *([tensor_map] if tensor_map else []))
    allocations = (before, output("after", size * cluster), tensor, spare)
    return PtxLaunch(ptx, "probe", parameters, allocations, (cluster, 1, 1), 128, cluster, size + 8)
