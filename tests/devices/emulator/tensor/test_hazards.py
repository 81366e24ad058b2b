"""Triton's own PTX runs cleanly, and is reported once any of its waits, commits or fences is taken out."""

import dataclasses
import re
from functools import cache

import numpy as np
import pytest

from tools.evidence.census.build import compile_specimen, make_launch
from tools.evidence.census.kernels.descriptors import tma_matmul
from ttlit.base.errors import Failure
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.launch.abi import lower

MATMUL = tma_matmul("fp16", "device", shape=(64, 64, 224), block=(64, 64, 32))
compiled = cache(compile_specimen)


def run(target, pattern="", replacement="", **settings):
    launch, [(output, found)] = make_launch(MATMUL, compiled(MATMUL, target))
    launch = lower(launch)
    ptx, count = re.subn(pattern, replacement, launch.ptx)
    assert count
    emulate(dataclasses.replace(launch, ptx=ptx), Conditions(**settings))
    np.testing.assert_array_equal(found.data.view(np.float16), output.expected.ravel())


def without(opcode):
    return rf"(@!?%p\d+\s+)?{re.escape(opcode)}[^;]*;", ""


def expecting(more_bytes):
    return r"(expect_tx[^;]*, )(\d+);", lambda found: f"{found[1]}{int(found[2]) + more_bytes};"


NEVER_WAITING = r"mbarrier\.try_wait\S+\s+(\w+),[^;]*;", r"mov.pred \1, 1;"


@pytest.mark.parametrize("target", [90, 100])
@pytest.mark.parametrize("settings", [{}, {"exact_mma": True}, {"schedule": 1}])
def test_the_kernel_as_it_is(target, settings):
    run(target, **settings)


@pytest.mark.parametrize(
    ("target", "change", "kind", "words"),
    [
        (90, without("wgmma.wait_group.sync.aligned 0"), "race", "wgmma.wait_group"),
        (90, (r"(wgmma\.wait_group\.sync\.aligned) 1", r"\1 2"), "race", "wgmma.mma_async"),
        (90, without("wgmma.commit_group"), "race", "wgmma.mma_async"),
        (90, without("wgmma.fence"), "race", "wgmma.fence"),
        (90, NEVER_WAITING, "race", "cp.async.bulk.tensor"),
        (90, without("fence.proxy.async"), "race", "fence.proxy.async"),
        (90, without("fence.proxy.tensormap"), "race", "fence.proxy.tensormap"),
        (90, without("tensormap.cp_fenceproxy"), "uninitialized", "tensor map"),
        (90, without("cp.async.bulk.wait_group"), "race", "cp.async.bulk"),
        (90, expecting(16), "deadlock", "16 bytes pending"),
        (90, expecting(-16), "deadlock", "-16 bytes pending"),
        (100, without("tcgen05.commit"), "deadlock", "mbarrier"),
        (100, without("tcgen05.wait::ld"), "race", "tcgen05.wait::ld"),
        (100, without("tcgen05.wait::st"), "race", "tcgen05.wait::st"),
        (100, without("tcgen05.dealloc"), "leak", "tensor memory"),
        (100, NEVER_WAITING, "race", "tcgen05.mma"),
    ],
)
def test_a_missing_step_is_reported(target, change, kind, words):
    with pytest.raises(Failure, match=re.escape(words)) as caught:
        run(target, *change)
    assert caught.value.kind == kind
    assert caught.value.line


def test_a_waived_race_goes_on_to_the_numbers():
    run(90, *without("wgmma.wait_group"), allow=frozenset({"race"}))
