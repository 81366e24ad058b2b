"""`--probe`, and the watching behind it."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from explaining import RING, RING_FLAGS, SUITE, line_of
from planted import FLIP, WRONG_XOR, plant
from samples import write
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.run import host_for
from ttlit.triage.explain import signals
from ttlit.triage.observe.bench import Bench
from ttlit.triage.observe.sites import memory_sites, register_sites
from ttlit.triage.observe.watching import watched

DEVICES = ["emu", pytest.param("cuda", marks=pytest.mark.gpu)]


def dumped(folder):
    (path,) = folder.glob("*/probes.safetensors")
    return load_file(path)


@pytest.mark.parametrize("device", DEVICES)
def test_a_wrong_value_beside_the_interpreters(ttlit, tmp_path, device):
    path, triton = write(tmp_path, FLIP), plant(tmp_path / "build", WRONG_XOR)
    probes = ("--probe", "%flipped", "--probe", line_of(path, "tt.load"))
    done = ttlit("run", path, "--triton", triton, "--device", device, *probes, "--dump", tmp_path / "dump")
    assert done.returncode == 1
    assert "%flipped[1] is 5, expected 4" in done.stdout
    assert done.stdout.count("\n") < 20
    x, found = (
        np.arange(512),
        {
            (key.partition(":")[0], key.rpartition("/")[2]): each
            for key, each in dumped(tmp_path / "dump").items()
        },
    )
    assert np.array_equal(found["%values", device], x)
    assert np.array_equal(found["%flipped", device], x | 5)
    assert np.array_equal(found["%flipped", "interpreter"], x ^ 5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_ring_at_each_iteration(ttlit, tmp_path, device):
    done = ttlit("run", RING, *RING_FLAGS, "--device", device, "--probe", "%b_ring", "--dump", tmp_path)
    assert done.returncode == 0
    (path,) = tmp_path.glob("*/actual.safetensors")
    tiles = [tile for key, tile in sorted(dumped(tmp_path).items()) if key.endswith(device)]
    assert np.array_equal(np.concatenate(tiles), load_file(path)["b"])


def test_a_name_that_is_not_there(ttlit, tmp_path):
    done = ttlit("run", write(tmp_path, FLIP), "--probe", "%fliped")
    assert done.returncode == 2
    assert "did you mean `%flipped`" in done.stderr


@pytest.mark.parametrize(
    "name", ["auto_warp_specialize/host_descriptors.ttir", "tmem/scales_copied.ttgir", "gemm/split_k.ttir"]
)
def test_all_that_a_right_compiler_gives_is_seen_to_be_right(name):
    options = Options(device="emu")
    cases = list_cases(read_test(SUITE / name), host_for(options))
    bench = Bench([case for case in cases if case.target.capability][-1], options)
    watch = watched(bench, [*register_sites(bench.lowered), *memory_sites(bench.lowered)])
    assert any(sample.view for sample in watch.samples)
    assert [sample.site.value.line for sample in watch.samples if sample.is_wrong or not sample.held] == []
    assert not list(signals.broken(watch.executed, bench.kernel.stages["ptx"], bench.kernel.num_ctas))
