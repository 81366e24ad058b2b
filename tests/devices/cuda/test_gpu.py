"""The CUDA device. `test_verdicts.py` and `test_lit.py` also run their faults on it."""

import os
import subprocess
import sys

import numpy as np
import pytest

from samples import REPOSITORY, SPIN, copy_test, results, run_text, write
from ttlit.base.arrays import as_bits
from ttlit.devices.cuda import gpus
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import PtxLaunch
from ttlit.workers.session import exclusive

SUITE = REPOSITORY / "ir_tests"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    [
        "descriptors/host_padding.ttir",
        "descriptors/load_ranks.ttir",
        "descriptors/device_ranks.ttir",
        "tma/tile_loop.ttgir",
        "tma/two_ctas.ttgir",
        "gemm/cluster_descriptors.ttir",
    ],
)
def test_descriptors_and_clusters_agree_with_the_emulator(name):
    pairs = zip(*(results(SUITE / name, "sm_90", device=d, save=True) for d in ("auto", "emu")), strict=True)
    compared = [(gpu, emulated) for gpu, emulated in pairs if emulated.status == "passed"]
    assert compared
    for gpu, emulated in compared:
        assert (gpu.status, gpu.device) == ("passed", "cuda"), gpu.render()
        assert all(np.array_equal(as_bits(gpu.buffers[k]), as_bits(v)) for k, v in emulated.buffers.items())


@pytest.mark.gpu
def test_a_fault_or_a_hang_fails_that_test_alone(tmp_path):
    def kinds(text, **choices):
        return run_text(tmp_path, text, device="cuda", **choices).kinds

    assert kinds(copy_test(shift="2**40")) == ["out of bounds"]
    assert kinds(copy_test()) == []
    run_text(tmp_path, SPIN, device="none")
    assert kinds(SPIN, timeout=2) == ["timeout"]
    assert kinds(copy_test()) == []


# Launches through Triton, then writes the same launch as a test that expects those bits.
TRITON_LAUNCH = """\
import sys, numpy, torch, triton, triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def kernel(a, b, out, scale, stride):
    row = tl.program_id(0) * 128
    product = tl.dot(a.load([row, 0]), b.load([0, 0]).T) * scale
    rows = row + tl.arange(0, 128)
    tl.store(out + rows[:, None] * stride + tl.arange(0, 128)[None, :], tl.exp(product))

a, b = (torch.randn(n, 64, dtype=torch.float16, device="cuda") for n in (200, 128))
out = torch.zeros(256, 144, device="cuda")
descriptors = [TensorDescriptor.from_tensor(t, [128, 64]) for t in (a, b)]
compiled = kernel[(2,)](*descriptors, out, 0.01, 144, num_ctas=int(sys.argv[1]))
for name, tensor in (("a", a), ("b", b), ("out", out)):
    numpy.save(name, tensor.cpu().numpy())
header = '''// GRID: 2
// OPTIONS: num_ctas=%s
// INPUT: a = desc(load("a.npy"))
// INPUT: b = desc(load("b.npy"))
// OUTPUT: out = zeros(256, 144)
// INPUT: scale = 0.01
// INPUT: stride = 144
// EXPECT: out == load("out.npy")
''' % sys.argv[1]
for stage in ("ttir", "ttgir"):
    open("launched." + stage, "w").write(header + compiled.asm[stage])
"""


@pytest.mark.gpu
@pytest.mark.parametrize("ctas", [1, 2])
def test_agreement_with_triton_s_own_launcher(tmp_path, ctas):
    script = write(tmp_path, TRITON_LAUNCH, "launch.py")
    subprocess.run([sys.executable, script, str(ctas)], cwd=tmp_path, check=True)
    for stage in ("ttir", "ttgir"):
        (result,) = results(tmp_path / f"launched.{stage}", device="cuda")
        assert (result.status, result.elements) == ("passed", 256 * 144), result.render()


def test_launches_spread_over_the_cards_and_large_ones_are_limited(monkeypatch):
    """No machine here has two cards, so only the choice of a card is real."""
    cards = [gpus.Gpu(name, "card", "sm_90", 132) for name in ("3", "5")]
    chosen = []

    class Chosen(Exception):
        pass

    def service_for(gpu):
        chosen.append(gpu.id)
        raise Chosen

    def launch(size):
        with pytest.raises(Chosen):
            gpus.run_on_gpu(PtxLaunch("", "", (), (Allocation("a", np.empty(size, np.uint8)),)), cards, 1)

    monkeypatch.setattr(gpus, "service_for", service_for)
    first, second = (cards[(os.getpid() + n) % 2].id for n in range(2))
    launch(1)
    with exclusive(f"launch-{first}-0"):
        launch(1)
    with exclusive(f"large-{first}-0"), exclusive(f"large-{first}-1"), exclusive(f"large-{second}-0"):
        launch(gpus.LARGE_BYTES + 1)
    assert chosen == [first, second, second]
