"""Runs a few lines of PTX as a kernel.

Each line of a snippet is its own source line, and `// #name` marks one for a test to refer to. A line
marked `#fix` is what makes the kernel correct: `twins` runs it with and without those lines.
"""

import re

import numpy as np
import pytest

from ttlit.base.errors import Failure
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Pointer, PtxLaunch

SCHEDULES = (None, 1, 2, 3)

# Every snippet starts with these set. `%in` and `%out` are buffers, and `%smem` is shared memory; each
# has a twin such as `%my_in`, which points at this thread's own 32-bit word.
_KERNEL = """
.version 8.8
.target {target}
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
{module}
.visible .entry snippet(.param .u64 in, .param .u64 out)
{directives}
{{
.reg .pred %p<8>, %first, %warp0, %warp1, %cta0;
.reg .b16 %h<8>;
.reg .b32 %r<40>, %t, %lane, %warp, %cta, %smem, %my_smem, %mirror_smem;
.reg .b64 %rd<8>, %in, %out, %my_in, %my_out;
ld.param.u64 %in, [in];
ld.param.u64 %out, [out];
mov.u32 %t, %tid.x;
mov.u32 %cta, %ctaid.x;
and.b32 %lane, %t, 31;
shr.u32 %warp, %t, 5;
setp.eq.u32 %first, %t, 0;
setp.eq.u32 %warp0, %warp, 0;
setp.eq.u32 %warp1, %warp, 1;
setp.eq.u32 %cta0, %cta, 0;
mov.u32 %smem, dynamic;
mad.lo.u32 %my_smem, %t, 4, %smem;
sub.u32 %r0, {last}, %t;
mad.lo.u32 %mirror_smem, %r0, 4, %smem;
mad.lo.u32 %r0, %cta, {threads}, %t;
mad.wide.u32 %my_in, %r0, 4, %in;
mad.wide.u32 %my_out, %r0, 4, %out;
{body}
ret;
}}
"""


def inputs(count):
    return np.arange(count, dtype=np.uint32) * 7 + 100


def line_of(code, mark):
    return next(n for n, line in enumerate(code.splitlines(), 1) if re.search(rf"#{mark}\b", line))


def without_fix(code):
    return re.sub(r"(?m)^.*#fix\b.*$", "", code)


def launch_of(
    code, *, threads=64, ctas=1, cluster=1, shared=1024, out=None, module="", directives="", target="sm_100a"
):
    """The output starts as `out`, or else uninitialized with a word per thread."""
    body = "\n".join(f".loc 1 {n} 0\n{line}" for n, line in enumerate(code.splitlines(), 1))
    ptx = _KERNEL.format(
        target=target, module=module, directives=directives, threads=threads, last=threads - 1, body=body
    )
    start = np.zeros(threads * ctas, np.uint32) if out is None else np.array(out, np.uint32)
    allocations = (
        Allocation("in", inputs(threads * ctas).view(np.uint8), writable=False),
        Allocation("out", start.view(np.uint8), initialized=out is not None),
    )
    parameters = (Pointer(0), Pointer(1))
    return PtxLaunch(
        ptx, "snippet", parameters, allocations, (ctas, 1, 1), threads, cluster, shared, source="k"
    )


def run(code, *, allow=(), schedule=None, timeout=20.0, strict=False, **shape):
    launch = launch_of(code, **shape)
    emulate(launch, Conditions(timeout, frozenset(allow), schedule=schedule, strict=strict))
    return launch.allocations[1].data.view(np.uint32)


def always_gives(code, expected, **options):
    for schedule in SCHEDULES:
        np.testing.assert_array_equal(run(code, schedule=schedule, **options), expected)


def fails(code, kind, *marks, **options):
    """The report of a snippet that must fail with this kind, and name the marked lines."""
    with pytest.raises(Failure) as caught:
        run(code, **options)
    failure = caught.value
    assert failure.kind == kind, failure.message
    for mark in marks:
        assert re.search(rf"\bk:{line_of(code, mark)}\b", failure.message), failure.message
    assert not marks or failure.line in [line_of(code, mark) for mark in marks]
    return failure.message


def twins(code, expected, kind, *marks, **options):
    """Checks the correct kernel under several schedules, and returns the faulty one's report."""
    always_gives(code, expected, **options)
    return fails(without_fix(code), kind, *marks, **options)


def notes_of(code, allow=(), **shape):
    return emulate(launch_of(code, **shape), Conditions(allow=frozenset(allow))).notes


def breaks_rule(code, hazard, *marks, harmful, kind="race", **shape):
    """The snippet is quiet; without its fix it breaks that rule, and no other."""
    for schedule in SCHEDULES:
        run(code, strict=True, schedule=schedule, **shape)
    code = without_fix(code)
    assert f"`ALLOW: {hazard} " in fails(code, kind, *marks, strict=not harmful, **shape)
    if not harmful:
        [(line, text)] = notes_of(code, **shape)
        assert line in [line_of(code, mark) for mark in marks]
        assert f"`ALLOW: {hazard} " in text
    for waiver in (hazard, kind):
        assert not notes_of(code, [waiver], **shape)
